// The runtime's calls, for one device on which all work is done by the time a call returns. The folder above has the
// rest.
#ifndef HOST_CUDA_RUNTIME_API_H
#define HOST_CUDA_RUNTIME_API_H

#include "emulator.h"

// Were such a call inlined, a message could not tell its line from the one before.
#define HOST_CALL __attribute__((noinline))

// ---- Errors ----

// DO(name, number, text)
#define HOST_ERRORS(DO)                                                                                                \
    DO(cudaSuccess, 0, "no error")                                                                                     \
    DO(cudaErrorInvalidValue, 1, "invalid argument")                                                                   \
    DO(cudaErrorMemoryAllocation, 2, "out of memory")                                                                  \
    DO(cudaErrorInvalidConfiguration, 9, "invalid configuration argument")                                             \
    DO(cudaErrorInvalidPitchValue, 12, "invalid pitch argument")                                                       \
    DO(cudaErrorInvalidSymbol, 13, "invalid device symbol")                                                            \
    DO(cudaErrorInvalidMemcpyDirection, 21, "invalid copy direction for memcpy")                                       \
    DO(cudaErrorInsufficientDriver, 35, "the driver is too old")                                                       \
    DO(cudaErrorNoDevice, 100, "no device")                                                                            \
    DO(cudaErrorInvalidDevice, 101, "invalid device ordinal")                                                          \
    DO(cudaErrorNoKernelImageForDevice, 209, "no kernel image for the device")                                         \
    DO(cudaErrorUnsupportedPtxVersion, 222, "unsupported PTX version")                                                 \
    DO(cudaErrorInvalidResourceHandle, 400, "invalid resource handle")                                                 \
    DO(cudaErrorIllegalState, 401, "the operation cannot be performed in the present state")                           \
    DO(cudaErrorNotReady, 600, "device not ready")                                                                     \
    DO(cudaErrorIllegalAddress, 700, "an illegal memory access was encountered")                                       \
    DO(cudaErrorLaunchOutOfResources, 701, "too many resources requested for launch")                                  \
    DO(cudaErrorAssert, 710, "device-side assert triggered")                                                           \
    DO(cudaErrorLaunchFailure, 719, "unspecified launch failure")                                                      \
    DO(cudaErrorCooperativeLaunchTooLarge, 720, "too many blocks in cooperative launch")                               \
    DO(cudaErrorStreamCaptureUnsupported, 900, "operation not permitted when stream is capturing")                     \
    DO(cudaErrorStreamCaptureInvalidated, 901, "operation failed due to a previous error during capture")              \
    DO(cudaErrorStreamCaptureUnmatched, 903, "capture was not ended in the same stream as it began")                   \
    DO(cudaErrorStreamCaptureUnjoined, 904, "capturing stream has unjoined work")                                      \
    DO(cudaErrorStreamCaptureIsolation, 905, "dependency created on uncaptured work in another stream")                \
    DO(cudaErrorStreamCaptureImplicit, 906, "the legacy stream would depend on a capturing stream")                    \
    DO(cudaErrorUnknown, 999, "unknown error")
#define HOST_ERROR_NUMBER(name, number, text) name = (number),
typedef enum cudaError : int { HOST_ERRORS(HOST_ERROR_NUMBER) } cudaError_t;

const char *cudaGetErrorName(cudaError_t error);
const char *cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetLastError();
cudaError_t cudaPeekAtLastError();

// ---- The device: Ampere's instructions, Hopper's shared memory, and so few SMs that small shapes fill it ----

