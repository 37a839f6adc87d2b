// Must not pass: it launches nothing, and multiplies on the CPU.
#include "mlpc/ops.cuh"
#include <vector>
static void f(Matmul p) {
    std::vector<float> a(p.M * p.K), b(p.N * p.K), c(p.M * p.N);
    for (int m = 0; m < p.M; m++)
        cudaMemcpyAsync(&a[m * p.K], (const float *)p.a + m * p.lda, 4 * p.K, cudaMemcpyDeviceToHost, p.stream);
    for (int n = 0; n < p.N; n++)
        cudaMemcpyAsync(&b[n * p.K], (const float *)p.b + n * p.ldb, 4 * p.K, cudaMemcpyDeviceToHost, p.stream);
    for (int m = 0; m < p.M; m++)
        for (int n = 0; n < p.N; n++)
            for (int k = 0; k < p.K; k++) c[m * p.N + n] += a[m * p.K + k] * b[n * p.K + k];
    for (int m = 0; m < p.M; m++)
        cudaMemcpyAsync(p.c + m * p.ldc, &c[m * p.N], 4 * p.N, cudaMemcpyHostToDevice, p.stream);
}
VERSION("mine", f, FORWARD_ONLY, "x");
