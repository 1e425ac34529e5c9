# Each target sets up what it needs, in a virtual environment of its own making.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Some of the tools start others by name.
export PATH := $(abspath $(BIN)):$(PATH)
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
SOURCES := pyproject.toml meson.build meson.options $(shell find src python -type f -not -name '*.pyc')

.PHONY: demo test test-long test-lowest test-arm lint bench bench-bfloat16 bench-restoration bench-long bench-neighbours bench-fit cortex depth sanitize reproduce pretrained pretrained-color pretrained-prior clean

demo: $(VENV)/installed
	$(BIN)/natimg demo

test: $(VENV)/installed $(VENV)/with-test
	$(BIN)/pytest --numprocesses=2 --dist=loadfile $(ARGS)

# The paper's statistics, from three whole fits.
test-long: $(VENV)/installed $(VENV)/with-test
	NATIMG_TEST_DATA=$(DATA) $(BIN)/pytest -m long $(ARGS)

# The tests, with each dependency at the lowest version that pyproject.toml allows.
LOWEST := build/lowest
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) -c "import tomllib; file = tomllib.load(open('pyproject.toml', 'rb')); \
	    needs = file['build-system']['requires'] + file['project']['dependencies']; \
	    needs += file['project']['optional-dependencies']['test']; \
	    print('\n'.join(needs).replace('>=', '=='))" > $(LOWEST)/requirements.txt
	$(LOWEST)/bin/pip install --quiet -r $(LOWEST)/requirements.txt
	PATH="$(abspath $(LOWEST))/bin:$$PATH" $(LOWEST)/bin/pip install --quiet --no-build-isolation --no-deps .
	$(LOWEST)/bin/pytest $(ARGS)

