PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
OLDEST = $(BIN:$(VENV)/%=$(VENV)-oldest/%)
OLDEST_TESTS = tests/arm/cases.py tests/codegen/test_numba_internals.py tests/codegen/test_substitutes.py \
	tests/runtime/test_no_trace.py -k "not lanes_are_as_asked"
# These rely on the newest onnx's own test cases and messages, or on the extra `examples`.
NEWEST_ONNX_TESTS = backend_cases.py loading.py models.py
# NumPy's BLAS computes the tests' reference, and its idle threads would spin on our cores.
PYTEST = OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest

.PHONY: demo test test-long test-slow test-x86 test-arm test-arm-slice test-oldest test-torch lint docs bench performance \
	asv-quick

# Installs the package with one extra.
$(VENV)/.%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

demo: $(VENV)/.examples
	$(BIN)/python examples/resnet.py $(PHOTO)

test: $(VENV)/.test
	$(PYTEST) -n auto --maxprocesses 4 --dist worksteal

test-long: $(VENV)/.test
	$(PYTEST) -n auto --maxprocesses 4 --dist worksteal -m long

test-torch: $(VENV)/.test
	$(BIN)/python -m pip install --quiet "torch==2.13.0" onnxscript
	$(PYTEST) -n auto --maxprocesses 4 --dist worksteal tests/torch

test-slow: $(VENV)/.test
	$(PYTEST) -m slow
	TEST_ROUNDS=10 $(PYTEST) -n auto -k "random or adjoint or right_or_refused or guard"

# The tests on each vector path that this CPU has.
test-x86: $(VENV)/.test
	for isa in $$($(BIN)/python -c "import numbakernels as nk; print(*nk.info()['available'])"); do \
		NUMBAKERNELS_ISA=$$isa $(PYTEST) -m "not slow" -n auto --maxprocesses 4 --dist worksteal || exit; done

test-arm: $(VENV)/.test
	$(BIN)/python -m tests.arm.run neon neon80 sve128 sve256 sve512

test-arm-slice: $(VENV)/.test
	$(BIN)/python -m tests.arm.run --slice neon sve256

# A slice of the tests, and the comparison with ONNX Runtime, on the oldest Numba and onnx that the package accepts.
test-oldest:
	test -x $(OLDEST)/python || $(PYTHON) -m venv $(VENV)-oldest
	$(OLDEST)/python -m pip install --quiet --editable ".[onnx]" "numba==0.61.0" "onnx==1.17.0" \
		"onnxruntime>=1.32" pytest pytest-xdist
	OPENBLAS_NUM_THREADS=1 $(OLDEST)/python -m pytest -n auto --maxprocesses 4 --dist worksteal $(OLDEST_TESTS)
	OPENBLAS_NUM_THREADS=1 $(OLDEST)/python -m pytest -n auto --maxprocesses 4 --dist worksteal -m "not slow" tests/onnx \
		$(addprefix --ignore=tests/onnx/test_,$(NEWEST_ONNX_TESTS))

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . build/site
	@echo Open build/site/docs/index.html

# These bring dependencies that the benchmarks do not need, such as telemetry and a second OpenCV.
$(VENV)/.bare-peers: $(VENV)/.peers
	$(BIN)/python -m pip install --quiet --no-deps openvino silero-vad rapidocr-onnxruntime pyclipper pyyaml shapely six tqdm
	touch $@

# Measures every table of docs/performance.md, and rewrites them. Without the warm-up, a first pass would include compiling.
performance: $(VENV)/.bare-peers
	mkdir -p build
	$(BIN)/python -m numbakernels warmup > build/warmup.log
	$(BIN)/python -m benchmarks.compare --csv build/performance.csv
	$(BIN)/python -m benchmarks.report build/performance.csv

bench: $(VENV)/.bare-peers
	$(BIN)/python -m benchmarks.compare $(SUITES)

asv-quick: $(VENV)/.dev
	$(BIN)/asv machine --yes
	$(BIN)/asv run --python=same --quick --show-stderr --bench short
