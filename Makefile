PYTHON ?= python3
# Which torch to install, such as TORCH=torch==2.13.0
TORCH ?= torch>=2.10
# The libraries to compare with. PEERS= goes without them, and skips those comparisons.
PEERS ?= .venv/peers
# For gpu-check; see docs/guide/gpu.md
DEVICE ?= cuda
REPORT ?= build/gpu-check

export PATH := $(CURDIR)/.venv/bin:$(PATH)
PIP := .venv/bin/python -m pip
CXX_FILES := $(shell find csrc python_tests -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')
BUILD_INPUTS := $(filter csrc/%,$(CXX_FILES)) CMakeLists.txt $(wildcard cmake/*) setup.py pyproject.toml

.PHONY: demo docs test test-torchvision bench gpu-check build wheel lint format clean

demo: build
	.venv/bin/hoikernels demo

test: lint docs $(PEERS)
	OMP_WAIT_POLICY=passive .venv/bin/python -m pytest -q -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

# Reads every page anew, as Sphinx warns of a broken link only when it reads the page.
docs: build
	.venv/bin/sphinx-build --quiet --fresh-env --fail-on-warning docs build/docs
	@echo "The manual is in build/docs/index.html."

bench: build $(PEERS)
	.venv/bin/python -m pytest -q bench $(ARGS)

# Uses the Python that is there, as the machine may have no network.
gpu-check:
	$(PYTHON) -m acceptance --device $(DEVICE) --report '$(REPORT)' $(if $(WHEELS),--wheels '$(WHEELS)') $(ARGS)

lint: build
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	@.venv/bin/clang-format --dry-run --Werror $(CXX_FILES)
	.venv/bin/lint-imports
	.venv/bin/mypy

format: build
	.venv/bin/ruff format .
	@.venv/bin/clang-format -i $(CXX_FILES)

build: .venv/built

# For this Python and any torch from 2.10 on. auditwheel checks it, and names the glibc that it needs.
wheel: .venv/ready
	$(PIP) install -q auditwheel patchelf
	rm -rf build/wheel
	$(PIP) wheel -v --no-deps --no-build-isolation --wheel-dir build/wheel .
	.venv/bin/auditwheel repair --exclude libtorch_cpu.so --wheel-dir dist build/wheel/*.whl

# The build runs against the environment's own torch, so that torch is downloaded only once.
.venv/ready:
	$(PYTHON) -m venv .venv
	$(PIP) install -q '$(TORCH)' 'setuptools>=77' 'cmake>=3.26' ninja 'pybind11>=2.12'
	touch $@

.venv/built: .venv/ready $(BUILD_INPUTS)
	@echo "Building the kernels. The first time takes a few minutes."
	.venv/bin/python setup.py -q build_ext --inplace  # shows its progress, which pip would hide
	$(PIP) install -q --no-build-isolation -e '.[dev]'
	@.venv/bin/hoikernels info
	touch $@

.venv/peers: pyproject.toml | build
	$(PIP) install -q --no-build-isolation -e '.[peers]'
	touch $@

# torchvision must be built for its torch, so it gets an environment of its own, from conda-forge.
test-torchvision: build .venv/torchvision/ready
	.venv/torchvision/bin/python -m pip install -q hypothesis pytest matplotlib msgspec safetensors tqdm typer
	.venv/torchvision/bin/python -c 'import torchvision.ops'
	.venv/torchvision/bin/python -m pytest -q python_tests/ops/graph/test_union_roi_align.py -k torchvision

.venv/torchvision/ready: | .venv/ready
	micromamba create -q -y -p $(CURDIR)/$(@D) -c conda-forge 'pytorch-cpu>=2.10' torchvision pip \
	  python=$$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_python_version())')
	touch $@

clean:
	rm -rf build hoikernels/*.so .venv/built
