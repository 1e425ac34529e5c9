# Each target sets up what it needs, in a virtual environment of its own making.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Some of the tools start others by name.
export PATH := $(abspath $(BIN)):$(PATH)
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
SOURCES := pyproject.toml meson.build meson.options $(shell find src python -type f -not -name '*.pyc')

.PHONY: demo test test-long test-lowest test-arm test-windows wheel docs fuzz lint bench bench-restoration bench-long bench-neighbors bench-fit bench-photographs likelihood cortex neurons depth sanitize reproduce pretrained pretrained-color pretrained-hierarchy pretrained-prior pretrained-noise clean

demo: $(VENV)/installed
	$(BIN)/natimg demo

# The tests of PyTorch and ONNX are skipped without those. EXTRAS=onnx installs both. Those of the
# pages need chromium.
test: $(VENV)/installed $(VENV)/with-test $(EXTRAS:%=$(VENV)/with-%)
	$(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder $(ARGS)

# Every test, with no report drafted and no model in the manual cut down. It adds the paper's
# statistics from three whole fits. ARGS="-m long" runs only the tests that `make test` leaves out.
test-long: $(VENV)/installed $(VENV)/with-test $(EXTRAS:%=$(VENV)/with-%)
	NATIMG_TEST_DATA=$(DATA) $(BIN)/pytest -m "" --full-size $(ARGS)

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

# The C library on other systems. From Debian, Arm needs gcc-aarch64-linux-gnu and qemu-user, and
# Windows gcc-mingw-w64-x86-64-posix and wine.
CROSS = build/$(@:test-%=%)
test-arm: export NATCORE_CROSS_COMMAND = qemu-aarch64 -L /usr/aarch64-linux-gnu $(CROSS)/build/run_kernel
test-arm: export NATCORE_CROSS_ISA = neon
test-windows: export NATCORE_CROSS_COMMAND = env WINEDEBUG=-all NATCORE_ISA=avx2 wine $(CROSS)/build/run_kernel.exe
test-windows: export NATCORE_CROSS_ISA = avx2
test-arm test-windows: $(VENV)/installed $(VENV)/with-test
	rm -rf $(CROSS)
	mkdir -p $(CROSS)/subprojects
	cp tests/consumers/cross/* $(CROSS)
	cp -r src/natcore/c $(CROSS)/subprojects/natcore
	$(BIN)/meson setup --cross-file $(CROSS)/$(@:test-%=%).ini $(CROSS)/build $(CROSS)
	$(BIN)/meson compile -C $(CROSS)/build
	$(BIN)/pytest tests/kernels/test_cross_compiled.py $(ARGS)

# From the last commit: a source distribution, and from that a wheel. The wheel is then checked in
# a new environment outside the checkout, with no compiler on the path.
wheel: $(VENV)/with-wheel
	rm -rf dist build/wheel
	$(BIN)/python -m build --outdir build/wheel -Csetup-args=-Dopenmp=enabled
	$(BIN)/auditwheel repair --wheel-dir dist build/wheel/*.whl
	cp build/wheel/*.tar.gz dist
	set -e; bare=$$(mktemp -d); trap 'PATH="$(PATH)" rm -rf "$$bare"' EXIT; $(PYTHON) -m venv "$$bare"; cd "$$bare"; \
	    export PATH="$$bare/bin"; \
	    pip install --quiet --only-binary=:all: "$$(echo "$(CURDIR)"/dist/*.whl)[torch]"; \
	    python "$(CURDIR)/tests/wheel/check.py"

# The manual runs every example, so it has an environment of its own, with PyTorch in it.
DOCS_VENV ?= build/docs-venv
docs:
	$(MAKE) VENV=$(DOCS_VENV) $(DOCS_VENV)/installed $(DOCS_VENV)/with-docs
	$(DOCS_VENV)/bin/sphinx-build --fail-on-warning --doctree-dir build/doctrees docs build/docs $(ARGS)
	@echo "the manual is in build/docs/index.html"

lint: $(VENV)/installed $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint src/natcore examples
	$(BIN)/clang-format --dry-run --Werror $(shell find src examples tests -name '*.[ch]')
	$(BIN)/mypy

# DATA is a folder of the data sets that docs/reference/data.md describes. Without it, there is no
# time_to_loss. With AGAINST, a commit, our own kernels are then timed beside that one's.
DATA ?= $(NATIMG_TEST_DATA)
bench: $(VENV)/installed $(VENV)/with-bench $(VENV)/with-peers $(AGAINST:%=build/commit-%)
	NATIMG_TEST_DATA=$(DATA) $(BIN)/pytest -q --benchmark-quiet --benchmark-json=bench/results.json \
	    bench/test_kernels.py bench/test_scaling.py bench/test_time_to_loss.py $(ARGS)
	$(BIN)/python bench/table.py bench/results.json
	$(if $(AGAINST),$(BIN)/python bench/against.py build/commit-$(AGAINST))

# Fits on a shared machine, and on an idle one against a commit whose threads spin.
SPINNING = 176b419
bench-neighbors: $(VENV)/installed $(VENV)/with-bench build/commit-$(SPINNING)
	NATIMG_BASELINE=$(abspath build/commit-$(SPINNING)) $(BIN)/pytest -s bench/test_neighbors.py $(ARGS)

# The paper's fit and the deep prior's report, against BASELINE; and the fit on one thread.
BASELINE ?= a1db050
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

# Deblurring and upscaling against BASELINE, and their memory at 24 megapixels.
bench-photographs: $(VENV)/installed $(VENV)/with-bench build/commit-$(BASELINE)
	NATIMG_BASELINE=$(abspath build/commit-$(BASELINE)) $(BIN)/pytest -s bench/test_photographs.py $(ARGS)

bench-restoration: $(VENV)/installed $(VENV)/with-bench
	$(BIN)/python bench/denoising.py $(DATA)/train400 $(DATA)/bsd68
	$(BIN)/python bench/denoising.py $(DATA)/train400 $(DATA)/cbsd68 --color --sigmas 25
	$(BIN)/python bench/real_noise.py $(DATA)
	$(BIN)/python bench/inverse.py $(DATA)/bsd68 $(DATA)/blur --parts deblurring --every 2
	$(BIN)/python bench/inverse.py $(DATA)/bsd68 $(DATA)/blur --parts upscaling --every 4
	$(BIN)/python bench/inverse.py $(DATA)/bsd68 $(DATA)/blur --parts intervals --every 4
	$(BIN)/python bench/prior_depth.py $(DATA)/bsds300/train $(DATA)/bsds500-extra $(DATA)/bsd68

likelihood: $(VENV)/installed
	$(BIN)/python bench/likelihood.py $(DATA)/bsds300/train $(DATA)/bsds300/test $(ARGS)

cortex: $(VENV)/installed
	$(BIN)/python bench/cortex.py $(DATA)/train400 --out build/cortex

neurons: $(VENV)/installed $(VENV)/with-bench $(VENV)/with-neurons
	$(BIN)/python bench/neurons.py $(DATA)
	NATIMG_TEST_DATA=$(DATA) $(BIN)/pytest -s bench/test_neurons.py bench/test_hierarchy.py $(ARGS)

depth: $(VENV)/installed
	$(BIN)/python bench/depth.py $(DATA)/scenes13

reproduce: $(VENV)/installed
	$(BIN)/python bench/reproduce.py $(DATA)/scenes13 $(DATA)/tiny --out build/reproduction $(ARGS)

pretrained: $(VENV)/installed
	$(BIN)/natimg fit $(DATA)/train400 --mirror --out python/natimg/_pretrained/three-layer.npz
	$(BIN)/natimg fit $(DATA)/train400 --mirror --model denoiser --out python/natimg/_pretrained/denoiser.npz

pretrained-color: $(VENV)/installed
	$(BIN)/natimg fit $(DATA)/bsds300/train $(DATA)/bsds500-extra --color --mirror \
	    --out python/natimg/_pretrained/three-layer-color.npz

pretrained-hierarchy: $(VENV)/installed
	$(BIN)/natimg fit $(DATA)/bsds300/train $(DATA)/bsds500-extra --model hierarchy --mirror \
	    --steps 4000 --set n_windows=200000 --memory 4000 --out python/natimg/_pretrained/hierarchy.npz

# After a stop, the same command goes on from where it was.
pretrained-prior: $(VENV)/installed
	mkdir -p build
	$(BIN)/natimg fit $(DATA)/bsds300/train $(DATA)/bsds500-extra --model deep-denoiser --color \
	    --resume --out build/deep-denoiser.npz
	cp build/deep-denoiser.npz python/natimg/_pretrained/

pretrained-noise: $(VENV)/installed $(VENV)/with-torch
	PYTHONPATH=bench $(BIN)/python -m noise_estimator $(DATA)/bsds300/train $(DATA)/bsds500-extra \
	    --out python/natimg/_pretrained/noise-estimator.npz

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

# The reader of exported files under libFuzzer, which needs clang and libclang-rt-dev. It first runs
# the files in tests/fuzz/findings, and leaves any new one there, to be committed. Only the portable
# kernels are built, and they stand in for the others.
FUZZ_SECONDS ?= 300
LIBRARY := src/natcore/c
FUZZ_CC := clang -g -O1 -I$(LIBRARY)/include -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION \
    -fsanitize=fuzzer,address,undefined,float-cast-overflow -fno-sanitize-recover=all
STAND_INS := $(foreach bits,32 64,$(foreach isa,avx2 avx512 neon,-Dnatcore_$(isa)_$(bits)=natcore_portable_$(bits))) \
    $(foreach isa,avx2 avx512 vnni neon,-Dnatcore_int8_$(isa)=natcore_int8_portable) -DINT8_KERNEL=natcore_int8_portable
fuzz: $(VENV)/installed build/fuzz/read_exported
	mkdir -p build/fuzz/corpus tests/fuzz/findings
	$(BIN)/python tests/fuzz/seeds.py build/fuzz/corpus
	build/fuzz/read_exported -max_total_time=$(FUZZ_SECONDS) -timeout=10 \
	    -artifact_prefix=tests/fuzz/findings/ build/fuzz/corpus tests/fuzz/findings

build/fuzz/kernels-%.o: $(shell find $(LIBRARY) -name '*.h') $(LIBRARY)/lib/kernels.c
	mkdir -p $(@D)
	$(FUZZ_CC) -DKERNELS=natcore_portable_$* -DREAL_BITS=$* -c $(LIBRARY)/lib/kernels.c -o $@

build/fuzz/read_exported: tests/fuzz/read_exported.c build/fuzz/kernels-32.o build/fuzz/kernels-64.o \
    $(filter-out %/kernels.c,$(wildcard $(LIBRARY)/lib/*.c))
	$(FUZZ_CC) $(STAND_INS) $^ -lm -o $@

clean:
	rm -rf $(VENV) build dist docs/gallery docs/reference/generated natimg-demo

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
