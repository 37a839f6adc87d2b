// Kernels whose counts are known: tests/test_explain.py has what Nsight Compute reports for each.
#include <initializer_list>

const int N = 64;

__global__ void down_rows(float *c, const float *a, const float *b, int n) {
    int row = blockIdx.x * 32 + threadIdx.x, col = blockIdx.y * 8 + threadIdx.y;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + col];
    c[row * n + col] = sum;
}
template <int PAD>
__global__ void transpose(float *c, const float *a, const float *, int n) {
    __shared__ float tile[32][32 + PAD];
    for (int y = threadIdx.y; y < 32; y += 8) tile[y][threadIdx.x] = a[y * n + blockIdx.x * 32 + threadIdx.x];
    __syncthreads();
    for (int y = threadIdx.y; y < 32; y += 8) c[(blockIdx.x * 32 + y) * n + threadIdx.x] = tile[threadIdx.x][y];
}
__global__ void strided_sum(float *c, const float *a, const float *, int n) {
    __shared__ float part[256];
    int t = threadIdx.y * 32 + threadIdx.x;
    part[t] = a[blockIdx.x * 256 + t];
    for (int s = 1; s < 4 * n; s *= 2) {
        __syncthreads();
        if (2 * s * t < 256) part[2 * s * t] += part[2 * s * t + s];
    }
    if (t == 0) c[blockIdx.x] = part[0];
}
// In each round a different quarter of the lanes loads.
__global__ void take_turns(float *c, const float *a, const float *, int n) {
    float sum = 0;
    for (int k = 0; k < n; k++)
        if ((threadIdx.x + k) % 4 == 0) sum += a[k * n + threadIdx.x];
    c[threadIdx.y * 32 + threadIdx.x] += sum;
}
template <class Vector>
__global__ void vectors(float *c, const float *a, const float *, int n) {
    __shared__ Vector staged[256];
    int t = threadIdx.y * 32 + threadIdx.x;
    staged[t] = ((const Vector *)a)[t];
    __syncthreads();
    Vector x = staged[t * 2 % 256], y = staged[t / 2], z = staged[n];
    ((Vector *)c)[t] = x, ((Vector *)c)[256 + t] = y, ((Vector *)c)[512 + t] = z;
}

int main() {
    float *m;
    cudaMalloc(&m, 3 * N * N * sizeof(float));
    cudaMemset(m, 0, 3 * N * N * sizeof(float));
    for (auto kernel :
         {down_rows, transpose<0>, transpose<1>, strided_sum, take_turns, vectors<float2>, vectors<float4>})
        kernel<<<1, dim3(32, 8)>>>(m, m + N * N, m + 2 * N * N, N);
    return cudaDeviceSynchronize();
}
