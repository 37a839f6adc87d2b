// The baseline: CUB's DeviceScan, which is decoupled look-back with its sizes and its polling tuned for each GPU.
#include "mlpc/gpu.cuh"
#include "op.cuh"

#include <cub/device/device_scan.cuh>

static void scan_cub(Scan p) {
    size_t bytes = WORKSPACE_BYTES;
    CUDA_CHECK(cub::DeviceScan::InclusiveSum(p.workspace, bytes, p.in, p.out, p.count, p.stream));
}

VERSION("cub", scan_cub, 0, "CUB's DeviceScan, the baseline");
