// Lesson 10: a launch is recorded once, and replayed three times.
#include "mlpc/gpu.cuh"

__global__ void show(float by_value, const float *by_pointer) {
    printf("by value %g, by pointer %g\n", by_value, *by_pointer);
}

int main() {
    float rate = 8, *gpu_rate = gpu_allocate<float>(1);
    cudaStream_t stream;
    CUDA_CHECK(cudaStreamCreate(&stream));

    cudaGraph_t recording;
    cudaGraphExec_t graph;
    CUDA_CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    show<<<1, 1, 0, stream>>>(rate, gpu_rate);
    CUDA_CHECK(cudaStreamEndCapture(stream, &recording));
    CUDA_CHECK(cudaGraphInstantiate(&graph, recording, 0));

    for (int step = 0; step < 3; step++) {
        rate /= 2;
        copy_and_wait(gpu_rate, &rate, 1, stream);
        CUDA_CHECK(cudaGraphLaunch(graph, stream));
    }
    CUDA_CHECK(cudaStreamSynchronize(stream));
    return 0;
}
