PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
# glibc would hand freed memory back after each step of a fit, and fault it in again for the next.
KEEP_HEAP := MALLOC_TRIM_THRESHOLD_=536870912 MALLOC_MMAP_THRESHOLD_=33554432

.PHONY: install demo test lint gpu

install: $(VENV)/.installed

demo: install
	$(BIN)/python scripts/fit_npdv.py --dataset digits --out runs/digits

test: install $(VENV)/.oracle
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(KEEP_HEAP) $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

# The benchmark downloads MNIST unless $PYRO_MODELS_DATA has it. A step that fails spares the others.
gpu: install
	$(BIN)/python -c "import torch; torch.cuda.is_available() or exit('PyTorch sees no GPU')"
	status=0; \
	$(BIN)/python -m pytest -m cuda || status=1; \
	$(BIN)/python scripts/benchmark_speed.py mnist --rows 70000 --methods npdv --device cuda --threads 8 || status=1; \
	$(BIN)/python scripts/benchmark_protovae.py --device cuda || status=1; \
	exit $$status

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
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
