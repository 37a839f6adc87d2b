// cuBLAS, loaded on first use. Linking it would add a tenth of a second to every start, and most runs never call it.
#ifndef MLPC_CUBLAS_CUH
#define MLPC_CUBLAS_CUH

#include "../ops.cuh"

#include <cublasLt.h>
#include <dlfcn.h>
#include <initializer_list>

// Finds a function in libcublas or libcublasLt, of the major version that this program was compiled against.
inline void *cublas_function(const char *library, const char *name) {
    char file[64];
    snprintf(file, sizeof file, "lib%s.so.%d", library, CUBLAS_VER_MAJOR);
    void *handle = dlopen(file, RTLD_LAZY);
    void *function = handle ? dlsym(handle, name) : NULL;
    if (!function) fail("cannot load cuBLAS (%s); add the CUDA Toolkit's lib64 to LD_LIBRARY_PATH", dlerror());
    return function;
}

// CUBLASLT(cublasLtCreate, &handle) calls that function and checks its status.
#define CUBLASLT(name, ...)                                                                                            \
    do {                                                                                                               \
        static auto function = (decltype(&(name)))cublas_function("cublasLt", #name);                                  \
        cublas_check(function(__VA_ARGS__), #name);                                                                    \
    } while (0)

inline void cublas_check(cublasStatus_t status, const char *name) {
    if (status != CUBLAS_STATUS_SUCCESS)
        fail("%s returned status %d; --kernel matmul=fused trains without cuBLAS", name, (int)status);
}

// Creating the handle allocates, so the first call must come before any graph capture.
inline cublasLtHandle_t cublaslt_handle() {
    static thread_local cublasLtHandle_t handle;
    if (!handle) CUBLASLT(cublasLtCreate, &handle);
    return handle;
}

inline cudaDataType cublas_type(Precision precision) {
    return precision == FP16 ? CUDA_R_16F : precision == BF16 ? CUDA_R_16BF : CUDA_R_32F;
}

inline cublasComputeType_t cublas_compute_type(Precision precision) {
    return precision == TF32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

// cuBLAS is column-major, and a row-major matrix read that way is its transpose. So ask for c^T = b^T a^T.
inline void cublaslt_multiply(Matmul p) {
    bool a_by_k = p.layout == WEIGHT_GRADIENT, b_by_k = p.layout != FORWARD;
    cublasOperation_t first = b_by_k ? CUBLAS_OP_N : CUBLAS_OP_T, second = a_by_k ? CUBLAS_OP_T : CUBLAS_OP_N;
    cublasLtMatmulDesc_t product;
    cublasLtMatrixLayout_t a, b, c;
    float one = 1, zero = 0;
    CUBLASLT(cublasLtMatmulDescCreate, &product, cublas_compute_type(p.precision), CUDA_R_32F);
    CUBLASLT(cublasLtMatmulDescSetAttribute, product, CUBLASLT_MATMUL_DESC_TRANSA, &first, sizeof first);
    CUBLASLT(cublasLtMatmulDescSetAttribute, product, CUBLASLT_MATMUL_DESC_TRANSB, &second, sizeof second);
    CUBLASLT(cublasLtMatrixLayoutCreate, &a, cublas_type(p.precision), a_by_k ? p.M : p.K, a_by_k ? p.K : p.M, p.lda);
    CUBLASLT(cublasLtMatrixLayoutCreate, &b, cublas_type(p.precision), b_by_k ? p.N : p.K, b_by_k ? p.K : p.N, p.ldb);
    CUBLASLT(cublasLtMatrixLayoutCreate, &c, CUDA_R_32F, p.N, p.M, p.ldc);
    CUBLASLT(cublasLtMatmul, cublaslt_handle(), product, &one, p.b, b, p.a, a, &zero, p.c, c, p.c, c, NULL, p.workspace,
             WORKSPACE_BYTES, p.stream);
    for (cublasLtMatrixLayout_t layout : {a, b, c}) CUBLASLT(cublasLtMatrixLayoutDestroy, layout);
    CUBLASLT(cublasLtMatmulDescDestroy, product);
}

#endif
