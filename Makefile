PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# More to install for the tests, such as ".[text]". Tests that need what is missing are skipped.
ALSO ?=

.PHONY: lab test docs benchmark

lab: $(VENV)/installed
	$(BIN)/handful lab --out lab-output

test: $(VENV)/installed-dev $(VENV)/installed-docs
	$(if $(ALSO),$(BIN)/pip install --quiet $(ALSO))
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n auto --dist loadfile
	$(BIN)/mkdocs build --strict --quiet

docs: $(VENV)/installed-docs
	$(BIN)/mkdocs build --strict

BENCHMARKS := small.py scale.py corners.py cliffs.py options.py optimum.py objectives.py \
	approximate.py reach.py tables_and_bits.py usefulness.py features.py

# make benchmark runs them all but gpu.py; make benchmark ONLY="scale.py folds" runs one part.
benchmark: $(VENV)/installed-benchmarks
	for script in $(if $(ONLY),"$(ONLY)",$(BENCHMARKS)); do \
		env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benchmarks/$$script || exit 1; \
	done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e ".[$*]"
	touch $@
