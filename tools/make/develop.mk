# Tests, linters, fuzzers and NVIDIA's tools.

.PHONY: test test-programs lint lint-format lint-c lint-cuda lint-headers lint-python format fuzz debug profile sanitize

# ---- Tests ----

ASAN_FLAGS := -g -fsanitize=address,undefined -fno-sanitize-recover=all

# With AVX-512, GCC 13's AddressSanitizer can crash on a right copy to the stack. cpu_matmuls covers the vector code.
$(BUILD)/test/sanitized: $(CPU_SOURCES)
	@mkdir -p $(@D)
	$(CC) $(filter-out $(NATIVE),$(CPU_FLAGS)) $(FAST_FLAGS) -O1 $(ASAN_FLAGS) $< -o $@ $(CPU_LIBS)

$(BUILD)/test/cpu_matmuls: tests/programs/cpu_matmuls.c $(CPU_SOURCES)
	@mkdir -p $(@D)
	$(CC) $(CPU_FLAGS) -I. $(ASAN_FLAGS) $< -o $@ $(CPU_LIBS)

# The trainer as a machine with no OpenMP and no zlib builds it.
$(BUILD)/test/bare: $(CPU_SOURCES)
	@mkdir -p $(@D)
	$(CC) -std=c11 -O1 $(WARNINGS) $< -o $@ -lm

# Copies of the project with a learner's edits, each built as a user would. tests/edits.py says what is in each.
EDITED := $(BUILD)/test/edited
MAKE_EDITED = @$(MAKE) -C $(EDITED)/$* --no-print-directory BUILD=build CFLAGS=-O1 LADDERS= $(if $(filter bugs,$*),FAST=0) build/$(@F)
$(EDITED)/%/Makefile: FORCE
	@$(PYTHON) tests/edits.py $* $(@D)
.PRECIOUS: $(EDITED)/%/Makefile
$(EDITED)/%/build/train_mlp_cpu: $(EDITED)/%/Makefile FORCE
	+$(MAKE_EDITED)
$(EDITED)/%/build/train_mlp: $(EDITED)/%/build/train_mlp_cpu FORCE
	+$(MAKE_EDITED)
EDITED_PROGRAMS := $(patsubst %,$(EDITED)/%/build/train_mlp$(if $(and $(NVCC),$(HAVE_GPU)),,_cpu),formulas step bugs) \
    $(EDITED)/wild/build/train_mlp$(if $(NVCC),,_cpu)
.PRECIOUS: $(EDITED)/%/build/train_mlp_cpu

# The slowest to build come first.
test-programs: $(if $(NVCC),$(BUILD)/train_mlp) $(EDITED_PROGRAMS) $(BUILD)/test/sanitized $(BUILD)/train_mlp_cpu \
    $(BUILD)/test/bare $(BUILD)/test/cpu_matmuls $(EDITS)

$(call take_as_text,TESTS)
test: test-programs ## run every test that this machine can; TESTS=word picks by name
	@set -f; BUILD=$(BUILD) NVCC=$(NVCC) MLPC_PROGRAMS_BUILT=1 $(PYTHON) tests/run.py $$TESTS

# ---- Linters ----

C_FILES = $(shell find train_mlp* mlpc fast emulator dev examples tests tools -name '*.c' -o -name '*.h' -o -name '*.cu' -o -name '*.cuh' -o -name '*.cpp')
# Older versions cannot parse CUDA 13's headers.
CLANG_TIDY ?= $(if $(shell command -v clang-tidy-22 2>/dev/null),clang-tidy-22,clang-tidy)
# The analyzer's default budget takes four times as long.
TIDY = $(CLANG_TIDY) --quiet $< -- -I. $(FAST_FLAGS) -DHAVE_ZLIB -Wall -Xclang -analyzer-config -Xclang max-nodes=50000

lint: lint-format lint-c $(if $(NVCC),lint-cuda lint-headers) lint-python ## run clang-format, clang-tidy, ruff and mypy

lint-format:
	@clang-format --dry-run -Werror $(C_FILES)

lint-c: $(addsuffix .tidy,$(wildcard *.c dev/*/*.c dev/*/*.cpp emulator/*.cpp emulator/*/*.cpp tests/*/*.c tools/make/*/*.c))
lint-cuda: $(addsuffix .tidy,$(wildcard *.cu fast/layers/*.cu fast/resident/*.cu fast/resident/*/*.cu dev/checker/worker/*.cu tools/*/*.cu) $(LADDER_OPS:%=$(DEV)/gpu/%.cu))

