// Each step still crossed three kernel boundaries, and read and wrote all the weights in memory. But they are 800 KB,
// and fit in the registers of 16 multiprocessors. So one kernel keeps them there for a whole chunk of steps, and its
// blocks exchange only the logits.
//
// This is `./train_mlp`: see fast/resident/.
#include "rung.cuh"

RUNG(resident, train_on_gpu, ONE_KERNEL, "one kernel for many steps, with the weights in registers");
