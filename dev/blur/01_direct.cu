// A 2D convolution, a thread an output (window.cuh). At radius 16 a window has 33 x 33 positions, and each that is
// inside the plane costs two loads, a pixel and a tap, for one multiply-add.
#include "window.cuh"

__global__ void direct_kernel(Blur p) { blur_my_pixel(p, p.taps); }

static void blur_direct(Blur p) {
    direct_kernel<<<ceil_div(p.planes * p.height * p.width, THREADS), THREADS, 0, p.stream>>>(p);
}

VERSION("direct", blur_direct, 0, "a 2D convolution, a thread an output");
