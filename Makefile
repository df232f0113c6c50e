PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Processes that run tests. WORKERS=0 runs them in pytest's own, as a debugger needs.
WORKERS ?= 2

.PHONY: demo test lint format

demo: $(VENV)/.base
	$(BIN)/sala demo

# Each worker has one thread for arithmetic, and takes whole files so that it loads a model once.
# The files keep their order, which starts the slow integration tests first.
test: $(VENV)/.dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 TOKENIZERS_PARALLELISM=false \
	$(BIN)/pytest -n $(WORKERS) --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[dev]"
	touch $@
