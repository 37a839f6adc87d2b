# The kernel ladders: their objects for the trainer, and the checker's commands. See docs/kernels.md.

# These are taken from the command line only: some systems keep a NAME or a HOST in the environment.
CHOICES := OP NAME KERNEL PRECISION LAYOUT SHAPE HOST JSON TIMEOUT FILE DIR CSV
$(foreach choice,$(CHOICES),$(eval $(choice) :=))
export $(CHOICES)

SANITIZE ?= 1## empty: on the host, leave alignment and the indices of declared arrays unchecked

DEV := $(BUILD)/dev
CHECKER := $(DEV)/checker
VERSION_HEADERS := mlpc/base.h mlpc/gpu.cuh mlpc/ops.cuh
HOST_HEADERS := $(wildcard dev/checker/host/include/*.h)
WORKER_SOURCES := $(wildcard dev/checker/worker/*) dev/checker/problem.h mlpc/device.cuh $(VERSION_HEADERS)

# An op is a folder with a cases.cpp. One that the trainers do not know has its struct in an op.cuh.
ALL_OPS := $(patsubst dev/%/cases.cpp,%,$(wildcard dev/*/cases.cpp))
TRAINER_OPS := $(foreach op,$(ALL_OPS),$(if $(wildcard dev/$(op)/op.cuh),,$(op)))
hash := \#
rungs = $(if $(wildcard dev/$1/rungs.txt),$(wildcard $(addprefix dev/$1/,$(shell sed '/^$(hash)/d' dev/$1/rungs.txt))))
$(foreach op,$(ALL_OPS),$(eval RUNGS_$(op) := $(call rungs,$(op))))
LADDER_OPS := $(foreach op,$(ALL_OPS),$(if $(RUNGS_$(op)),$(op)))

# $(call remember,COMMAND) is a recipe that writes what the command prints, and touches its target only if that is new.
remember = @mkdir -p $(@D); { $1; } >$@.$$$$; if cmp -s $@.$$$$ $@; then rm $@.$$$$; else mv $@.$$$$ $@; fi
# $(call whole,COMMAND) ends it with -o. The target appears all at once, since several makes may share a build folder.
whole = @mkdir -p $(@D); $1 -o $@.$$$$ && mv $@.$$$$ $@

.PHONY: check bench explain grade cuda new sass ladder-accuracy ladder-docs

# ---- For the trainer: one unit for each op's rungs, and each user's file alone; or only KERNEL ----

