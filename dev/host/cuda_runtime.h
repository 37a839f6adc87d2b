// Enough of CUDA for plain kernels to run on a CPU, so that they can be checked where there is no GPU.
// translate.py rewrites the syntax that C++ lacks, and runtime.cpp runs each thread of a block as a fiber.
// Misuse ends the program with a message, so a call that returns has succeeded.
#ifndef HOST_CUDA_RUNTIME_H
#define HOST_CUDA_RUNTIME_H

#include <assert.h>
#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// ---- Keywords and types ----

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
inline dim3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

// Aligned as on a GPU, so that the sanitizer sees a vector load from an odd address.
#define HOST_VECTORS(name, T)                                                                                          \
    struct alignas(2 * sizeof(T)) name##2 {                                                                            \
        T x, y;                                                                                                        \
    };                                                                                                                 \
    struct alignas(4 * sizeof(T)) name##4 {                                                                            \
        T x, y, z, w;                                                                                                  \
    };                                                                                                                 \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                                                         \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
HOST_VECTORS(float, float)
HOST_VECTORS(int, int)
HOST_VECTORS(uint, unsigned)
HOST_VECTORS(ushort, unsigned short)
HOST_VECTORS(uchar, unsigned char)

typedef struct HostStream *cudaStream_t;

// ---- The emulator's side of the calls below ----

namespace host {
struct Launch {
    const char *kernel;
    dim3 grid, block;
    size_t shared_bytes = 0;
    cudaStream_t stream = nullptr;
};
void run_grid(const Launch &launch, void (*thread)(void *), void *closure);
void barrier(int line);
// Waits for the lanes in `mask`, and returns the values that they brought, by lane.
const uint64_t *exchange(unsigned mask, uint64_t value, int source, int line);
int lane();

void *allocate(size_t bytes);
void release(void *memory);
void require_device(const volatile void *memory, size_t bytes, const char *what);
void unlock_memory(bool unlocked); // device memory can be touched only by kernels and copies
void forbid_edges(const char *name, const void *data, size_t bytes);
// Between these two, as under graph capture, all work must go to `stream` and nothing may wait or allocate.
void begin_capture(cudaStream_t stream);
void end_capture();
void require_stream(cudaStream_t stream, const char *what);
void require_no_capture(const char *what);

inline bool reverse_order; // of blocks, warps and lanes: a correct kernel gives the same answer either way
inline void *dynamic_shared;
inline uint64_t blocks_started;

// Follows each __shared__ declaration: the first thread of a block to pass fills the arrays with NaN.
template <int DECLARATION, class... Arrays>
static int poison_shared(Arrays &...arrays) {
    static uint64_t last_block;
    if (last_block != blocks_started) (memset((void *)&arrays, 0xff, sizeof arrays), ...);
    last_block = blocks_started;
    return 0;
}

template <class T>
void check_argument(const T &) {}
template <class T>
void check_argument(T *pointer) {
    if (pointer) require_device(pointer, 0, "a kernel's argument");
}

// kernel<<<configuration>>>(arguments) becomes launch(kernel, configuration)(arguments).
template <class Kernel>
auto launch(const char *name, Kernel kernel, dim3 grid, dim3 block, size_t shared_bytes = 0,
            cudaStream_t stream = nullptr) {
    return [=](auto... arguments) {
        (check_argument(arguments), ...);
        auto thread = [&] { kernel(arguments...); };
        run_grid(
            {name, grid, block, shared_bytes, stream}, [](void *closure) { (*(decltype(thread) *)closure)(); },
            &thread);
    };
}

template <class To, class From>
To bits_as(From value) {
    To result = {};
    memcpy((void *)&result, &value, sizeof value < sizeof result ? sizeof value : sizeof result);
    return result;
}

// The value of lane `from` in the caller's group of `width` lanes; outside the group, the caller's own.
template <class T>
T shuffle(unsigned mask, T value, int from, int width, int line) {
    int source = from < 0 || from >= width ? lane() : lane() / width * width + from;
    return bits_as<T>(exchange(mask, bits_as<uint64_t>(value), source, line)[source]);
}
} // namespace host

// ---- Device functions ----

inline void __syncthreads(int line = __builtin_LINE()) { host::barrier(line); }
inline void __syncwarp(unsigned mask = ~0u, int line = __builtin_LINE()) {
    host::exchange(mask, 0, host::lane(), line);
}
inline void __threadfence() {}
inline void __threadfence_block() {}

#define HOST_SHUFFLE(name, from)                                                                                       \
    template <class T>                                                                                                 \
    T name(unsigned mask, T value, int n, int width = 32, int line = __builtin_LINE()) {                               \
        return host::shuffle(mask, value, from, width, line);                                                          \
    }
HOST_SHUFFLE(__shfl_sync, (n & (width - 1)))
HOST_SHUFFLE(__shfl_up_sync, host::lane() % width - n)
HOST_SHUFFLE(__shfl_down_sync, host::lane() % width + n)
HOST_SHUFFLE(__shfl_xor_sync, (host::lane() % width) ^ n)

