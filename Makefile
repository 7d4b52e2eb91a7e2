# Every target sets up what it needs in .venv.
PYTHON ?= python3
VENV ?= .venv
TORCH ?= torch==2.14.1
# test-torches and wheel keep an environment for each of their torch versions.
VENVS ?= build/venvs
OLDEST_TORCH := 2.11.0
NEWEST_TORCH := 2.16.0
TEST_TORCHES ?= $(OLDEST_TORCH) $(NEWEST_TORCH)
WHEEL_TORCHES ?= $(OLDEST_TORCH) 2.14.1 $(NEWEST_TORCH)
WHEEL_PYTHONS = $(WHEEL_TORCHES:%=$(abspath $(VENVS))/torch-%/bin/python)
CLANG ?= clang++
RUN := $(VENV)/bin/python
PYTEST := $(RUN) -m pytest -q
SANITIZED_PYTEST = TORCHOPS_CUDA=0 ASAN_OPTIONS=detect_leaks=0 \
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	$(PYTEST) --capture=sys -o pythonpath="build/sanitize ." -p torchops
NATIVE_FILES = $(shell git ls-files '*.h' '*.cpp' '*.cu' '*.cuh')

.PHONY: build demo test test-arm test-torches test-clang test-macos wheel test-wheel
.PHONY: sanitize sanitize-quick fuzz benchmark lint format clean

# torch warns at import if NumPy is missing.
$(VENV)/installed:
	$(PYTHON) -m venv $(VENV)
	$(RUN) -m pip install --quiet --upgrade 'setuptools>=77' wheel
	$(RUN) -m pip install --quiet '$(TORCH)' ninja numpy
	touch $@

# $(VENV)/installed-test holds the extra named "test", and so on. Naming torch again keeps
# torchvision from replacing it.
$(VENV)/installed-%: pyproject.toml | build
	$(RUN) -m pip install --quiet --no-build-isolation --editable '.[$*]' '$(TORCH)'
	touch $@

# SAHI would bring the OpenCV that needs libGL. The test extra has what else its merging imports.
$(VENV)/installed-sahi: $(VENV)/installed-test
	$(RUN) -m pip install --quiet --no-deps sahi==0.12.8
	touch $@

build: $(VENV)/installed
	$(RUN) torchops/_build.py

demo: build $(VENV)/installed-demo
	$(RUN) examples/demo.py

# Each worker has two threads, so that the kernels' own threads are tested too.
test: build $(VENV)/installed-test $(VENV)/installed-sahi
	OMP_NUM_THREADS=2 OMP_WAIT_POLICY=passive $(PYTEST) -n auto --maxprocesses 8 --dist loadfile
	OMP_NUM_THREADS=1 $(PYTEST) -n auto --maxprocesses 8 --kernels --emulate-cuda

test-arm: build $(VENV)/installed-test
	$(PYTEST) tests/support/arm/checks.py

test-torches: $(TEST_TORCHES:%=test-with-torch-%)

test-with-torch-%:
	$(MAKE) test VENV=$(VENVS)/torch-$* TORCH=torch==$*

build-with-torch-%:
	$(MAKE) build VENV=$(VENVS)/torch-$* TORCH=torch==$*

# The kernels' tests, in a copy of the project that Clang builds.
CLANG_COPY := README.md benchmarks csrc docs examples pyproject.toml tests torchops
IN_CLANG_COPY = cd build/clang && CXX=$(CLANG) TORCHOPS_CUDA=0 OMP_NUM_THREADS=2 \
	OMP_WAIT_POLICY=passive $(abspath $(RUN))
test-clang: $(VENV)/installed-test
	rm -rf $(CLANG_COPY:%=build/clang/%) && mkdir -p build/clang
	tar -c --exclude=torchops/lib $(CLANG_COPY) | tar -x -C build/clang
	$(IN_CLANG_COPY) torchops/_build.py
	$(IN_CLANG_COPY) -m torchops
	$(IN_CLANG_COPY) -m pytest -q -n auto --maxprocesses 8 --kernels
	$(IN_CLANG_COPY) -m pytest -q tests/test_fork.py tests/test_instruction_sets.py

build/macos/torch-%:
	$(RUN) -m pip install --quiet --no-deps --no-compile --platform macosx_14_0_arm64 \
		--only-binary=:all: --target $@ torch==$*

# Links for an arm64 Mac, and reads the result. It runs none of it.
test-macos: $(VENV)/installed-test $(VENV)/installed-macos build/macos/torch-$(NEWEST_TORCH)
	MACOS_TORCH=build/macos/torch-$(NEWEST_TORCH)/torch $(PYTEST) tests/support/macos/checks.py

# auditwheel reads which glibc and libstdc++ the libraries need, and tags the wheel for those.
wheel: $(VENV)/installed-wheel $(WHEEL_TORCHES:%=build-with-torch-%)
	rm -rf build/wheel dist/*.whl
	TORCHOPS_PYTHONS='$(WHEEL_PYTHONS)' $(RUN) -m build --wheel --no-isolation --outdir build/wheel
ifeq ($(shell uname),Linux)
	PATH="$(abspath $(VENV))/bin:$$PATH" auditwheel repair --wheel-dir dist build/wheel/*.whl \
		--exclude 'libtorch*' --exclude 'libc10*' --exclude 'libcudart*'
else
	mkdir -p dist && cp build/wheel/*.whl dist
endif

test-wheel: wheel $(VENV)/installed-test
	TORCHOPS_PYTHONS='$(WHEEL_PYTHONS)' $(PYTEST) tests/support/wheel/checks.py

# Tests that run a compiler or another Python are left out.
sanitize: build $(VENV)/installed-test
	$(RUN) -m tests.support.sanitized
	$(SANITIZED_PYTEST) -m "not heap" --ignore=tests/routes \
		$(foreach name,cuda examples fork host install instruction npu,--ignore-glob='tests/test_$(name)*')

sanitize-quick: build $(VENV)/installed-test
	$(RUN) -m tests.support.sanitized --quick
	$(SANITIZED_PYTEST) -m 'not heap' -k 'not in_the_index' \
		$(foreach name,fuzz keypoints masks nms resampling run_lengths tiles,tests/test_$(name).py)

fuzz: build $(VENV)/installed-test
	TORCHOPS_FUZZ_SEEDS=5000 $(PYTEST) -n auto tests/test_fuzz.py tests/test_run_lengths.py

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
