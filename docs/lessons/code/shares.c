// Lesson 13: a batch's gradient, found whole and found in two shares.
#define TESTING // leaves out the trainer's main
#include "train_mlp_cpu.c"

enum { B = 32, K = 784, N = 256 };
static float x[B * K], dz[B * N], whole[N * K], first[N * K], second[N * K];

int main(void) {
    for (int i = 0; i < B * K; i++) x[i] = random_uniform(1, i);
    for (int i = 0; i < B * N; i++) dz[i] = random_uniform(2, i);

    matmul_weight_gradient(whole, dz, x, B, K, N);
    matmul_weight_gradient(first, dz, x, B / 2, K, N);                          // images 0 to 15
    matmul_weight_gradient(second, dz + B / 2 * N, x + B / 2 * K, B / 2, K, N); // images 16 to 31

    int close = 0, same = 0;
    for (int i = 0; i < N * K; i++) {
        close += fabsf(first[i] + second[i] - whole[i]) < 1e-5f;
        same += first[i] + second[i] == whole[i];
    }
    printf("within 0.00001: %d %%; the very same float: about %d %%\n", 100 * close / (N * K),
           10 * (int)lround(10.0 * same / (N * K)));
    return 0;
}