# Each CUDA header must compile alone; tests/test_layout.py holds the C headers to that. These are parts of other units.
NOT_ALONE := fast/engines.cuh fast/graph.cuh fast/nccl/% mlpc/gpu/hip.cuh
lint-headers: $(addsuffix .alone,$(filter-out $(NOT_ALONE),$(wildcard mlpc/*.cuh mlpc/*/*.cuh fast/*.cuh fast/*/*.cuh fast/*/*/*.cuh)))
%.cuh.alone: %.cuh $(FORMULAS) FORCE
	@$(NVCC) -std=c++17 -w -I. $(FAST_FLAGS) -arch=sm_90 -x cu -cuda $< -o /dev/null

%.c.tidy: %.c $(CPU_EDITS) FORCE
	@$(TIDY) -std=c11 -Wextra

# libstdc++ 12's std::stable_sort calls a function that libstdc++ itself deprecates.
%.cpp.tidy: %.cpp FORCE
	@$(TIDY) -std=c++17 -Wextra -Wno-missing-field-initializers -Wno-deprecated-declarations -Iemulator/include \
	    -DEMULATOR_CXX='"c++"' -DEMULATOR_INCLUDE='""'

# The device pass for Hopper sees the most: the host code, and the kernels behind every architecture's guard.
%.cu.tidy: %.cu $(GPU_EDITS) $(FORMULAS) FORCE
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

FUZZ_SECONDS := 60## how long each fuzzer runs
FUZZ_CC ?= clang

$(BUILD)/fuzz/%: tests/fuzz/%.c tests/fuzz/harness.h $(filter %.h,$(HEADERS))
	@mkdir -p $(@D)
	$(FUZZ_CC) -std=c11 -O1 -I. -DHAVE_ZLIB $(WARNINGS) $(ASAN_FLAGS) -fsanitize=fuzzer $< -o $@ -lm -lz

.SECONDARY: $(BUILD)/fuzz/idx $(BUILD)/fuzz/safetensors
fuzz: fuzz-idx fuzz-safetensors ## fuzz the IDX and safetensors readers with libFuzzer (needs clang)

# A file of at most 4 KB cannot justify a 16 MB allocation, even compressed.
fuzz-%: $(BUILD)/fuzz/% FORCE
	@mkdir -p $<.corpus
	$< -max_total_time=$(call quote,$(FUZZ_SECONDS)) -max_len=4096 -malloc_limit_mb=16 -timeout=5 -close_fd_mask=2 -verbosity=0 \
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
	$(NCU) --clock-control none --launch-count 40 --page details -f -o $(BUILD)/profile $(SHORT_RUN) $(ARGUMENTS)

# The resident engine has three ways: one layer in a cluster, one layer under a smaller card's limits, and any network.
# The first two get racecheck in a build of their own, for the reason in fast/resident/shallow/barriers.cuh.
sanitize: $(BUILD)/train_mlp data-if-missing ## run each engine under compute-sanitizer's memcheck and racecheck
	$(call need,$(COMPUTE_SANITIZER))
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/racecheck NVCCFLAGS='$(NVCCFLAGS) -DRACECHECK' LINEINFO=1 LADDERS= $(BUILD)/racecheck/train_mlp
	set -e; for tool in memcheck racecheck; do \
	    check="$(COMPUTE_SANITIZER) --tool $$tool --error-exitcode 1 $(SHORT_RUN)"; \
	    $$check --engine plain $(ARGUMENTS); \
	    $$check --engine layers $(ARGUMENTS); \
	    $$check --engine resident --hidden 64,32 --optimizer adam $(ARGUMENTS); \
	    [ $$tool = memcheck ] || check="$(COMPUTE_SANITIZER) --tool $$tool --error-exitcode 1 $(SHORT_RUN:$(BUILD)/%=$(BUILD)/racecheck/%)"; \
	    $$check --engine resident $(ARGUMENTS); \
	    $$check --engine resident --batch 64 --optimizer momentum $(ARGUMENTS); \
	    $$check --engine resident --batch 64 --optimizer momentum --hidden 128 $(ARGUMENTS); \
	    MLPC_GPU_LIMITS=sm_75 $$check --engine layers --batch 256 $(ARGUMENTS); \
	    MLPC_GPU_LIMITS=sm_75 $$check --engine resident $(ARGUMENTS); \
	done
