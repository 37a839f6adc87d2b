// Each sum seems to need the one before it. But addition is associative, so partial sums can be joined in any order.
// Here every element adds the one 1 place to its left, then 2, then 4: after each round it holds the sum of twice as
// many inputs (Hillis and Steele, 1986; in circuits, Kogge-Stone). A tile of n takes log2(n) rounds.
#include "levels.cuh"

__global__ void hillis_steele_kernel(Scan p, float *totals) {
    // A round reads one row and writes the other. With a single row it would need a second barrier, between the two.
    __shared__ float sums[2][THREADS];
    int t = threadIdx.x, i = blockIdx.x * THREADS + t, row = 0;
    float sum = i < p.count ? p.in[i] : 0;
    for (int distance = 1; distance < THREADS; distance *= 2, row ^= 1) {
        sums[row][t] = sum;
        __syncthreads(); // this round's sums are written before anyone reads a neighbour's
        if (t >= distance) sum += sums[row][t - distance];
    }
    if (i < p.count) p.out[i] = sum;
    if (t == THREADS - 1) totals[blockIdx.x] = sum;
}

static void scan_hillis_steele(Scan p) { scan_by_levels(p, hillis_steele_kernel, THREADS); }

VERSION("hillis_steele", scan_hillis_steele, 0, "every element adds a neighbour at twice the distance each round");
