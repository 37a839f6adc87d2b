// Lesson 2: one training step of the smallest network, with the trainer's own functions.
#define TESTING // leaves out the trainer's main
#include "train_mlp_cpu.c"

enum { K = 2, N = 3 };
static const float x[K] = {1, 2}; // an image of two pixels,
static const int label = 0;       // and its class, of three

static float loss_of(const float *w, float *dz) {
    float z[N], probs[N], loss;
    matmul_forward(z, x, w, 1, K, N);
    softmax(probs, z, 1, N);
    crossentropy(&loss, dz, z, probs, &label, 0, 1, N);
    return loss;
}

int main(void) {
    float w[N * K] = {0}, dw[N * K], dz[N], unused[N];
    printf("loss %.3f\n", loss_of(w, dz));
    printf("dz   %.3f %.3f %.3f\n", dz[0], dz[1], dz[2]);
    matmul_weight_gradient(dw, dz, x, 1, K, N);

    for (int i = 0; i < N * K; i++) {
        w[i] = 0.01f;
        float above = loss_of(w, unused);
        w[i] = -0.01f;
        float below = loss_of(w, unused);
        w[i] = 0;
        printf("dw[%d][%d]  by the chain rule %6.3f, by nudging %6.3f\n", i / K, i % K, dw[i], (above - below) / 0.02f);
    }

    update(w, dw, 0.1f, N * K);
    printf("loss %.3f after one step\n", loss_of(w, dz));
    return 0;
}
