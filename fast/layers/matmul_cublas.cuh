// matmul=cublaslt: NVIDIA's library, for large products.
#ifndef FAST_LAYERS_MATMUL_CUBLAS_CUH
#define FAST_LAYERS_MATMUL_CUBLAS_CUH

#include "../../mlpc/cublas.cuh"
#include "epilogue.cuh"

// Of our epilogues, cuBLAS has only BIAS_RELU.
static void matmul_cublaslt(Matmul p) {
    Epilogue e = epilogue_of(p);
    cublaslt_multiply(p, e.out.at, e.out.ld, e.out.precision, e.kind == Epilogue::BIAS_RELU ? e.bias_copy.at : NULL);
}
VERSION("cublaslt", matmul_cublaslt, IS_DEFAULT | TAKES_ALL, "NVIDIA's cuBLASLt, which takes large products");

#endif
