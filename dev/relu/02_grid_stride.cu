// A block lived for one load and one store. Now there are only as many blocks as the GPU holds at once, and each thread
// strides through the array. That saves starting blocks, but a thread still waits for one 4-byte load at a time.
#include "activate.cuh"
#include "mlpc/gpu.cuh"

__global__ void grid_stride_kernel(Relu p) {
    size_t count = (size_t)p.rows * p.cols, stride = (size_t)gridDim.x * THREADS;
    for (size_t i = blockIdx.x * THREADS + threadIdx.x; i < count; i += stride) p.out[i] = activate(p, p.in[i], i);
}

static void relu_grid_stride(Relu p) {
    int device, sms;
    CUDA_CHECK(cudaGetDevice(&device));
    CUDA_CHECK(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, device));
    int blocks = min_int(ceil_div(p.rows * p.cols, THREADS), sms * 2048 / THREADS); // an SM holds at most 2,048 threads
    grid_stride_kernel<<<blocks, THREADS, 0, p.stream>>>(p);
}

VERSION("grid_stride", relu_grid_stride, 0, "a fixed grid that loops over the array");
