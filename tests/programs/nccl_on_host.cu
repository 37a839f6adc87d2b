// The trainer with the nccl engine, for the CPU's emulation of CUDA, which cannot run the rest of fast/.
#include "mlpc/command.cuh"

extern const Engine NCCL_ENGINE;
#define FAST
#define FAST_ENGINES_CUH // as if it had been included
#define FAST_ENGINES &NCCL_ENGINE
#include "train_mlp.cu"

// Every step is op by op.
#define FAST_NCCL_FUSED_CUH
static bool start_fused(Trainer *t, int) { return start_plain(t), false; }
static void fused_step(Trainer *, bool) {}
#include "fast/nccl/engine.cuh"
