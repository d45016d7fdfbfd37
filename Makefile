PYTHON ?= python3
BIN := .venv/bin
# Most of an install is byte-compiling modules that never run, so leave that to the first import.
INSTALL := $(BIN)/pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench

demo: .venv/.base
	$(BIN)/mixtura fit examples/faithful.csv
	$(BIN)/python examples/demo.py

# The peers' idle threads would spin on the other worker's core.
test: .venv/.dev
	OPENBLAS_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# One or more of the parts that `python -m benchmarks --help` lists.
PARTS ?= iteration
bench: .venv/.bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(PARTS)

.venv/.base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/.dev: .venv/.base
	$(INSTALL) torch==2.13.0
	$(INSTALL) --editable '.[dev,dask,torch]'
	touch $@

.venv/.bench: .venv/.dev
	$(INSTALL) --editable '.[bench]'
	touch $@
