.PHONY: bench-pomm

bench-pomm: $(INSTALLED)
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.pomm
	@echo
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.phases
