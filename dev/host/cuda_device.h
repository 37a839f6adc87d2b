// The calls that a whole program makes: devices, streams and events. Work is done as it is enqueued, so nothing waits.
#ifndef HOST_CUDA_DEVICE_H
#define HOST_CUDA_DEVICE_H

#include <time.h>

#define CUDART_VERSION 0
enum {
    cudaStreamNonBlocking,
    cudaEventDefault,
    cudaEventDisableTiming,
    cudaStreamCaptureModeThreadLocal,
    cudaGraphInstantiateFlagUseNodePriority
};
typedef double *cudaEvent_t;
typedef void *cudaGraph_t, *cudaGraphExec_t;
struct cudaDeviceProp {
    char name[256] = "the host";
    int multiProcessorCount = cudaDevAttrMultiProcessorCount;
    size_t sharedMemPerBlockOptin = cudaDevAttrMaxSharedMemoryPerBlockOptin;
};
struct cudaFuncAttributes {
    int ptxVersion = 75, maxThreadsPerBlock = 1024;
};

#define HOST_SUCCEEDS(name)                                                                                            \
    template <class... Arguments>                                                                                      \
    cudaError_t name(Arguments...) {                                                                                   \
        return cudaSuccess;                                                                                            \
    }
HOST_SUCCEEDS(cudaSetDevice)
HOST_SUCCEEDS(cudaDriverGetVersion)
HOST_SUCCEEDS(cudaGetDeviceProperties)
HOST_SUCCEEDS(cudaFuncGetAttributes)
HOST_SUCCEEDS(cudaStreamWaitEvent)
HOST_SUCCEEDS(cudaStreamDestroy)
HOST_SUCCEEDS(cudaEventSynchronize)

#define HOST_LACKS(name)                                                                                               \
    template <class... Arguments>                                                                                      \
    cudaError_t name(Arguments...) {                                                                                   \
        fputs("error: " #name " needs a GPU\n", stderr);                                                               \
        exit(1);                                                                                                       \
    }
HOST_LACKS(cudaStreamBeginCapture)
HOST_LACKS(cudaStreamEndCapture)
HOST_LACKS(cudaGraphInstantiateWithFlags)
HOST_LACKS(cudaGraphUpload)
HOST_LACKS(cudaGraphLaunch)
HOST_LACKS(cudaGraphDestroy)
HOST_LACKS(cudaGraphExecDestroy)

inline const char *cudaGetErrorName(cudaError_t) { return "cudaSuccess"; }
inline cudaError_t cudaGetDeviceCount(int *count) { return *count = 1, cudaSuccess; }
inline cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, int, int) {
    return *stream = (cudaStream_t)stream, cudaSuccess;
}
inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, int) { return *event = new double, cudaSuccess; }
inline cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) {
    return *event = 1e3 * clock() / CLOCKS_PER_SEC, cudaSuccess;
}
inline cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t stop) {
    return *ms = (float)(*stop - *start), cudaSuccess;
}

#endif
