// Lesson 5: a block writes two tiles of shared memory by rows, and reads them in four patterns.
#include "mlpc/gpu.cuh"

__global__ void banks(float *out) {
    __shared__ float tile[32][32], padded[32][33];
    int lane = threadIdx.x, warp = threadIdx.y;
    tile[warp][lane] = padded[warp][lane] = lane;
    __syncthreads(); // both tiles are whole
    float a = tile[warp][lane];
    float b = tile[warp][0];
    float c = tile[lane][warp];
    float d = padded[lane][warp];
    out[32 * warp + lane] = a + b + c + d;
}

int main() {
    banks<<<1, dim3(32, 32)>>>(gpu_allocate<float>(32 * 32));
    CUDA_CHECK(cudaDeviceSynchronize());
    return 0;
}
