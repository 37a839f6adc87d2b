// The GPU's fast engines, fastest first. train_mlp.cu includes this after its plain engine, so everything under fast/
// can use the trainer's types and formulas. docs/engines.md explains how they work.
#ifndef FAST_ENGINES_CUH
#define FAST_ENGINES_CUH

#ifdef TESTING // the checker wants only the kernel versions
#include "layers/loss.cuh"
#include "layers/matmul_cublas.cuh"
#include "layers/matmul_large.cuh"
#include "layers/matmul_small.cuh"
#define FAST_ENGINES NULL
#else
#include "layers/engine.cuh"
#include "resident/engine.cuh"
#ifdef HAVE_NCCL // it runs only when --engine names it
#include "nccl/engine.cuh"
#define FAST_ENGINES &RESIDENT_ENGINE, &LAYERS_ENGINE, &NCCL_ENGINE
#else
#define FAST_ENGINES &RESIDENT_ENGINE, &LAYERS_ENGINE
#endif
#endif

#endif
