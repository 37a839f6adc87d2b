// A thread's share of a long chunk, summed in a register.
#ifndef DEV_REDUCE_MANY_ROWS_CUH
#define DEV_REDUCE_MANY_ROWS_CUH

#include "passes.cuh"

constexpr int QUADS = 8, LONG_CHUNK = 4 * QUADS * THREADS; // 8 float4 a thread, all in flight at once

__device__ inline float sum_my_rows(const Reduce &p, int chunk, int col) {
    int first = chunk * LONG_CHUNK, rows = min(LONG_CHUNK, p.rows - first);
    const float *in = p.in + (size_t)first * p.cols + col;
    float sum = 0;
    if (p.cols == 1 && rows == LONG_CHUNK) { // only a single column has its rows side by side
#pragma unroll
        for (int i = 0; i < QUADS; i++) {
            float4 four = ((const float4 *)in)[i * THREADS + threadIdx.x];
            sum += (four.x + four.y) + (four.z + four.w);
        }
    } else {
#pragma unroll 8
        for (int row = threadIdx.x; row < rows; row += THREADS) sum += in[(size_t)row * p.cols];
    }
    return sum;
}

#endif
