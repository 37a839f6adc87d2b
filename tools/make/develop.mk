# Tests, linters, fuzzers and NVIDIA's tools.

.PHONY: test test-programs lint lint-format lint-c lint-cuda lint-python format fuzz debug profile sanitize

# ---- Tests ----

ASAN_FLAGS := -g -fsanitize=address,undefined -fno-sanitize-recover=all
CPU_SOURCES := train_mlp_cpu.c $(filter %.h,$(HEADERS)) $(BUILD)/cpu.flags

# With AVX-512, GCC 13's AddressSanitizer can crash on a right copy to the stack. cpu_matmuls covers the vector code.
$(BUILD)/test/sanitized: $(CPU_SOURCES)
	@mkdir -p $(@D)
	$(CC) $(filter-out $(NATIVE),$(CPU_FLAGS)) -O1 $(ASAN_FLAGS) $< -o $@ $(CPU_LIBS)

$(BUILD)/test/cpu_matmuls: tests/programs/cpu_matmuls.c $(CPU_SOURCES)
	@mkdir -p $(@D)
	$(CC) $(CPU_FLAGS) -I. $(ASAN_FLAGS) $< -o $@ $(CPU_LIBS)

$(BUILD)/test/resident_on_host: tests/programs/resident_on_host.cpp tests/programs/cuda_fibers.h train_mlp_cpu.c $(HEADERS)
	@mkdir -p $(@D)
	$(CXX) -std=gnu++17 -O2 -fno-strict-aliasing -I. $(WARNINGS) -Wno-unknown-pragmas -Wno-missing-field-initializers $< -o $@

# The trainer as a machine with no OpenMP and no zlib builds it.
$(BUILD)/test/bare: $(CPU_SOURCES)
	@mkdir -p $(@D)
	$(CC) -std=c11 -O1 $(WARNINGS) $< -o $@ -lm

# The trainers with a learner's edits, and with bugs for --check to find.
$(BUILD)/test/edited.cu: train_mlp.cu
$(BUILD)/test/edited_cpu.c: train_mlp_cpu.c
$(BUILD)/test/edited.cu $(BUILD)/test/edited_cpu.c: tests/edits.py
	@mkdir -p $(@D)
	$(PYTHON) tests/edits.py $(filter train_mlp%,$^) $@

$(BUILD)/test/edited: $(BUILD)/test/edited.cu $(BUILD)/reference.o $(HEADERS) $(BUILD)/gpu.flags
	$(NVCC) $(GPU_FLAGS) $(TRAINER_FLAGS) $< $(BUILD)/reference.o -o $@ $(GPU_LIBS)

$(BUILD)/test/edited_cpu: $(BUILD)/test/edited_cpu.c $(CPU_SOURCES)
	$(CC) $(CPU_FLAGS) -O1 -I. $< -o $@ $(CPU_LIBS)

# The slowest to build come first.
test-programs: $(if $(NVCC),$(BUILD)/train_mlp $(if $(HAVE_GPU),$(BUILD)/test/edited)) $(BUILD)/test/sanitized \
    $(BUILD)/train_mlp_cpu $(BUILD)/test/bare $(BUILD)/test/cpu_matmuls $(BUILD)/test/edited_cpu $(BUILD)/test/resident_on_host

test: test-programs ## run every test that this machine can; TESTS=word picks by name
	@BUILD=$(BUILD) NVCC=$(NVCC) MLPC_PROGRAMS_BUILT=1 $(PYTHON) tests/run.py $(TESTS)

# ---- Linters ----

C_FILES = $(shell find train_mlp* mlpc fast dev examples tests tools -name '*.c' -o -name '*.h' -o -name '*.cu' -o -name '*.cuh' -o -name '*.cpp')
# Older versions cannot parse CUDA 13's headers.
CLANG_TIDY ?= $(if $(shell command -v clang-tidy-22 2>/dev/null),clang-tidy-22,clang-tidy)
# The analyzer's default budget takes four times as long.
TIDY = $(CLANG_TIDY) --quiet $< -- -I. -DFAST -DHAVE_ZLIB -Wall -Xclang -analyzer-config -Xclang max-nodes=50000

lint: lint-format lint-c $(if $(NVCC),lint-cuda) lint-python ## run clang-format, clang-tidy, ruff and mypy

lint-format:
	@clang-format --dry-run -Werror $(C_FILES)

