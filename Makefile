# `make help` lists the targets and the variables.

PYTHON ?= python3
NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
BUILD ?= build

WARNINGS := -Wall -Wextra $(if $(WERROR),-Werror)
CPU_FLAGS := -std=c11 -O3 -ffp-contract=fast -fno-math-errno -fno-trapping-math -march=native -fopenmp -DHAVE_ZLIB $(WARNINGS) $(CFLAGS)
CPU_LIBS := -lm -lz

ARCH ?= 90
SM := $(if $(filter 90,$(ARCH)),90a,$(ARCH))
GENCODE := -gencode=arch=compute_$(SM),code=sm_$(SM)
HAVE_GPU := $(shell nvidia-smi -L 2>/dev/null | grep -m1 -c GPU | grep 1)
GPU_FLAGS := -std=c++17 -O3 -I. $(GENCODE) -DHAVE_ZLIB $(addprefix -Xcompiler=,$(WARNINGS)) \
    $(if $(WERROR),-Werror=all-warnings) $(NVCCFLAGS)
GPU_LIBS := -lz -ldl -Xlinker=-rpath=$(dir $(realpath $(NVCC)))../lib64
TRAINER := $(if $(and $(NVCC),$(HAVE_GPU)),train_mlp,train_mlp_cpu)
HEADERS := $(wildcard mlpc/*)

.DEFAULT_GOAL := all
.PHONY: all data
all: $(TRAINER)

# dev/dev.mk sets LADDERS: the objects that add its kernel versions to the trainer.
-include dev/dev.mk
include $(wildcard tools/*.mk)

train_mlp_cpu: train_mlp_cpu.c $(filter %.h,$(HEADERS))
	$(CC) $(CPU_FLAGS) $< -o $@ $(CPU_LIBS)

$(BUILD)/train_mlp.o: train_mlp.cu train_mlp_cpu.c $(HEADERS)
	@mkdir -p $(@D)
	$(NVCC) $(GPU_FLAGS) -c $< -o $@

train_mlp: $(BUILD)/train_mlp.o $(LADDERS)
	$(NVCC) $(GPU_FLAGS) $^ -o $@ $(GPU_LIBS)

data:
	$(PYTHON) prepro_mnist.py