# The matmuls take longest, so they start first.
LADDER_UNITS := $(if $(KERNEL),,$(filter $(LADDER_OPS),$(filter matmul,$(TRAINER_OPS)) $(filter-out matmul,$(TRAINER_OPS))))
OWN_FILES := $(foreach op,$(TRAINER_OPS),$(filter-out $(RUNGS_$(op)),$(wildcard dev/$(op)/*.cu)))
OWN_OBJECTS := $(if $(KERNEL),$(DEV)/own/kernel.o,$(OWN_FILES:dev/%.cu=$(DEV)/own/%.o))
LADDERS := $(LADDER_UNITS:%=$(DEV)/gpu/%.o) $(OWN_OBJECTS) $(DEV)/selection.o

# nvcc takes over a second to start, so the rungs are one unit. First come the headers from outside the folder; then, in
# a namespace, those inside it, and each rung in a namespace of its own.
unit = cat $(RUNGS_$1) $(filter-out %/textbook.cuh,$(wildcard dev/$1/*.cuh)) | grep '^$(hash)include \(<\|"mlpc/\)' | LC_ALL=C sort -ru; \
    $(if $(wildcard dev/$1/op.cuh),echo '$(hash)include "dev/$1/op.cuh"';) echo 'namespace unit_$1 {'; \
    sed -n 's|^$(hash)include "\([^/]*\)"|$(hash)include "dev/$1/\1"|p' $(RUNGS_$1); \
    printf 'namespace v%s {\n$(hash)include "%s"\n}\n' $(foreach rung,$(RUNGS_$1),$(notdir $(basename $(rung))) $(rung)); echo '}'

$(LADDER_OPS:%=$(DEV)/gpu/%.cu): $(DEV)/gpu/%.cu: FORCE
	$(call remember,$(call unit,$*))

$(foreach op,$(LADDER_OPS),$(eval $(DEV)/gpu/$(op).o $(BUILD)/bridge/$(op).o: $(RUNGS_$(op)) $(wildcard dev/$(op)/*.cuh)))
$(LADDER_OPS:%=$(DEV)/gpu/%.o): $(DEV)/gpu/%.o: $(DEV)/gpu/%.cu $(wildcard mlpc/*.cuh) mlpc/base.h $(BUILD)/gpu.flags
	@rm -f $@
	$(NVCC) $(GPU_FLAGS) -c $(DEV)/gpu/$*.cu -o $@

$(DEV)/own/kernel.o: $(CHECKER) $(BUILD)/gpu.flags FORCE
	@$(RUN_CHECKER) object $@ "$$KERNEL"

$(OWN_FILES:dev/%.cu=$(DEV)/own/%.o): $(DEV)/own/%.o: dev/%.cu $(CHECKER) $(BUILD)/gpu.flags FORCE
	@$(RUN_CHECKER) object $@ $<

# Holds no code. It is newer than the trainer whenever the list of objects has changed.
$(DEV)/selection.c: FORCE
	$(call remember,echo 'typedef int nothing; /* $(LADDER_UNITS) $(OWN_OBJECTS) */')
$(DEV)/selection.o: $(DEV)/selection.c
	@$(CC) -c $< -o $@

# ---- The checker: its main program, and the parts of a worker for the host and of one for the GPU ----

HOST_FLAGS := -std=c++17 -I. -isystem dev/checker/host/include $(WARNINGS) -Wno-missing-field-initializers
CASES := $(ALL_OPS:%=$(DEV)/cases/%.o) $(DEV)/reference.o
HOST_PARTS := $(DEV)/host/runtime.o $(DEV)/host/worker.o
GPU_PARTS := $(if $(NVCC),$(BUILD)/gpu.flags $(if $(HAVE_GPU),$(if $(filter-out 0,$(HOST)),,$(DEV)/gpu/worker.o)))

$(DEV)/flags: FORCE
	$(call remember,echo $(call quote,$(CXX) $(HOST_FLAGS)))
$(DEV)/ops: FORCE
	$(call remember,echo $(ALL_OPS))

$(DEV)/main.o: dev/checker/main.cpp $(wildcard dev/checker/*.h) $(HOST_HEADERS) $(VERSION_HEADERS) $(DEV)/flags
	@echo 'Building the checker' >&2
	$(call whole,$(CXX) $(HOST_FLAGS) -c $<)

$(CHECKER): $(DEV)/main.o $(CASES) $(DEV)/ops
	$(call whole,$(CXX) $(filter %.o,$^) -pthread)

$(DEV)/cases/%.o: dev/%/cases.cpp $(wildcard dev/*/op.cuh $(ALL_OPS:%=dev/%/*.h)) dev/checker/problem.h dev/checker/reference.h $(VERSION_HEADERS) $(DEV)/flags
	$(call whole,$(CXX) $(HOST_FLAGS) -O1 -fPIC -c $<)

$(DEV)/reference.o: dev/checker/reference.c dev/checker/reference.h train_mlp_cpu.c $(filter %.h,$(HEADERS))
	$(call whole,$(CC) -std=c11 -O2 -fPIC -I. -c $<)

$(DEV)/host/runtime.o: dev/checker/host/runtime.cpp $(wildcard dev/checker/host/*.h) dev/checker/measures.h $(HOST_HEADERS) $(DEV)/flags
	$(call whole,$(CXX) $(HOST_FLAGS) -O2 -c $<)

$(DEV)/host/worker.o: $(WORKER_SOURCES) $(HOST_HEADERS) $(DEV)/flags
	$(call whole,$(CXX) $(HOST_FLAGS) -O1 -x c++ -c dev/checker/worker/worker.cu)

$(DEV)/gpu/worker.o: $(WORKER_SOURCES) $(BUILD)/gpu.flags
	$(call whole,$(NVCC) $(GPU_FLAGS) -c dev/checker/worker/worker.cu)

$(DEV)/gpu/defaults.o: train_mlp.cu $(HEADERS) $(BUILD)/gpu.flags
	@mkdir -p $(@D); rm -f $@
	$(NVCC) $(GPU_FLAGS) -DTESTING -c $< -o $@

# The GPU trainer's plain engine, for tests on a machine without a GPU.
$(BUILD)/test/on_host: $(CHECKER) $(DEV)/host/runtime.o $(BUILD)/reference.o FORCE
	@$(RUN_CHECKER) emulated $@ train_mlp.cu -DHAVE_REFERENCE $(BUILD)/reference.o

# `make test` builds these beside the trainer, or the first check would keep the others waiting for them.
test-programs: $(BUILD)/test/on_host $(HOST_PARTS) $(GPU_PARTS) $(if $(and $(NVCC),$(HAVE_GPU)),$(DEV)/gpu/defaults.o)

# ---- Commands ----

# With no GPU and no ARCH=, verdicts are for an H100, whose instructions include those of the older GPUs.
CHECKER_GPU_FLAGS = $(GPU_FLAGS)
ifneq ($(findstring no GPU,$(ARCH_ORIGIN)),)
check explain grade cuda: CHECKER_GPU_FLAGS = $(filter-out -gencode=%,$(GPU_FLAGS)) $(call machine_code,90a)
endif

RUN_CHECKER = BUILD='$(BUILD)' DEV='$(DEV)' MAKE_PROGRAM='$(MAKE_COMMAND)' CXX=$(call quote,$(strip $(CXX) $(EMULATED_LIBS))) SANITIZE='$(SANITIZE)' \
    HAVE_GPU='$(HAVE_GPU)' NVCC='$(NVCC)' GPU_FLAGS=$(call quote,$(if $(NVCC),$(CHECKER_GPU_FLAGS))) GPU_LIBS='$(if $(NVCC),$(GPU_LIBS))' \
    HOST_RUNTIME='$(DEV)/host/runtime.o' HOST_WORKER='$(DEV)/host/worker.o $(CASES)' GPU_WORKER='$(DEV)/gpu/worker.o $(CASES)' \
    ARGS=$(call quote,$(ARGS)) $(CHECKER)

check: ## hold kernel versions against the CPU, and find races; narrow with OP= NAME= KERNEL=file PRECISION= LAYOUT= SHAPE=
explain: ## what each line of a kernel costs, with no GPU; narrowed like check, or FILE=program.cu
bench: ## check kernel versions, then time them; narrowed like check; JSON=file keeps the results
grade: ## check a folder of kernels, and write a CSV: DIR=submissions
cuda: ## build and run any small program, on the host if there is no GPU: FILE=hello.cu
new: ## start a kernel of your own: make new OP=matmul NAME=mine
sass: ## one version's registers, PTX and SASS: OP= NAME=, or KERNEL=file

check explain bench grade cuda new sass: $(CHECKER)
	@$(RUN_CHECKER) $@
check explain bench grade: $(HOST_PARTS)
check bench grade: $(GPU_PARTS)
explain cuda sass: $(filter %.flags,$(GPU_PARTS))
cuda: $(if $(filter %.o,$(GPU_PARTS)),,$(DEV)/host/runtime.o)

ladder-accuracy: train_mlp $(CHECKER) ## train an epoch with every kernel version, and compare its accuracy with the default's
	@$(RUN_CHECKER) accuracy

ladder-docs: ## rewrite docs/ladders.md's tables and chart from the JSON=file of `make bench`
	@$(PYTHON) -m tools.ladder_docs "$$JSON"

-include dev/pipeline/pipeline.mk
