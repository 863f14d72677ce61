PYTHON ?= python3
VENV ?= .venv
RESULTS ?= build
BIN := $(VENV)/bin
READY := $(VENV)/.ready
CUDA_VENV ?= .venv-cuda
CUDA_READY := $(CUDA_VENV)/.ready
# Nothing there is compiled ahead, since little of it is ever imported.
CUDA_PYTHON := env -u PYTHONDONTWRITEBYTECODE $(CUDA_VENV)/bin/python

.PHONY: demo demo-target test test-long test-target lint docs gpu-check

demo: $(READY)
	$(BIN)/python scripts/demo.py

demo-target: $(CUDA_READY)
	$(CUDA_PYTHON) scripts/demo.py target

test: $(READY)
	$(BIN)/python -m compileall -q pytest_gpuperf
	$(BIN)/python -m pytest -n 3 --dist=worksteal -m "not long"

test-long: $(READY)
	$(BIN)/python -m pytest -n 3 --dist=worksteal -m long

test-target: $(CUDA_READY)
	$(CUDA_PYTHON) -m pytest -n 2 --dist=loadfile tests/target

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

docs: $(READY)
	$(BIN)/python scripts/doc_tables.py
	$(BIN)/python scripts/schema_files.py

# Uses the environment it finds, and no network. Choose steps with STEPS="contract accuracy".
gpu-check:
	$(PYTHON) -m benchmarks.gpu_check --results=$(RESULTS) $(STEPS)

$(READY): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile -r requirements-dev.txt -e ".[all]"
	$(BIN)/python -m pip install --quiet --no-deps torchrec==1.9.2
	$(BIN)/python -m compileall -qq -j0 $(VENV)/lib || true  # On every core, unlike pip. A few files are for other Pythons.
	touch $@

$(CUDA_READY): pyproject.toml requirements-cuda.txt
	$(PYTHON) -m venv $(CUDA_VENV)
	$(CUDA_VENV)/bin/python -m pip install --quiet --no-compile -r requirements-cuda.txt -e .
	touch $@
