// The second pass was a second launch, because blocks cannot wait for each other. In a cooperative launch they can: the
// grid is no larger than the GPU holds at once, and grid.sync() is a barrier for all of it. Cooperative groups also
// name the warp and reduce over it. The barrier costs about what the launch did, so expect no gain.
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
    block.sync(); // this call's are written
    return cg::reduce(warp, warp.thread_rank() < WARPS ? warp_sums[warp.thread_rank()] : 0.0f, cg::plus<float>());
}

// A column's chunks go in turn to `parts` partial sums.
__global__ void cooperative_kernel(Reduce p, int parts) {
    float *partial = parts > 1 ? (float *)p.workspace : p.sums; // (parts,cols)
    for (int i = blockIdx.x; i < parts * p.cols; i += gridDim.x) {
        float sum = 0;
        for (int chunk = i / p.cols; chunk < ceil_div(p.rows, LONG_CHUNK); chunk += parts)
            sum += sum_my_rows(p, chunk, i % p.cols);
        sum = block_sum(sum);
        if (threadIdx.x == 0) partial[i] = sum;
    }
    if (parts == 1) return;
    cg::this_grid().sync(); // every partial sum is written
    for (int col = blockIdx.x; col < p.cols; col += gridDim.x) {
        float sum = 0;
        for (int part = threadIdx.x; part < parts; part += THREADS) sum += partial[part * p.cols + col];
        sum = block_sum(sum);
        if (threadIdx.x == 0) p.sums[col] = sum;
    }
}

static void reduce_cooperative(Reduce p) {
    int device, sms, blocks_per_sm;
    CUDA_CHECK(cudaGetDevice(&device));
    CUDA_CHECK(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, device));
    CUDA_CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_per_sm, cooperative_kernel, THREADS, 0));
    int max_blocks = sms * blocks_per_sm,
        parts = min_int(ceil_div(p.rows, LONG_CHUNK), max_int(1, max_blocks / p.cols));
    void *arguments[] = {&p, &parts};
    CUDA_CHECK(cudaLaunchCooperativeKernel((void *)cooperative_kernel, min_int(max_blocks, parts * p.cols), THREADS,
                                           arguments, 0, p.stream));
}

VERSION("cooperative", reduce_cooperative, 0, "cooperative groups: one launch, with a barrier for the grid");