struct cudaDeviceProp {
    char name[256] = "host emulator";
    int major = 8, minor = 0, multiProcessorCount = 4, warpSize = 32;
    int maxThreadsPerBlock = 1024, maxThreadsPerMultiProcessor = 2048, maxBlocksPerMultiProcessor = 32;
    int maxThreadsDim[3] = {1024, 1024, 64}, maxGridSize[3] = {0x7fffffff, 65535, 65535};
    int regsPerBlock = 65536, regsPerMultiprocessor = 65536;
    size_t totalGlobalMem = (size_t)4 << 30, totalConstMem = 64 << 10, memPitch = 0x7fffffff, textureAlignment = 512;
    size_t sharedMemPerBlock = 48 << 10, sharedMemPerBlockOptin = 227 << 10, sharedMemPerMultiprocessor = 228 << 10;
    int l2CacheSize = 4 << 20, memoryBusWidth = 64, clockRate = 1000000, memoryClockRate = 1000000;
    int asyncEngineCount = 1, concurrentKernels = 0, deviceOverlap = 0, integrated = 0, ECCEnabled = 0;
    int canMapHostMemory = 1, unifiedAddressing = 1, managedMemory = 1, concurrentManagedAccess = 0;
    int cooperativeLaunch = 1, clusterLaunch = 0, kernelExecTimeoutEnabled = 0;
    int pciBusID = 0, pciDeviceID = 0, pciDomainID = 0;
    // These are here to be printed.
    int computeMode = 0, tccDriver = 0, isMultiGpuBoard = 0, multiGpuBoardGroupID = 0, memoryPoolsSupported = 0;
    int pageableMemoryAccess = 0, pageableMemoryAccessUsesHostPageTables = 0, directManagedMemAccessFromHost = 0;
    int streamPrioritiesSupported = 0, globalL1CacheSupported = 1, localL1CacheSupported = 1, hostRegisterSupported = 1;
    int computePreemptionSupported = 0, hostNativeAtomicSupported = 0, canUseHostPointerForRegisteredMem = 0;
    int cooperativeMultiDeviceLaunch = 0, singleToDoublePrecisionPerfRatio = 2;
    int persistingL2CacheMaxSize = 0, accessPolicyMaxWindowSize = 0;
    size_t reservedSharedMemPerBlock = 1024, texturePitchAlignment = 32, surfaceAlignment = 512;
    int maxTexture1D = 0, maxTexture2D[2] = {}, maxTexture3D[3] = {}, maxTexture1DLayered[2] = {};
    int maxTexture2DLayered[3] = {}, maxSurface1D = 0, maxSurface2D[2] = {}, maxSurface3D[3] = {};
    struct {
        char bytes[16];
    } uuid = {};
};

// DO(the attribute's name after cudaDevAttr, its field)
#define HOST_ATTRIBUTES(DO)                                                                                            \
    DO(ComputeCapabilityMajor, major)                                                                                  \
    DO(ComputeCapabilityMinor, minor)                                                                                  \
    DO(MultiProcessorCount, multiProcessorCount)                                                                       \
    DO(WarpSize, warpSize)                                                                                             \
    DO(MaxThreadsPerBlock, maxThreadsPerBlock)                                                                         \
    DO(MaxThreadsPerMultiProcessor, maxThreadsPerMultiProcessor)                                                       \
    DO(MaxBlocksPerMultiprocessor, maxBlocksPerMultiProcessor)                                                         \
    DO(MaxBlockDimX, maxThreadsDim[0])                                                                                 \
    DO(MaxBlockDimY, maxThreadsDim[1])                                                                                 \
    DO(MaxBlockDimZ, maxThreadsDim[2])                                                                                 \
    DO(MaxGridDimX, maxGridSize[0])                                                                                    \
    DO(MaxGridDimY, maxGridSize[1])                                                                                    \
    DO(MaxGridDimZ, maxGridSize[2])                                                                                    \
    DO(MaxRegistersPerMultiprocessor, regsPerMultiprocessor)                                                           \
    DO(MaxRegistersPerBlock, regsPerBlock)                                                                             \
    DO(TotalConstantMemory, totalConstMem)                                                                             \
    DO(MaxSharedMemoryPerBlock, sharedMemPerBlock)                                                                     \
    DO(MaxSharedMemoryPerBlockOptin, sharedMemPerBlockOptin)                                                           \
    DO(MaxSharedMemoryPerMultiprocessor, sharedMemPerMultiprocessor)                                                   \
    DO(L2CacheSize, l2CacheSize)                                                                                       \
    DO(GlobalMemoryBusWidth, memoryBusWidth)                                                                           \
    DO(ClockRate, clockRate)                                                                                           \
    DO(MemoryClockRate, memoryClockRate)                                                                               \
    DO(ManagedMemory, managedMemory)                                                                                   \
    DO(ConcurrentManagedAccess, concurrentManagedAccess)                                                               \
    DO(CooperativeLaunch, cooperativeLaunch)                                                                           \
    DO(ClusterLaunch, clusterLaunch)                                                                                   \
    DO(MemoryPoolsSupported, memoryPoolsSupported)                                                                     \
    DO(PageableMemoryAccess, pageableMemoryAccess)                                                                     \
    DO(ComputeMode, computeMode)                                                                                       \
    DO(ConcurrentKernels, concurrentKernels)                                                                           \
    DO(AsyncEngineCount, asyncEngineCount)                                                                             \
    DO(GpuOverlap, deviceOverlap)                                                                                      \
    DO(Integrated, integrated)                                                                                         \
    DO(EccEnabled, ECCEnabled)                                                                                         \
    DO(CanMapHostMemory, canMapHostMemory)                                                                             \
    DO(UnifiedAddressing, unifiedAddressing)                                                                           \
    DO(MaxPitch, memPitch)                                                                                             \
    DO(PciBusId, pciBusID)                                                                                             \
    DO(PciDeviceId, pciDeviceID)                                                                                       \
    DO(ReservedSharedMemoryPerBlock, reservedSharedMemPerBlock)                                                        \
    DO(MaxPersistingL2CacheSize, persistingL2CacheMaxSize)                                                             \
    DO(SingleToDoublePrecisionPerfRatio, singleToDoublePrecisionPerfRatio)                                             \
    DO(KernelExecTimeout, kernelExecTimeoutEnabled)
