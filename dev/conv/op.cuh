// A convolutional layer's three products. What mlpc/ops.cuh says of every op holds here too.
#ifndef DEV_CONV_OP_CUH
#define DEV_CONV_OP_CUH

#include "mlpc/ops.cuh"

const int MAX_FILTER_SIZE = 7, MAX_CONV_WEIGHTS = 1 << 22;

// A linear layer that is applied at every pixel, to the R x R patch around it. There are B images of H x W pixels, with
// C channels in and K out. R is odd, and beyond its edges an image is 0, so the output has the input's size:
//
//   y[b][i][j][k] = the sum over r, s and c of  x[b][i + r - R/2][j + s - R/2][c] * w[k][r][s][c]
//
// Channels come last (NHWC), so a pixel's are neighbours in memory. With H = W = R = 1 it is a plain linear layer.
struct Conv {
    static constexpr const char *OP = "conv";
    float *out;              // y (B,H,W,K) going FORWARD, dx (B,H,W,C) for INPUT_GRADIENT, dw for WEIGHT_GRADIENT
    const float *x, *w, *dy; // (B,H,W,C), (K,R,R,C) and (B,H,W,K). The one whose place `out` takes is NULL
    Layout layout;
    int B, H, W, C, K, R;
    void *workspace;
    cudaStream_t stream;

    HOST_DEVICE int pixels() const { return B * H * W; }
    HOST_DEVICE int taps() const { return R * R; } // a tap is one position (r,s) of a filter
    HOST_DEVICE int weights() const { return K * taps() * C; }
    // As an unsigned number, a negative one is huge.
    HOST_DEVICE bool inside(int i, int j) const { return (unsigned)i < (unsigned)H && (unsigned)j < (unsigned)W; }

    // A pixel of x reached its neighbours in y, each through the tap on the opposite side. So the input gradient is a
    // convolution too: of dy, with the filters turned half round, and with C and K changing places. These hide that.
    HOST_DEVICE const float *source() const { return layout == INPUT_GRADIENT ? dy : x; }
    HOST_DEVICE int channels_in() const { return layout == INPUT_GRADIENT ? K : C; }
    HOST_DEVICE int channels_out() const { return layout == INPUT_GRADIENT ? C : K; }
    HOST_DEVICE int w_index(int to, int tap, int from) const {
        return layout == INPUT_GRADIENT ? (from * taps() + taps() - 1 - tap) * C + to : (to * taps() + tap) * C + from;
    }
};

#endif
