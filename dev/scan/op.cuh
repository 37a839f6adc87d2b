// The inclusive scan, or prefix sum. What mlpc/ops.cuh says of every op holds here too.
#ifndef DEV_SCAN_OP_CUH
#define DEV_SCAN_OP_CUH

#include "mlpc/ops.cuh"

// out[i] = in[0] + ... + in[i], for each i below count.
struct Scan {
    static constexpr const char *OP = "scan";
    float *out;
    const float *in;
    int count;
    void *workspace;
    cudaStream_t stream;
};

#endif
