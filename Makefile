PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: install demo test lint gpu

install: $(VENV)/.installed

demo: install
	$(BIN)/python scripts/fit_npdv.py --dataset digits --out runs/digits

test: install $(VENV)/.oracle
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

# Stops at once without a GPU. MNIST is downloaded unless $PYRO_MODELS_DATA has it.
gpu: install
	$(BIN)/python scripts/benchmark_protovae.py --device cuda
	$(BIN)/python -m pytest -m cuda
	$(BIN)/python scripts/benchmark_speed.py mnist --rows 70000 --methods npdv --device cuda --threads 8

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[test,lint]"
	touch $@

# The metrics' reference, for tests only. Its own requirements (TensorFlow) are not needed.
$(VENV)/.oracle: constraints.txt | $(BIN)/python
	$(INSTALL) --no-deps disentanglement-lib
	touch $@
