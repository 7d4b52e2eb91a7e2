# Every target sets up what it needs in .venv.
PYTHON ?= python3
VENV ?= .venv
TORCH ?= torch==2.14.1
RUN := $(VENV)/bin/python
PYTEST := $(RUN) -m pytest -q
SANITIZERS := address,undefined,float-cast-overflow
NATIVE_FILES = $(shell git ls-files '*.h' '*.cpp' '*.cu' '*.cuh')

.PHONY: build demo test test-arm sanitize fuzz benchmark lint format clean

$(VENV)/installed:
	$(PYTHON) -m venv $(VENV)
	$(RUN) -m pip install --quiet --upgrade 'setuptools>=77' wheel
	$(RUN) -m pip install --quiet '$(TORCH)' ninja
	touch $@

# $(VENV)/installed-test holds the extra named "test", and so on.
$(VENV)/installed-%: pyproject.toml | build
	$(RUN) -m pip install --quiet --no-build-isolation --editable '.[$*]'
	touch $@

build: $(VENV)/installed
	$(RUN) torchops/_build.py

demo: build $(VENV)/installed-demo
	$(RUN) examples/demo.py

# Each worker has two threads, so that the kernels' own threads are tested too.
test: build $(VENV)/installed-test
	OMP_NUM_THREADS=2 OMP_WAIT_POLICY=passive $(PYTEST) -n auto --maxprocesses 8 --dist loadfile
	OMP_NUM_THREADS=1 $(PYTEST) -n auto --maxprocesses 8 --kernels --emulate-cuda

test-arm: build $(VENV)/installed-test
	$(PYTEST) tests/support/arm/checks.py

# Builds into a copy of the package, so that the ordinary library stays as it is. Tests that run a
# compiler or another Python are left out.
sanitize: $(VENV)/installed-test
	mkdir -p build/sanitize
	tar c --exclude=lib torchops | tar x -C build/sanitize
	TORCHOPS_CUDA=0 CXXFLAGS="-g1 -fsanitize=$(SANITIZERS) -fno-sanitize-recover=all" \
		$(RUN) torchops/_build.py --package build/sanitize/torchops --work-dir build/sanitize/native
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 $(PYTEST) --capture=sys -m "not heap" \
		-o pythonpath="build/sanitize ." -p torchops --ignore=tests/routes \
		$(foreach name,cuda examples install instruction npu,--ignore-glob='tests/test_$(name)*')

fuzz: build $(VENV)/installed-test
	TORCHOPS_FUZZ_SEEDS=5000 $(PYTEST) -n auto tests/test_fuzz.py

benchmark: build $(VENV)/installed-benchmark
	$(RUN) -m benchmarks $(ARGS)

lint: $(VENV)/installed-lint $(VENV)/installed-test
	$(RUN) -m ruff check
	$(RUN) -m ruff format --check
	$(VENV)/bin/clang-format --dry-run --Werror $(NATIVE_FILES)
	$(RUN) -m mypy

format: $(VENV)/installed-lint
	$(RUN) -m ruff check --fix-only
	$(RUN) -m ruff format
	$(VENV)/bin/clang-format -i $(NATIVE_FILES)

clean:
	rm -rf build torchops/lib
