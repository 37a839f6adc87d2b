# The kernel ladders: their objects for the trainer, and `make check`, `bench`, `new` and `sass`. See docs/kernels.md.

# These are taken from the command line only: some systems keep a NAME or a HOST in the environment.
CHOICES := OP NAME KERNEL PRECISION LAYOUT SHAPE HOST JSON TIMEOUT
$(foreach choice,$(CHOICES),$(eval $(choice) :=))
export $(CHOICES)

SANITIZE ?= address,undefined## sanitizers for `make check` on the host; empty for none

DEV := $(BUILD)/dev
LADDER_OPS := $(foreach op,matmul softmax crossentropy relu reduce update blur resample,$(if $(wildcard dev/$(op)/*.cu),$(op)))
HARNESS_HEADERS := $(wildcard dev/harness/*.cuh dev/harness/*.h)
HOST_HEADERS := $(wildcard dev/host/*.h)
VERSION_HEADERS := mlpc/base.h mlpc/gpu.cuh mlpc/ops.cuh

# $(call remember,TEXT) is a recipe that touches its target only when TEXT has changed.
remember = @mkdir -p $(@D); echo $(call quote,$1) | cmp -s - $@ || echo $(call quote,$1) >$@

.PHONY: check bench new sass ladder-accuracy ladder-docs
.PRECIOUS: $(DEV)/host/%.cpp

# ---- For the GPU: one unit an op, or KERNEL alone, so that no other file can break its build ----

LADDER_UNITS := $(if $(KERNEL),own,$(LADDER_OPS))
LADDERS := $(LADDER_UNITS:%=$(DEV)/gpu/%.o) $(DEV)/selection.o

$(LADDER_OPS:%=$(DEV)/gpu/%.cu): $(DEV)/gpu/%.cu: FORCE
	@OP=$* sh dev/harness/unit.sh $@ $(sort $(wildcard dev/$*/*.cu))

$(DEV)/gpu/own.cu: FORCE
	@sh dev/harness/unit.sh $@ "$$KERNEL"

$(DEV)/gpu/%.o: $(DEV)/gpu/%.cu $(filter %.cuh,$(HEADERS)) mlpc/base.h $(BUILD)/gpu.flags
	$(NVCC) $(GPU_FLAGS) -c $< -o $@

# Holds no code. It is newer than the trainer whenever the list of units has changed.
$(DEV)/selection.c: FORCE
	$(call remember,typedef int nothing; /* $(LADDER_UNITS) */)
$(DEV)/selection.o: $(DEV)/selection.c
	@$(CC) -c $< -o $@

$(DEV)/gpu/defaults.o: train_mlp.cu $(HEADERS) $(BUILD)/gpu.flags
	@mkdir -p $(@D)
	$(NVCC) $(GPU_FLAGS) -DTESTING -c $< -o $@

$(DEV)/gpu/worker.o: dev/harness/worker.cu $(HARNESS_HEADERS) $(VERSION_HEADERS) $(BUILD)/gpu.flags
	@mkdir -p $(@D)
	$(NVCC) $(GPU_FLAGS) -c $< -o $@

$(DEV)/reference.o: dev/harness/reference.c dev/harness/reference.h train_mlp_cpu.c $(filter %.h,$(HEADERS))
	@mkdir -p $(@D)
	$(CC) -std=c11 -O3 -I. -c $< -o $@

# `make test` builds these beside the trainer, or the first check on a GPU would keep the others waiting for them.
test-programs: $(if $(and $(NVCC),$(HAVE_GPU)),$(DEV)/gpu/defaults.o $(DEV)/gpu/worker.o $(DEV)/reference.o)

# ---- For the host: the same units, translated to C++. nvcc is the one to warn about kernels ----

HOST_FLAGS := -std=c++17 -I. -Imlpc -Idev/host -fno-strict-aliasing -U_FORTIFY_SOURCE
SANITIZER_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)

$(DEV)/host/flags: FORCE
	$(call remember,$(CXX) $(HOST_FLAGS) $(SANITIZER_FLAGS))

$(DEV)/host/%.cpp: $(DEV)/host/%.cu dev/host/translate.py
	$(PYTHON) dev/host/translate.py $< $@

$(DEV)/host/defaults.cpp $(DEV)/host/trainer.cpp: train_mlp.cu $(HEADERS) dev/host/translate.py $(DEV)/host/flags
	$(PYTHON) dev/host/translate.py $< $@

$(DEV)/host/defaults.o: HOST_FLAGS += -DTESTING
$(DEV)/host/trainer.o: HOST_FLAGS += -DHAVE_REFERENCE
$(DEV)/host/%.o: $(DEV)/host/%.cpp $(HOST_HEADERS) $(VERSION_HEADERS) $(DEV)/host/flags
	$(CXX) $(HOST_FLAGS) $(SANITIZER_FLAGS) -O1 -g1 -w -c $< -o $@

$(DEV)/host/worker.o: dev/harness/worker.cu $(HARNESS_HEADERS)
$(DEV)/host/runtime.o: dev/host/runtime.cpp
$(DEV)/host/worker.o $(DEV)/host/runtime.o: $(HOST_HEADERS) $(VERSION_HEADERS)
	@mkdir -p $(@D)
	$(CXX) $(HOST_FLAGS) $(WARNINGS) -O2 -x c++ -c $(filter %.cu %.cpp,$^) -o $@

# The GPU trainer's plain engine, for tests on a machine without a GPU.
$(BUILD)/test/on_host: $(DEV)/host/trainer.o $(DEV)/host/runtime.o $(BUILD)/reference.o
	@mkdir -p $(@D)
	$(CXX) $(SANITIZER_FLAGS) $^ -o $@ -pthread
test-programs: $(BUILD)/test/on_host

# ---- Commands. dev/harness/build.py decides what to compile, and comes back to the rules above for it ----

HARNESS = DEV='$(DEV)' MAKE_PROGRAM='$(MAKE_COMMAND)' HAVE_GPU='$(HAVE_GPU)' NVCC='$(NVCC)' GPU_FLAGS=$(call quote,$(GPU_FLAGS)) \
    GPU_LIBS='$(GPU_LIBS)' HOST_LINK='$(CXX) $(SANITIZER_FLAGS)' $(PYTHON) -m dev.harness

check: ## hold kernel versions against the CPU; narrow with OP= NAME= KERNEL=file PRECISION= LAYOUT= SHAPE=
	@$(HARNESS) check

bench: ## check kernel versions, then time them; narrowed like check; JSON=file keeps the results
	@$(HARNESS) bench

new: ## start a kernel of your own: make new OP=matmul NAME=mine
	@$(HARNESS) new

sass: ## one version's registers, PTX and SASS: OP= NAME=, or KERNEL=file
	@$(HARNESS) sass

ladder-accuracy: train_mlp ## train an epoch with every kernel version, and compare its accuracy with the default's
	@ARGS=$(call quote,$(ARGS)) $(HARNESS) accuracy

ladder-docs: ## rewrite docs/ladders.md's tables and chart from the JSON=file of `make bench`
	@$(HARNESS) docs

-include dev/pipeline/pipeline.mk
