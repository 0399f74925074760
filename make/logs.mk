.PHONY: bench-logs fuzz-logs

# Needs 5 GB of scratch space. ARGS="--rows 1000000" makes the largest log smaller.
bench-logs: $(INSTALLED)
	$(BIN)/python -m benchmarks.logs $(ARGS)

fuzz-logs: $(INSTALLED)
	LOG_TEST_EFFORT=10 $(BIN)/pytest --timeout=0 tests/offline_training/logs/test_properties.py