#define HOST_ATTRIBUTE_NAME(name, field) cudaDevAttr##name,
enum cudaDeviceAttr { HOST_ATTRIBUTES(HOST_ATTRIBUTE_NAME) };

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr which, int device);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceSynchronize();
inline cudaError_t cudaGetDeviceCount(int *count) { return *count = 1, cudaSuccess; }
inline cudaError_t cudaGetDevice(int *device) { return *device = 0, cudaSuccess; }
inline cudaError_t cudaChooseDevice(int *device, const cudaDeviceProp *) { return cudaGetDevice(device); }
cudaError_t cudaDeviceReset();
inline cudaError_t cudaDriverGetVersion(int *version) { return *version = CUDART_VERSION, cudaSuccess; }
inline cudaError_t cudaRuntimeGetVersion(int *version) { return cudaDriverGetVersion(version); }
cudaError_t cudaMemGetInfo(size_t *free, size_t *total);

// ---- Streams, events and graphs ----

typedef struct CUevent_st *cudaEvent_t;
typedef struct CUgraph_st *cudaGraph_t, *cudaGraphExec_t;
enum { cudaStreamDefault, cudaStreamNonBlocking };
enum { cudaEventDefault, cudaEventBlockingSync, cudaEventDisableTiming };
enum { cudaGraphInstantiateFlagUseNodePriority = 8 };
enum cudaStreamCaptureMode {
    cudaStreamCaptureModeGlobal,
    cudaStreamCaptureModeThreadLocal,
    cudaStreamCaptureModeRelaxed
};
#define cudaStreamLegacy ((cudaStream_t) nullptr)
#define cudaStreamPerThread (::emulator::stream_of_this_thread())
#define cudaStreamTailLaunch ((cudaStream_t) nullptr)
#define cudaStreamFireAndForget ((cudaStream_t) nullptr)

namespace emulator {
cudaStream_t stream_of_this_thread();
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags = 0);
inline cudaError_t cudaStreamCreate(cudaStream_t *stream) { return cudaStreamCreateWithFlags(stream, 0); }
inline cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int) {
    return cudaStreamCreateWithFlags(stream, flags);
}
inline cudaError_t cudaStreamQuery(cudaStream_t stream) { return cudaStreamSynchronize(stream); }
cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest);
#define CUDART_CB
typedef void (*cudaHostFn_t)(void *);
typedef void (*cudaStreamCallback_t)(cudaStream_t, cudaError_t, void *);
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *data);
cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void *data, unsigned flags);