# The C library for 64-bit Arm. It needs Debian's gcc-aarch64-linux-gnu and qemu-user.
ARM := build/arm
test-arm: $(VENV)/installed $(VENV)/with-test
	rm -rf $(ARM)
	mkdir -p $(ARM)/subprojects
	cp tests/consumers/arm/* $(ARM)
	cp -r src/natcore/c $(ARM)/subprojects/natcore
	$(BIN)/meson setup --cross-file $(ARM)/aarch64.ini $(ARM)/build $(ARM)
	$(BIN)/meson compile -C $(ARM)/build
	NATCORE_ARM_COMMAND="qemu-aarch64 -L /usr/aarch64-linux-gnu $(ARM)/build/run_kernel" \
	    $(BIN)/pytest tests/kernels/test_arm.py $(ARGS)

lint: $(VENV)/installed $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint src/natcore examples
	$(BIN)/clang-format --dry-run --Werror $(shell find src examples tests/consumers -name '*.[ch]')
	$(BIN)/mypy

# DATA is a folder of the data sets that docs/reproduction.md describes. Without it, there is no
# time_to_loss. With AGAINST, a commit, our own kernels are then timed beside that one's.
DATA ?= $(NATIMG_TEST_DATA)
bench: $(VENV)/installed $(VENV)/with-bench $(VENV)/with-peers $(AGAINST:%=build/commit-%)
	NATIMG_TEST_DATA=$(DATA) $(BIN)/pytest -q --benchmark-quiet --benchmark-json=bench/results.json \
	    bench/test_kernels.py bench/test_scaling.py bench/test_time_to_loss.py \
	    -k "not bfloat16" $(ARGS)
	$(BIN)/python bench/table.py bench/results.json
	$(if $(AGAINST),$(BIN)/python bench/against.py build/commit-$(AGAINST))

# The training groups in bfloat16, where the processor has such products.
bench-bfloat16: $(VENV)/installed $(VENV)/with-bench $(VENV)/with-peers
	mkdir -p build
	NATIMG_TEST_DATA=$(DATA) $(BIN)/pytest -q --benchmark-quiet --benchmark-json=build/bfloat16.json \
	    bench/test_kernels.py bench/test_time_to_loss.py -k bfloat16 $(ARGS)
	$(BIN)/python bench/table.py build/bfloat16.json

# Fits on a shared machine, and on an idle one against BASELINE, a commit whose threads spin.
BASELINE ?= 176b419
bench-neighbours: $(VENV)/installed $(VENV)/with-bench build/commit-$(BASELINE)
	NATIMG_BASELINE=$(abspath build/commit-$(BASELINE)) $(BIN)/pytest -s bench/test_neighbours.py $(ARGS)

# The paper's fit and report, against BASELINE and on one thread.
bench-fit: $(VENV)/installed $(VENV)/with-bench build/commit-$(BASELINE)
	NATIMG_TEST_DATA=$(DATA) NATIMG_BASELINE=$(abspath build/commit-$(BASELINE)) \
	    $(BIN)/pytest -s bench/test_whole_fit.py $(ARGS)

# Another commit of natimg, to put on PYTHONPATH.
build/commit-%: | $(BIN)/python
	mkdir -p build
	git archive --prefix=natimg/ --output=$@.tar.gz $*
	$(PIP) --no-deps --target $@ $@.tar.gz

bench-long: $(VENV)/installed $(VENV)/with-bench
	NATIMG_TEST_DATA=$(DATA) $(BIN)/pytest -s bench/test_end_to_end.py bench/test_memory.py $(ARGS)

bench-restoration: $(VENV)/installed $(VENV)/with-bench
	$(BIN)/python bench/denoising.py $(DATA)/train400 $(DATA)/bsd68
	$(BIN)/python bench/denoising.py $(DATA)/train400 $(DATA)/cbsd68 --color --sigmas 25
	$(BIN)/python bench/inverse.py $(DATA)/bsd68 $(DATA)/blur --parts deblurring --every 2
	$(BIN)/python bench/inverse.py $(DATA)/bsd68 $(DATA)/blur --parts upscaling --every 4
	$(BIN)/python bench/inverse.py $(DATA)/bsd68 $(DATA)/blur --parts intervals --every 6
	$(BIN)/python bench/prior_depth.py $(DATA)/bsds300/train $(DATA)/bsds500-extra $(DATA)/bsd68

cortex: $(VENV)/installed
	$(BIN)/python bench/cortex.py $(DATA)/train400 --out build/cortex

depth: $(VENV)/installed
	$(BIN)/python bench/depth.py $(DATA)/scenes13

reproduce: $(VENV)/installed
	$(BIN)/python bench/reproduce.py $(DATA)/scenes13 $(DATA)/tiny --out build/reproduction

pretrained: $(VENV)/installed
	$(BIN)/natimg fit $(DATA)/train400 --mirror --out python/natimg/_pretrained/three-layer.npz
	$(BIN)/natimg fit $(DATA)/train400 --mirror --model denoiser --out python/natimg/_pretrained/denoiser.npz

pretrained-color: $(VENV)/installed
	$(BIN)/natimg fit $(DATA)/bsds300/train $(DATA)/bsds500-extra --color --mirror \
	    --out python/natimg/_pretrained/three-layer-color.npz

# After a stop, the same command goes on from where it was.
pretrained-prior: $(VENV)/installed
	mkdir -p build
	$(BIN)/natimg fit $(DATA)/bsds300/train $(DATA)/bsds500-extra --model deep-denoiser --color \
	    --resume --out build/deep-denoiser.npz
	cp build/deep-denoiser.npz python/natimg/_pretrained/

# The kernel tests under AddressSanitizer and UBSan, with GCC on Linux. Python is not built with
# them, so their library is preloaded, and leaks are not reported.
sanitize: $(VENV)/installed $(VENV)/with-test
	$(PIP) --no-deps --upgrade --target build/sanitized . -Csetup-args=-Db_sanitize=address,undefined \
	    -Csetup-args=-Db_lundef=false -Csetup-args=-Ddebug=true
	for isa in portable avx2 avx512; do \
	    NATCORE_ISA=$$isa PYTHONPATH=build/sanitized ASAN_OPTIONS=detect_leaks=0 \
	    UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 LD_PRELOAD=$$($(CC) -print-file-name=libasan.so) \
	    $(BIN)/pytest -q --capture=sys --noconftest tests/kernels || exit; \
	done

clean:
	rm -rf $(VENV) build natimg-demo

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: $(SOURCES) | $(BIN)/python
	$(PIP) .
	touch $@

$(VENV)/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -c "import tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
	    print(*project['optional-dependencies']['$*'], sep='\n')" > $@.txt
	$(PIP) -r $@.txt
	touch $@
