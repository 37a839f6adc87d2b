// SAXPY. `plain` in train_mlp.cu has a thread a parameter, with 8 bytes of loads in flight at a time: too few to
// keep memory busy. Here a thread takes four parameters, in 16-byte loads.
#include "mlpc/ops.cuh"

constexpr int THREADS = 256;

__global__ void float4_kernel(Update p) {
    size_t count = p.count, i = 4 * ((size_t)blockIdx.x * THREADS + threadIdx.x);
    float rate = *p.rate;
    if (i + 4 <= count) {
        float4 w = *(float4 *)(p.params + i), d = *(const float4 *)(p.direction + i);
        *(float4 *)(p.params + i) = make_float4(w.x - rate * d.x, w.y - rate * d.y, w.z - rate * d.z, w.w - rate * d.w);
    } else { // the last one to three
        for (; i < count; i++) p.params[i] -= rate * p.direction[i];
    }
}

static void update_float4(Update p) { float4_kernel<<<ceil_div(p.count, 4 * THREADS), THREADS, 0, p.stream>>>(p); }

VERSION("float4", update_float4, 0, "16-byte loads and stores, and a scalar tail");