cudaError_t cudaEventCreate(cudaEvent_t *event, unsigned flags = 0);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream = nullptr);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end);
cudaError_t cudaEventDestroy(cudaEvent_t event);
inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    return cudaEventCreate(event, flags);
}
inline cudaError_t cudaEventQuery(cudaEvent_t event) { return cudaEventSynchronize(event); }

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph);
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t graph, unsigned long long flags = 0);
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
inline cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return cudaGraphDestroy(executable); }
template <class... Unused>
cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph, Unused...) {
    return cudaGraphInstantiateWithFlags(executable, graph);
}

// ---- Memory ----

enum cudaMemcpyKind {
    cudaMemcpyHostToHost,
    cudaMemcpyHostToDevice,
    cudaMemcpyDeviceToHost,
    cudaMemcpyDeviceToDevice,
    cudaMemcpyDefault
};
enum { cudaHostAllocDefault, cudaHostAllocPortable, cudaHostAllocMapped, cudaHostAllocWriteCombined = 4 };
enum { cudaMemAttachGlobal = 1, cudaCpuDeviceId = -1 };

namespace emulator {
enum Allocator { MALLOC, MALLOC_ASYNC, MALLOC_MANAGED, MALLOC_HOST };
cudaError_t allocate(void **memory, size_t bytes, Allocator allocator);
void *mapped(void *pinned);

// As with CUDA's own overloads, any pointer but a const void * is taken for the variable itself.
struct Symbol {
    char *address;

    Symbol(const void *address) : address((char *)address) {}
    template <class T>
    Symbol(const T &variable) : address((char *)&variable) {}
};
} // namespace emulator

template <class T>
HOST_CALL cudaError_t cudaMalloc(T **memory, size_t bytes) {
    return emulator::allocate((void **)memory, bytes, emulator::MALLOC);
}
template <class T>
cudaError_t cudaMallocAsync(T **memory, size_t bytes, cudaStream_t) {
    return emulator::allocate((void **)memory, bytes, emulator::MALLOC_ASYNC);
}
template <class T>
HOST_CALL cudaError_t cudaMallocManaged(T **memory, size_t bytes, unsigned = 0) {
    return emulator::allocate((void **)memory, bytes, emulator::MALLOC_MANAGED);
}
template <class T>
cudaError_t cudaMallocHost(T **memory, size_t bytes, unsigned = 0) {
    return emulator::allocate((void **)memory, bytes, emulator::MALLOC_HOST);
}
template <class T>
cudaError_t cudaHostAlloc(T **memory, size_t bytes, unsigned) {
    return cudaMallocHost(memory, bytes);
}
template <class T>
cudaError_t cudaHostGetDevicePointer(T **device, void *pinned, unsigned) {
    return *device = (T *)emulator::mapped(pinned), cudaSuccess;
}
template <class T>
cudaError_t cudaMallocPitch(T **memory, size_t *pitch, size_t width, size_t height) {
    return cudaMalloc(memory, height * (*pitch = (width + 511) / 512 * 512));
}
cudaError_t cudaFree(void *memory);
cudaError_t cudaFreeAsync(void *memory, cudaStream_t stream);
cudaError_t cudaFreeHost(void *memory);

cudaError_t cudaMemsetAsync(void *to, int byte, size_t bytes, cudaStream_t stream = nullptr);
cudaError_t cudaMemset2DAsync(void *to, size_t pitch, int byte, size_t width, size_t height,
                              cudaStream_t stream = nullptr);
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream = nullptr);
cudaError_t cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
                              size_t height, cudaMemcpyKind kind, cudaStream_t stream = nullptr);
cudaError_t cudaMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,
                         cudaMemcpyKind kind);
cudaError_t cudaMemset2D(void *to, size_t pitch, int byte, size_t width, size_t height);
HOST_CALL inline cudaError_t cudaMemset(void *to, int byte, size_t bytes) {
    return cudaMemset2D(to, bytes, byte, bytes, 1);
}
HOST_CALL inline cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, cudaMemcpyKind kind) {
    return cudaMemcpy2D(to, bytes, from, bytes, bytes, 1, kind);
}

cudaError_t cudaGetSymbolAddress(void **address, emulator::Symbol symbol);
cudaError_t cudaMemcpyToSymbol(emulator::Symbol symbol, const void *from, size_t bytes, size_t offset = 0,
                               cudaMemcpyKind kind = cudaMemcpyHostToDevice);
