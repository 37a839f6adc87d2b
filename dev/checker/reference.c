// Exports the reference's ops, which are static, to the checker.
#define TESTING
#define FAST 1
#include "train_mlp_cpu.c"

#include "reference.h"

static void relu_forward(float *out, const float *in, int count) { activation_forward(out, in, ACT_RELU, count); }
static void relu_backward(float *out, const float *in, const float *activations, int count) {
    activation_backward(out, in, activations, ACT_RELU, count);
}

const struct Reference checker_reference = {
    blocked_forward,
    blocked_input_gradient,
    blocked_weight_gradient,
    add_bias,
    relu_forward,
    relu_backward,
    softmax,
    crossentropy,
    reduce,
    update,
    blur,
    resample,
};
