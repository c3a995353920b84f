PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
# NumPy's BLAS computes the tests' reference, and its idle threads would spin on our cores.
PYTEST = OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest

.PHONY: demo test test-slow test-x86 test-arm test-arm-slice lint bench asv-quick

# Installs the package with one extra.
$(VENV)/.%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

demo: $(VENV)/.examples
	$(BIN)/python examples/resnet.py $(PHOTO)

test: $(VENV)/.test
	$(PYTEST) -n auto --maxprocesses 4 --dist worksteal

test-slow: $(VENV)/.test
	$(PYTEST) -m slow
	TEST_ROUNDS=10 $(PYTEST) -n auto -k "random or adjoint or right_or_refused or guard"

# The tests on each vector path that this CPU has.
test-x86: $(VENV)/.test
	for isa in $$($(BIN)/python -c "import numbakernels as nk; print(*nk.info()['available'])"); do \
		NUMBAKERNELS_ISA=$$isa $(PYTEST) -n auto --maxprocesses 4 --dist worksteal || exit; done

test-arm: $(VENV)/.test
	$(BIN)/python -m tests.arm.run neon sve128 sve256 sve512

test-arm-slice: $(VENV)/.test
	$(BIN)/python -m tests.arm.run --slice neon sve256

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.peers
	$(BIN)/python -m benchmarks.compare $(SUITES)

asv-quick: $(VENV)/.dev
	$(BIN)/asv machine --yes
	$(BIN)/asv run --python=same --quick --show-stderr --bench short
