// However cheap the tree, there was one for every 2 KB, and a thread had only 8 bytes of loads in flight. Now a
// thread first sums 32 rows in a register, with 16-byte loads (many_rows.cuh), and the tree hardly matters.
#include "many_rows.cuh"

__global__ void many_rows_kernel(Reduce p) {
    __shared__ float warp_sums[THREADS / 32];
    int t = threadIdx.x;
    float sum = warp_sum(sum_my_rows(p, my_chunk(p), blockIdx.x % p.cols));
    if (t % 32 == 0) warp_sums[t / 32] = sum;
    __syncthreads(); // every warp's sum is written before thread 0 reads it
    if (t > 0) return;
    for (int warp = 1; warp < THREADS / 32; warp++) sum += warp_sums[warp];
    p.sums[blockIdx.x] = sum;
}

static void reduce_many_rows(Reduce p) { run_passes(p, many_rows_kernel, LONG_CHUNK); }

VERSION("many_rows", reduce_many_rows, 0, "a thread sums 32 rows before the tree");
