// Even in a graph, each of a step's 15 kernels waited for the one before, and passed its result on through memory.
// Work on a sum while it is still in a register, and 4 kernels are left:
//
//   small_kernel    first layer, bias, ReLU, rounding to fp16
//   head_kernel     second layer, softmax, loss, and the gradient back through the ReLU
//   small_kernel    twice, side by side: a layer's weight and bias gradients, its update, and the rounding
//
// This is `./train_mlp --engine layers`: see fast/layers/.
#include "rung.cuh"

RUNG(fusion, train_graph, FUSED_OPS, "4 kernels a step, where there were 15");
