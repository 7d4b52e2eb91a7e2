# Every target sets up what it needs in .venv.
PYTHON ?= python3
VENV ?= .venv
RUN := $(VENV)/bin/python
PYTEST := $(RUN) -m pytest -q
NATIVE_FILES = $(shell git ls-files '*.h' '*.cpp' '*.cu' '*.cuh')

.PHONY: build demo test benchmark lint format clean

$(VENV)/installed:
	$(PYTHON) -m venv $(VENV)
	$(RUN) -m pip install --quiet --upgrade 'setuptools>=77' wheel
	$(RUN) -m pip install --quiet torch ninja
	touch $@

# $(VENV)/installed-test holds the extra named "test", and so on.
$(VENV)/installed-%: pyproject.toml | build
	$(RUN) -m pip install --quiet --no-build-isolation --editable '.[$*]'
	touch $@

build: $(VENV)/installed
	$(RUN) torchops/_build.py

demo: build $(VENV)/installed-demo
	$(RUN) examples/demo.py

test: build $(VENV)/installed-test
	$(PYTEST)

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
