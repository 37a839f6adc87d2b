// The second pass was a second launch, because blocks cannot wait for each other. In a cooperative launch they can: the
// grid is no larger than the GPU holds at once, and grid.sync() is a barrier for all of it. Cooperative groups also
// name the warp and reduce over it. The barrier costs about what the launch did, so expect no gain.
// Needs a GPU: blocks wait for each other.
#include "many_rows.cuh"
#include "mlpc/gpu.cuh"

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

namespace cg = cooperative_groups;
constexpr int WARPS = THREADS / 32;

// Thread 0 gets the sum over the block.
__device__ inline float block_sum(float value) {
    __shared__ float warp_sums[WARPS];
    cg::thread_block block = cg::this_thread_block();
    auto warp = cg::tiled_partition<32>(block);
    value = cg::reduce(warp, value, cg::plus<float>());
    block.sync(); // the call before has read its sums
    if (warp.thread_rank() == 0) warp_sums[warp.meta_group_rank()] = value;
    block.sync(); // this call's are in
    return cg::reduce(warp, warp.thread_rank() < WARPS ? warp_sums[warp.thread_rank()] : 0.0f, cg::plus<float>());
}

// Each column is summed in `shares` parts, and share s has every shares-th chunk.
__global__ void cooperative_kernel(Reduce p, int shares) {
    float *partial = shares > 1 ? (float *)p.workspace : p.sums; // (shares,cols)
    for (int i = blockIdx.x; i < shares * p.cols; i += gridDim.x) {
        float sum = 0;
        for (int chunk = i / p.cols; chunk < ceil_div(p.rows, LONG_CHUNK); chunk += shares)
            sum += sum_my_rows(p, chunk, i % p.cols);
        sum = block_sum(sum);
        if (threadIdx.x == 0) partial[i] = sum;
    }
    if (shares == 1) return;
    cg::this_grid().sync(); // every share is in
    for (int col = blockIdx.x; col < p.cols; col += gridDim.x) {
        float sum = 0;
        for (int share = threadIdx.x; share < shares; share += THREADS) sum += partial[share * p.cols + col];
        sum = block_sum(sum);
        if (threadIdx.x == 0) p.sums[col] = sum;
    }
}

static void reduce_cooperative(Reduce p) {
    int device, sms, blocks_per_sm;
    CUDA_CHECK(cudaGetDevice(&device));
    CUDA_CHECK(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, device));
    CUDA_CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_per_sm, cooperative_kernel, THREADS, 0));
    int most = sms * blocks_per_sm, shares = min_int(ceil_div(p.rows, LONG_CHUNK), max_int(1, most / p.cols));
    void *arguments[] = {&p, &shares};
    CUDA_CHECK(cudaLaunchCooperativeKernel((void *)cooperative_kernel, min_int(most, shares * p.cols), THREADS,
                                           arguments, 0, p.stream));
}

VERSION("cooperative", reduce_cooperative, 0, "cooperative groups: one launch, with a barrier for the grid");