cudaError_t cudaMemcpyFromSymbol(void *to, emulator::Symbol symbol, size_t bytes, size_t offset = 0,
                                 cudaMemcpyKind kind = cudaMemcpyDeviceToHost);
cudaError_t cudaMemcpyToSymbolAsync(emulator::Symbol symbol, const void *from, size_t bytes, size_t offset = 0,
                                    cudaMemcpyKind kind = cudaMemcpyHostToDevice, cudaStream_t stream = nullptr);
cudaError_t cudaMemcpyFromSymbolAsync(void *to, emulator::Symbol symbol, size_t bytes, size_t offset = 0,
                                      cudaMemcpyKind kind = cudaMemcpyDeviceToHost, cudaStream_t stream = nullptr);

// ---- Kernels ----

enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize, cudaFuncAttributePreferredSharedMemoryCarveout };
enum { cudaSharedmemCarveoutDefault = -1, cudaSharedmemCarveoutMaxL1 = 0, cudaSharedmemCarveoutMaxShared = 100 };
struct cudaFuncAttributes {
    int ptxVersion = 80, binaryVersion = 80, maxThreadsPerBlock = 1024, numRegs = 32;
    size_t sharedSizeBytes = 0, constSizeBytes = 0, localSizeBytes = 0;
};

namespace emulator {
cudaError_t allow_shared(const void *kernel, int bytes);
int blocks_per_sm(int threads, size_t shared_bytes);
cudaFuncAttributes attributes_of(const void *kernel);
} // namespace emulator

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel *kernel, cudaFuncAttribute which, int value) {
    return which == cudaFuncAttributeMaxDynamicSharedMemorySize ? emulator::allow_shared((const void *)kernel, value)
                                                                : cudaSuccess;
}
template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, Kernel *kernel) {
    return *attributes = emulator::attributes_of((const void *)kernel), cudaSuccess;
}
template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, Kernel, int threads, size_t shared_bytes) {
    // As on a GPU, the kernel's __launch_bounds__ do not come into it.
    return *blocks = threads <= 1024 ? emulator::blocks_per_sm(threads, shared_bytes) : 0, cudaSuccess;
}
template <class Kernel>
cudaError_t cudaOccupancyMaxPotentialBlockSize(int *blocks, int *threads, Kernel kernel, size_t shared_bytes = 0,
                                               int most = 0) {
    *threads = emulator::attributes_of((const void *)kernel).maxThreadsPerBlock;
    if (most && most < *threads) *threads = most;
    cudaDeviceGetAttribute(blocks, cudaDevAttrMultiProcessorCount, 0);
    return *blocks *= emulator::blocks_per_sm(*threads, shared_bytes), cudaSuccess;
}

enum { cudaLaunchAttributeProgrammaticStreamSerialization, cudaLaunchAttributeCooperative };
struct cudaLaunchAttribute {
    int id;
    union {
        int programmaticStreamSerializationAllowed, cooperative;
    } val;
};
struct cudaLaunchConfig_t {
    dim3 gridDim, blockDim;
    size_t dynamicSmemBytes;
    cudaStream_t stream;
    cudaLaunchAttribute *attrs;
    unsigned numAttrs;
};
template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                               Arguments... arguments) {
    emulator::Launch launch(config->gridDim, config->blockDim, config->dynamicSmemBytes, config->stream);
    for (unsigned i = 0; i < config->numAttrs; i++)
        launch.cooperative |= config->attrs[i].id == cudaLaunchAttributeCooperative && config->attrs[i].val.cooperative;
    return emulator::start(launch, kernel, (Parameters)arguments...);
}
template <class Kernel>
cudaError_t cudaLaunchKernel(Kernel *kernel, dim3 grid, dim3 block, void **arguments, size_t shared_bytes = 0,
                             cudaStream_t stream = nullptr) {
    return emulator::start_by_address({grid, block, shared_bytes, stream}, (const void *)kernel, arguments);
}
template <class Kernel>
cudaError_t cudaLaunchCooperativeKernel(Kernel *kernel, dim3 grid, dim3 block, void **arguments,
                                        size_t shared_bytes = 0, cudaStream_t stream = nullptr) {
    return emulator::start_by_address({grid, block, shared_bytes, stream, true}, (const void *)kernel, arguments);
}

#endif