inline unsigned __ballot_sync(unsigned mask, int vote, int line = __builtin_LINE()) {
    const uint64_t *votes = host::exchange(mask, vote != 0, host::lane(), line);
    unsigned ballot = 0;
    for (int lane = 0; lane < 32; lane++) ballot |= (unsigned)votes[lane] << lane;
    return ballot;
}
inline int __any_sync(unsigned mask, int vote, int line = __builtin_LINE()) {
    return __ballot_sync(mask, vote, line) != 0;
}
inline int __all_sync(unsigned mask, int vote, int line = __builtin_LINE()) { return !__any_sync(mask, !vote, line); }

template <class A, class B>
constexpr auto min(A a, B b) {
    return b < a ? b : a;
}
template <class A, class B>
constexpr auto max(A a, B b) {
    return a < b ? b : a;
}

// A fiber is never interrupted, so these are atomic as they stand.
#define HOST_ATOMIC(name, result)                                                                                      \
    template <class T, class Value>                                                                                    \
    T name(T *address, Value value) {                                                                                  \
        T old = *address;                                                                                              \
        *address = (T)(result);                                                                                        \
        return old;                                                                                                    \
    }
HOST_ATOMIC(atomicAdd, old + value)
HOST_ATOMIC(atomicMin, min(old, (T)value))
HOST_ATOMIC(atomicMax, max(old, (T)value))
HOST_ATOMIC(atomicExch, value)
HOST_ATOMIC(atomicInc, old >= (T)value ? 0 : old + 1)

// Loads and stores with a cache hint.
#define __ldg(address) (*(address))
#define __ldcg(address) (*(address))
#define __ldcs(address) (*(address))
#define __stcg(address, ...) (void)(*(address) = (__VA_ARGS__))
#define __stcs(address, ...) (void)(*(address) = (__VA_ARGS__))

#define __expf expf
#define __logf logf
inline float __fdividef(float a, float b) { return a / b; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __float_as_int(float x) { return host::bits_as<int>(x); }
inline unsigned __float_as_uint(float x) { return host::bits_as<unsigned>(x); }
inline float __int_as_float(int x) { return host::bits_as<float>(x); }
inline float __uint_as_float(unsigned x) { return host::bits_as<float>(x); }

// ---- The runtime ----

enum cudaError_t {
    cudaSuccess,
    cudaErrorMemoryAllocation,
    cudaErrorInsufficientDriver,
    cudaErrorNoKernelImageForDevice,
    cudaErrorUnsupportedPtxVersion
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice, cudaMemcpyDefault };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize, cudaFuncAttributePreferredSharedMemoryCarveout };
// Each one's value is the answer: a small GPU, so that small shapes fill it.
enum cudaDeviceAttr {
    cudaDevAttrMultiProcessorCount = 4,
    cudaDevAttrMaxSharedMemoryPerBlockOptin = 64 << 10,
    cudaDevAttrComputeCapabilityMajor = 7,
    cudaDevAttrComputeCapabilityMinor = 5,
    cudaDevAttrGlobalMemoryBusWidth = 64,
    cudaDevAttrClockRate = 1000,
    cudaDevAttrMemoryClockRate = 1000,
    cudaDevAttrMaxThreadsPerMultiProcessor = 1024,
    cudaDevAttrMaxRegistersPerMultiprocessor = 65536,
    cudaDevAttrL2CacheSize = 1 << 20
};

inline const char *cudaGetErrorString(cudaError_t) { return "no error"; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline cudaError_t cudaGetDevice(int *device) { return *device = 0, cudaSuccess; }
inline cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr which, int) { return *value = which, cudaSuccess; }
inline cudaError_t cudaMemGetInfo(size_t *free, size_t *total) { return *free = *total = 0, cudaSuccess; }
inline cudaError_t cudaDeviceSynchronize() { return host::require_no_capture(__func__), cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return host::require_no_capture(__func__), cudaSuccess; }
inline cudaError_t cudaFree(void *memory) { return host::release(memory), cudaSuccess; }

template <class T>
cudaError_t cudaMalloc(T **memory, size_t bytes) {
    return *memory = (T *)host::allocate(bytes), cudaSuccess;
}
template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel, cudaFuncAttribute, int) {
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *to, int byte, size_t bytes, cudaStream_t stream = nullptr);
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream = nullptr);
inline cudaError_t cudaMemset(void *to, int byte, size_t bytes) { return cudaMemsetAsync(to, byte, bytes); }
inline cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, cudaMemcpyKind kind) {
    return cudaMemcpyAsync(to, from, bytes, kind);
}
template <class T>
cudaError_t cudaMemcpyToSymbolAsync(T &symbol, const void *from, size_t bytes, size_t offset, cudaMemcpyKind,
                                    cudaStream_t stream = nullptr) {
    return cudaMemcpyAsync((char *)&symbol + offset, from, bytes, cudaMemcpyDefault, stream);
}

#include "cuda_device.h"

// For launch_early() in mlpc/gpu.cuh.
enum { cudaLaunchAttributeProgrammaticStreamSerialization };
struct cudaLaunchAttribute {
    int id;
    struct {
        int programmaticStreamSerializationAllowed;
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
    host::launch("the kernel", kernel, config->gridDim, config->blockDim, config->dynamicSmemBytes,
                 config->stream)((Parameters)arguments...);
    return cudaSuccess;
}

#endif
