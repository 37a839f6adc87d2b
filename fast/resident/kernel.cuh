// The resident kernel: many steps in one launch, with every weight and moment in some block's registers. Only
// activations and their gradients travel. docs/engines.md has a diagram.
#ifndef FAST_RESIDENT_KERNEL_CUH
#define FAST_RESIDENT_KERNEL_CUH

#include "head.cuh"
#include "tile.cuh"

// Blocks wait for each other, so all must be running: it needs a cooperative launch.
__global__ static void __launch_bounds__(RESIDENT_THREADS, 1) resident_kernel(const __grid_constant__ Resident p) {
    for (int i = threadIdx.x; i < p.plan.shared_bytes / 16; i += RESIDENT_THREADS) ((uint4 *)dynamic_shared)[i] = {};
    __syncthreads();                                        // padding is 0 from here on, and adds nothing to any sum
    int warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0); // tells the compiler that a warp does not split over this
    int index = blockIdx.x, l = 0;
    for (; l < p.shape.layers && index >= tile_count(p.plan.tilings[l]); l++) index -= tile_count(p.plan.tilings[l]);
    if (l == 0) run_tile<FIRST_LAYER>(p, 0, index, warp);
    else if (l + 1 < p.shape.layers) run_tile<MIDDLE_LAYER>(p, l, index, warp);
    else if (l < p.shape.layers) run_tile<LAST_LAYER>(p, l, index, warp);
    else if (class_pieces(&p.shape) == 2) run_head<1>(p, index, warp);
    else run_head<MAX_RESIDENT_CLASSES / 16>(p, index, warp);
}

#endif
