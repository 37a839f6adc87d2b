// Lesson 11: one warp trains one unit with 32 weights, by a launch for each step and then by a single launch.
#include "mlpc/gpu.cuh"

const int STEPS = 1000;

// One step on example x, which should give y. Each lane has one weight, and its own element of x.
__device__ float step(float weight, float x, float y) {
    float z = weight * x;
    for (int bit = 1; bit < 32; bit *= 2) z += __shfl_xor_sync(0xffffffff, z, bit);
    return weight - 0.03125f * (z - y) * x;
}

__global__ void one_step(float *w, const float *x, const float *y, int s) {
    int lane = threadIdx.x;
    w[lane] = step(w[lane], x[32 * s + lane], y[s]);
}

__global__ void resident(float *w, const float *x, const float *y) {
    int lane = threadIdx.x;
    float weight = w[lane];
    for (int s = 0; s < STEPS; s++) weight = step(weight, x[32 * s + lane], y[s]);
    w[lane] = weight;
}

int main() {
    static float x[32 * STEPS], y[STEPS]; // y is made with weights 0, 1, 2..., which the unit should find
    unsigned random = 1;
    for (int i = 0; i < 32 * STEPS; i++) {
        random = random * 1664525 + 1013904223;
        x[i] = random >> 31 ? 1 : -1;
        y[i / 32] += (float)(i % 32) * x[i];
    }
    float *gpu_x = gpu_clone(x, 32 * STEPS), *gpu_y = gpu_clone(y, STEPS), *gpu_w = gpu_allocate<float>(64), w[64];
    for (int s = 0; s < STEPS; s++) one_step<<<1, 32>>>(gpu_w, gpu_x, gpu_y, s);
    resident<<<1, 32>>>(gpu_w + 32, gpu_x, gpu_y);
    copy_and_wait(w, gpu_w, 64, 0);
    printf("weights 5 and 31, by launches: %.3f %.3f; resident: %.3f %.3f\n", w[5], w[31], w[32 + 5], w[32 + 31]);
    return 0;
}
