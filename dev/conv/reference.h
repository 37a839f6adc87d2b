// Convolution on the CPU, for the checker and for train_cnn --check.
#ifndef DEV_CONV_REFERENCE_H
#define DEV_CONV_REFERENCE_H

#include "op.cuh"

// Calls term(y, x, w) with the three indices of every product in the layer of this shape. The forward pass is then
// y[.] += x[.] * w[.], and each gradient is the same products, added to one of the other two arrays.
template <class Term>
void for_each_product(const Conv &shape, Term term) {
    int H = shape.H, W = shape.W, C = shape.C, K = shape.K, R = shape.R;
    for (int pixel = 0; pixel < shape.B * H * W; pixel++)
        for (int r = 0; r < R; r++)
            for (int s = 0; s < R; s++) {
                int i = pixel / W % H + r - R / 2, j = pixel % W + s - R / 2, from = (pixel / W / H * H + i) * W + j;
                if (i < 0 || i >= H || j < 0 || j >= W) continue;
                for (int k = 0; k < K; k++)
                    for (int c = 0; c < C; c++) term(pixel * K + k, from * C + c, ((k * R + r) * R + s) * C + c);
            }
}

#endif