lint-c: $(addsuffix .tidy,$(wildcard *.c dev/*/*.c dev/*/*.cpp dev/checker/host/*.cpp tests/*/*.c) tests/programs/resident_on_host.cpp)
lint-cuda: $(addsuffix .tidy,$(wildcard *.cu dev/checker/worker/*.cu tools/*/*.cu) $(LADDER_OPS:%=$(DEV)/gpu/%.cu))

%.c.tidy: %.c FORCE
	@$(TIDY) -std=c11 -Wextra

%.cpp.tidy: %.cpp FORCE
	@$(TIDY) -std=c++17 -Wextra -Wno-missing-field-initializers -Idev/checker/host/include

# The device pass for Hopper sees the most: the host code, and the kernels behind every architecture's guard.
%.cu.tidy: %.cu FORCE
	@$(TIDY) -std=c++17 --cuda-path=$(CUDA_ROOT) --cuda-gpu-arch=sm_90a --cuda-device-only -nocudalib \
	    -isystem $(CUDA_ROOT)/include/cccl -Wno-unknown-cuda-version -Xclang -target-sdk-version=12.8

lint-python:
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

format: ## format the C, CUDA and Python in place
	@clang-format -i $(C_FILES)
	$(PYTHON) -m ruff format .

# ---- Fuzzers ----

FUZZ_SECONDS ?= 60## how long each fuzzer runs
FUZZ_CC ?= clang

$(BUILD)/fuzz/%: tests/fuzz/%.c tests/fuzz/harness.h $(filter %.h,$(HEADERS))
	@mkdir -p $(@D)
	$(FUZZ_CC) -std=c11 -O1 -I. -DHAVE_ZLIB $(WARNINGS) $(ASAN_FLAGS) -fsanitize=fuzzer $< -o $@ -lm -lz

.SECONDARY: $(BUILD)/fuzz/idx $(BUILD)/fuzz/safetensors
fuzz: fuzz-idx fuzz-safetensors ## fuzz the IDX and safetensors readers with libFuzzer (needs clang)

# A file of at most 4 KB cannot justify a 16 MB allocation, even compressed.
fuzz-%: $(BUILD)/fuzz/% FORCE
	@mkdir -p $<.corpus
	$< -max_total_time=$(FUZZ_SECONDS) -max_len=4096 -malloc_limit_mb=16 -timeout=5 -close_fd_mask=2 -verbosity=0 \
	    -print_final_stats=1 -artifact_prefix=$<- $<.corpus tests/fixtures

# ---- NVIDIA's tools ----

NCU ?= ncu
COMPUTE_SANITIZER ?= compute-sanitizer
need = @command -v $(firstword $1) >/dev/null || { echo 'error: $(firstword $1) was not found; `make check-system` says how to get it' >&2; exit 1; }
# These tools slow kernels down a hundredfold, so the run is short and scores few images.
SHORT_RUN = $(BUILD)/train_mlp --steps 10 --val 100

debug: ## build both trainers for gdb and cuda-gdb, in build/debug
	@$(MAKE) --no-print-directory DEBUG=1 BUILD=$(BUILD)/debug $(addprefix $(BUILD)/debug/,$(PROGRAMS))

# Locking the clocks, which is the default, is refused on shared machines and changes the figures.
profile: $(BUILD)/train_mlp data-if-missing ## profile a short run in Nsight Compute; ARGS= adds flags
	$(call need,$(NCU))
	$(NCU) --clock-control none --launch-count 40 --page details -f -o $(BUILD)/profile $(SHORT_RUN) $(ARGS)

# The resident engine has three ways: one layer in a cluster, one layer under a smaller card's limits, and any network.
# Racecheck skips the first two: it reports hazards there whose cause is not known (see Sanitizers in docs/performance.md).
# `make test` runs them on the host, with the warps in a random order.
sanitize: $(BUILD)/train_mlp data-if-missing ## run each engine under compute-sanitizer's memcheck and racecheck
	$(call need,$(COMPUTE_SANITIZER))
	set -e; for tool in memcheck racecheck; do \
	    check="$(COMPUTE_SANITIZER) --tool $$tool --error-exitcode 1 $(SHORT_RUN)"; \
	    $$check --engine plain $(ARGS); \
	    $$check --engine layers $(ARGS); \
	    $$check --engine resident --hidden 64,32 --optimizer adam $(ARGS); \
	    [ $$tool = memcheck ] || break; \
	    $$check --engine resident $(ARGS); \
	    MLPC_GPU_LIMITS=sm_75 $$check --engine resident $(ARGS); \
	done
	@echo "skipped: racecheck on the one-layer resident kernel, where it reports hazards (see Sanitizers in docs/performance.md)"
