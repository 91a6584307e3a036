# Each target does its own set-up on Debian 12. With another MLIR 22, use CMake directly.

JOBS ?= $(shell nproc)
PYTHON = .venv/bin/python
FRAMEWORKS = build/frameworks/bin/python
LIT = $$(llvm-config-22 --bindir)/lit

.PHONY: frameworks setup configure build test demo lint docs bench bench-gradbench soak check-frameworks check-front-ends check-pytorch check-gpt2 check-wheel sanitize fuzz

setup:
	@utils/setup.sh

configure: setup
	@CMAKE_GENERATOR=Ninja cmake -S . -B build --log-level=WARNING \
		-DTOPOS_BUILD_PYTHON=ON -DPython_EXECUTABLE="$(CURDIR)/$(PYTHON)"

build: configure
	cmake --build build -j $(JOBS)

# PyTorch and the libraries of models get an environment of their own.
frameworks: build
	@$(PYTHON) benchmarks/peers.py

test: export TOPOS_CACHE_SIZE = 0
test: frameworks
	$(LIT) -sv -j $(JOBS) build/test/lit
	@set -e; for suite in build/unittests/*Tests; do echo $$suite; $$suite --gtest_brief=1; done
	$(PYTHON) -m pytest -n $(JOBS)
	$(FRAMEWORKS) -m pytest -n $(JOBS) test/frameworks/test_backend.py test/frameworks/test_export.py

demo: configure
	cmake --build build -j $(JOBS) --target fashion-mnist
	build/bin/fashion-mnist

# `make lint FILES="lib/Tape python"` checks only those files and folders.
lint: build
	utils/lint.sh $(FILES)

# Rewrites the generated pages of docs/reference.
docs: build
	$(PYTHON) utils/generate_docs.py

bench: build
	$(PYTHON) benchmarks/run.py

bench-gradbench: build
	cd benchmarks && ../$(PYTHON) -m gradbench.report

# The random-program tests, with many more programs than `make test` has time for.
soak: build
	$(PYTHON) -m pytest -n $(JOBS) -m soak --soak

# These five download much and take minutes, so `make test` leaves them out.
check-front-ends: export TOPOS_CACHE_SIZE = 0
check-front-ends: frameworks
	build/peers/bin/python -m venv --system-site-packages build/front-ends
	build/front-ends/bin/python -m pip install --quiet -r test/front_ends/requirements.txt
	build/front-ends/bin/python -m pytest -n $(JOBS) test/front_ends

check-frameworks: export TOPOS_CACHE_SIZE = 0
check-frameworks: frameworks
	$(FRAMEWORKS) -m pytest -n $(JOBS) test/frameworks
	$(FRAMEWORKS) examples/python/compile_pytorch.py

check-pytorch: export TOPOS_CACHE_SIZE = 0
check-pytorch: frameworks
	$(FRAMEWORKS) -m pytest -n $(JOBS) test/pytorch

check-gpt2: frameworks
	$(FRAMEWORKS) examples/python/gpt2_check.py

check-wheel: setup
	utils/check_wheel.sh

sanitize: setup
	JOBS=$(JOBS) utils/sanitize.sh

# `make fuzz HARNESSES="Npy Module" FUZZ_SECONDS=600` runs only those, and for longer.
fuzz: setup
	JOBS=$(JOBS) utils/fuzz.sh $(HARNESSES)
