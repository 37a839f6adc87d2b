// Memory runs at full speed only with bandwidth x latency bytes in flight, and 4 bytes a thread are too few. A
// float4 makes it 16. After this, only moving fewer bytes helps: `bias` in train_mlp.cu adds the bias in the same pass.
#include "activate.cuh"

__global__ void float4_kernel(Relu p) {
    size_t count = (size_t)p.rows * p.cols, i = 4 * ((size_t)blockIdx.x * THREADS + threadIdx.x);
    if (i + 4 > count) { // the last one to three elements
        for (; i < count; i++) p.out[i] = activate(p, p.in[i], i);
        return;
    }
    float4 x = *(const float4 *)(p.in + i);
    if (p.activations) {
        float4 a = *(const float4 *)(p.activations + i);
        x = make_float4(backward(x.x, a.x), backward(x.y, a.y), backward(x.z, a.z), backward(x.w, a.w));
    } else {
        x = make_float4(forward(x.x), forward(x.y), forward(x.z), forward(x.w));
    }
    *(float4 *)(p.out + i) = x;
}

static void relu_float4(Relu p) { float4_kernel<<<ceil_div(p.rows * p.cols, 4 * THREADS), THREADS, 0, p.stream>>>(p); }

VERSION("float4", relu_float4, 0, "16-byte loads and stores, and a scalar tail");
