// cuBLAS, loaded on first use. Linking it would add a tenth of a second to every start, and most runs never call it.
#ifndef MLPC_CUBLAS_CUH
#define MLPC_CUBLAS_CUH

#include "ops.cuh"

#include <cublasLt.h>
#include <dlfcn.h>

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
    static cublasLtHandle_t handle;
    if (!handle) CUBLASLT(cublasLtCreate, &handle);
    return handle;
}

inline cudaDataType cublas_type(Precision precision) {
    return precision == FP16 ? CUDA_R_16F : precision == BF16 ? CUDA_R_16BF : CUDA_R_32F;
}

inline cublasComputeType_t cublas_compute_type(Precision precision) {
    return precision == TF32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

#endif
