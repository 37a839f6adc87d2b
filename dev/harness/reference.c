// Exports the reference's ops, which are static, to the checker.
#define TESTING
#include "train_mlp_cpu.c"

#include "reference.h"

const struct Reference reference = {
    matmul_forward,
    matmul_input_gradient,
    matmul_weight_gradient,
    add_bias,
    relu_forward,
    relu_backward,
    softmax,
    crossentropy,
    reduce,
    update,
    blur,
    warp,
};
