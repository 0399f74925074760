.PHONY: bench-validation bench-forecasts bench-limits-and-alerts

# ARGS narrows a run, as in ARGS="--sets fd001 --folds 2".
FORECASTS = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.forecasts \
	$(or $(DATA),$(error Give the folder of public data sets, as in DATA=~/data)) $(ARGS)

bench-validation: $(INSTALLED)
	$(FORECASTS) --validation

bench-forecasts: $(INSTALLED)
	$(FORECASTS) --test

bench-limits-and-alerts: $(INSTALLED)
	$(BIN)/python -m benchmarks.forecasts.limits_and_alerts \
		$(or $(DATA),$(error Give the folder of public data sets, as in DATA=~/data))
