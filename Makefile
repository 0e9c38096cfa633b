# Every target sets up what it needs: a virtual environment, an MPI wheel, the C kernels.
PYTHON ?= python3
MPI ?= mpich
VENV := .venv$(if $(filter-out mpich,$(MPI)),-$(MPI))
export PATH := $(abspath $(VENV))/bin:$(PATH)
export PYTHONDONTWRITEBYTECODE :=

# Python compiles the few modules that get imported, where pip would compile them all.
PIP := $(VENV)/bin/pip install --quiet --disable-pip-version-check --no-compile
PYTEST := $(VENV)/bin/pytest --numprocesses auto --dist worksteal
C_SOURCES := $(shell find csrc apps pgashalo -name '*.[ch]') csrc/build.py setup.py
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -g1 -O1

.PHONY: demo test test-slow test-all soak sanitize sanitized lint setup setup-slow build clean

demo: build
	$(VENV)/bin/mpiexec -n 2 $(VENV)/bin/ludwig-lb examples/shear-layer/input

test: setup
	$(PYTEST) -m "not (slow or thorough or huge)" $(ARGS)

test-slow: setup-slow
	$(PYTEST) -m "slow and not (thorough or huge)" $(ARGS)

# Also what CI leaves out: the tests marked `thorough`, and each reference case on each rank count.
test-all: setup-slow
	$(PYTEST) -m "not huge" --all-ranks $(ARGS)

# Checked exchanges over RMA with random delays: ten million on one node, a million between two hosts.
soak: build
	mpiexec -n 2 python tests/soak/soak.py 10000000
	tests/two-hosts 1 python tests/soak/soak.py 1000000

# The tests marked `kernels`, on a copy of the packages whose C is instrumented.
sanitize: sanitized
	PYTHONPATH=$(abspath build/sanitize/lib) ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD=$$($(CC) -print-file-name=libasan.so) $(PYTEST) -m "kernels and not thorough" $(ARGS)

sanitized: setup
	PGASHALO_SIMD=$$(grep -q avx512vl /proc/cpuinfo && echo avx512 || echo avx2) \
		PGASHALO_CFLAGS="$(SANITIZERS)" $(VENV)/bin/python setup.py --quiet build \
		--build-base build/sanitize --build-lib build/sanitize/lib

lint: $(VENV)/.with-test $(VENV)/.with-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

setup: build $(VENV)/.with-test

setup-slow: setup $(VENV)/.with-test-slow

# A fresh install compiles everything, so only later changes to the C need a build.
build: $(VENV)/.installed
	@$(MAKE) --silent --no-print-directory $(VENV)/.built

$(VENV)/.built: $(C_SOURCES)
	$(VENV)/bin/python setup.py --quiet build_ext --inplace
	@touch $@

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PIP) --editable ".[$(MPI)]"
	@touch $@ $(VENV)/.built

# The packages of an extra. Asking pip for ".[extra]" would compile everything again.
$(VENV)/.with-%: $(VENV)/.installed
	$(VENV)/bin/python -c 'import tomllib; project = tomllib.load(open("pyproject.toml", "rb")); \
		print(*project["project"]["optional-dependencies"]["$*"], sep="\n")' > $@.txt
	$(PIP) --requirement $@.txt
	@mv $@.txt $@

clean:
	rm -rf .venv* build dist *.egg-info
	find pgashalo apps -name '*.so' -delete
