.PHONY: bench-condition

# ARGS narrows a run, as in ARGS="--sets pump".
bench-condition: $(INSTALLED)
	$(BIN)/python -m benchmarks.condition \
		$(or $(DATA),$(error Give the folder of public data sets, as in DATA=~/data)) $(ARGS)
