PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install lint test demo
.DEFAULT_GOAL := test

include $(wildcard make/*.mk)

install: $(INSTALLED)

$(INSTALLED): requirements.txt requirements-dev.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt -r requirements-dev.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

lint: $(INSTALLED)
	mkdir -p build/typing && ln -sfn ../.. build/typing/modewatch
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Each file in make/ adds what its tests need to TEST_NEEDS.
test: lint $(TEST_NEEDS)
	$(BIN)/pytest

demo: $(INSTALLED)
	$(BIN)/modewatch demo
