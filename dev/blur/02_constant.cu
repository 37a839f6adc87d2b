// Half of the loads were taps, which every lane wants at once. Constant memory is made for that: it has a cache of its
// own, which broadcasts one word to the warp, and leaves the L1 to the pixels. The price is a copy before each launch.
#include "mlpc/gpu.cuh"
#include "window.cuh"

__constant__ float constant_taps[2 * MAX_BLUR_RADIUS + 1];

__global__ void constant_kernel(Blur p) { blur_my_pixel(p, constant_taps); }

static void blur_constant(Blur p) {
    size_t bytes = (2 * p.radius + 1) * sizeof(float);
    CUDA_CHECK(cudaMemcpyToSymbolAsync(constant_taps, p.taps, bytes, 0, cudaMemcpyDeviceToDevice, p.stream));
    constant_kernel<<<ceil_div(p.planes * p.height * p.width, THREADS), THREADS, 0, p.stream>>>(p);
}

VERSION("constant", blur_constant, 0, "the taps in constant memory");
