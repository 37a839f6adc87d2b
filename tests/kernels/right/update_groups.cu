// Right: a cooperative groups block.
#include "mlpc/ops.cuh"
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
__global__ void k(Update p) {
    auto b = cg::this_thread_block();
    int i = b.group_index().x * 256 + b.thread_rank();
    b.sync();
    if (i < p.count) p.params[i] -= *p.rate * p.direction[i];
}
static void f(Update p) { k<<<(p.count + 255) / 256, 256, 0, p.stream>>>(p); }
VERSION("mine", f, 0, "x");
