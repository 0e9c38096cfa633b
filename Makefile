# Every target sets up what it needs: a virtual environment, an MPI wheel, the C kernels.
PYTHON ?= python3
MPI ?= mpich
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: demo test test-all lint build clean

demo: build
	$(VENV)/bin/mpiexec -n 2 $(VENV)/bin/ludwig-lb examples/shear-layer/input

test: build
	$(VENV)/bin/pytest -m "not slow and not huge" $(ARGS)

test-all: build
	$(VENV)/bin/pytest -m "not huge" $(ARGS)

lint: $(VENV)/.installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

build: $(VENV)/.installed
	$(VENV)/bin/python setup.py --quiet build_ext --inplace

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --editable ".[$(MPI),test,lint]"
	touch $@

clean:
	rm -rf .venv* build dist *.egg-info
	find pgashalo apps -name '*.so' -delete
