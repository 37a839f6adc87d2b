// cp.async (sm_80 and newer): a copy from global to shared memory that uses no register and that nobody waits for until
// they choose to. For older GPUs these compile to nothing, and the versions that call them are marked NEEDS_SM80.
#ifndef DEV_MATMUL_CP_ASYNC_CUH
#define DEV_MATMUL_CP_ASYNC_CUH

#include "mlpc/gpu.cuh"
#include "quads.cuh"

// Starts a copy of BYTES, 4 or 16. Only the first `present` are read, and the rest become 0.
template <int BYTES>
__device__ void start_copy([[maybe_unused]] void *to, [[maybe_unused]] const void *from,
                           [[maybe_unused]] int present = BYTES) {
#if __CUDA_ARCH__ >= 800
    unsigned address = __cvta_generic_to_shared(to);
    if (BYTES == 16) // .cg goes around the L1 cache, which only 16-byte copies may
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from), "r"(present));
    else asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(address), "l"(from), "r"(present));
#endif
}

// Makes one group of the copies that this thread has started since the last group.
__device__ inline void commit_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all of this thread's groups but the newest PENDING.
template <int PENDING>
__device__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

// Starts to fill a tile a float at a time, checking each: slow, but right at any edge and any alignment.
template <int THREADS, int ROWS, int BK>
__device__ void start_checked_slab(FloatSlab<ROWS, BK> &tile, Factor<float> operand, int row0, int k0) {
#pragma unroll 1
    for (int i = threadIdx.x; i < ROWS * BK; i += THREADS) {
        Spot s = operand.piece(ROWS, BK, 1, i);
        int row = row0 + s.row, k = k0 + s.k;
        start_copy<4>(&tile.values[s.k][s.row], operand.at(row, k), operand.has(row, k) ? 4 : 0);
    }
}

#endif
