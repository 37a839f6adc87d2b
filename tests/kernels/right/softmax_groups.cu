// Right: cooperative groups' tiles and reduce.
#include "mlpc/ops.cuh"
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;

__global__ void softmax_kernel(float *out, const float *__restrict__ in, int C) {
    const float *x = in + (size_t)blockIdx.x * C;
    int tid = threadIdx.x;
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    float m = -INFINITY, s = 0;
    for (int j = tid; j < C; j += blockDim.x) m = fmaxf(m, __ldg(&x[j]));
    m = cg::reduce(warp, m, cg::greater<float>());
    for (int j = tid; j < C; j += blockDim.x) s += expf(x[j] - m);
    s = cg::reduce(warp, s, cg::plus<float>());
    for (int j = tid; j < C; j += blockDim.x) out[(size_t)blockIdx.x * C + j] = expf(x[j] - m) / s;
}
static void f(Softmax p) { softmax_kernel<<<p.rows, 32, 0, p.stream>>>(p.probs, p.logits, p.cols); }
VERSION("mine", f, 0, "x");
