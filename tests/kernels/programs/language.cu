// What the programming guide promises, as assertions that hold on a GPU and on the host alike.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda/atomic>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <iostream>
#include <memory>
#include <vector>
namespace cg = cooperative_groups;
using namespace std;

#define EXPECT(condition)                                                                                              \
    ((condition) ? (void)0 : (void)(printf("line %d: %s\n", __LINE__, #condition), atomicAdd(&failures, 1)))
__device__ int failures;
__constant__ float weights[4] = {1, 2, 3, 4}, bias = 5;
__managed__ int answer;
__shared__ int at_file_scope[2];

__global__ void warps(float nan) {
    int t = threadIdx.x, lane = t % 32;
    EXPECT(max(nan, 1.0f) == 1 && min(2.0f, nan) == 2 && max(-1, 1u) == ~0u);
    EXPECT(__shfl_sync(~0u, lane, 9, 8) == lane / 8 * 8 + 1);
    EXPECT(__shfl_down_sync(~0u, lane, 3, 8) == (lane % 8 < 5 ? lane + 3 : lane));
    EXPECT(__shfl_up_sync(~0u, 0.5 * lane, 2, 16) == 0.5 * (lane % 16 >= 2 ? lane - 2 : lane));
    EXPECT(__shfl_xor_sync(~0u, lane, 8, 8) == (lane & ~8));
    EXPECT(__ballot_sync(~0u, lane < 3) == 7);
    EXPECT(__match_any_sync(~0u, lane / 4) == 15u << lane / 4 * 4);
    EXPECT(__syncthreads_count(t % 2) == 32);
    EXPECT(__syncthreads_or(t == 63));
    EXPECT(!__syncthreads_and(t != 63));
    if (lane % 2) EXPECT(__activemask() == 0xaaaaaaaa);
    __syncwarp();
    auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    EXPECT(tile.meta_group_rank() == t / 8 && tile.meta_group_size() == 8 && cg::this_grid().thread_rank() == t);
    EXPECT(cg::reduce(tile, lane % 8, cg::plus<int>()) == 28);
    EXPECT(cg::exclusive_scan(tile, 2) == 2 * (lane % 8));
    EXPECT(tile.shfl_down(t, 1) == (t % 8 == 7 ? t : t + 1));
    EXPECT(tile.ballot(t % 8 == 1) == 2);
}

__global__ void numbers(float tiny) {
    EXPECT(__fadd_ru(1, tiny) > 1 && __fadd_rn(1, tiny) == 1 && __fsub_rd(1, tiny) < 1 &&
           __fdiv_rz(1, 3) < __fdiv_ru(1, 3));
    EXPECT(__float2int_rn(2.5f) == 2 && __float2int_rd(-0.5f) == -1 && __float2int_rz(1 / tiny / tiny) == INT_MAX);
    EXPECT(__int2float_rz(16777219) == 16777218 && __clz(0) == 32 && __brev(1) == 1u << 31 && __saturatef(7) == 1);
    half2 pair = __hfma2(__floats2half2_rn(2048, 3), __float2half2_rn(1), __float2half2_rn(1));
    EXPECT(__low2float(pair) == 2048 && __high2float(pair * pair) == 16 && __hisinf(__float2half(1e5f)));
    EXPECT(__half2float(__float2half_ru(tiny)) == 0x1p-24f && __bfloat162float(__float2bfloat16(257)) == 256);
    half2 clamped = __hadd2_sat(pair, __floats2half2_rn(-3000, 0));
    EXPECT(clamped == __halves2half2(CUDART_ZERO_FP16, CUDART_ONE_FP16));
    EXPECT(__hisnan(__hmax_nan(CUDART_NAN_FP16, CUDART_ONE_FP16)) &&
           !__hisnan(__hmax(CUDART_NAN_FP16, CUDART_ONE_FP16)));
    EXPECT(weights[2] == 30 && bias == 5);
}

struct Totals {
    unsigned wraps, bits, lock;
    int least, guarded, counted, swapped;
    double sum;
    half2 halves;
};

__global__ void atomics(Totals *totals) {
    int t = blockIdx.x * blockDim.x + threadIdx.x;
    atomicInc(&totals->wraps, 9), atomicOr(&totals->bits, 1u << t % 5), atomicMin(&totals->least, -t);
    atomicAdd(&totals->sum, 0.5), atomicAdd(&totals->halves, __floats2half2_rn(1, 2));
    cuda::atomic_ref<int, cuda::thread_scope_device> counted(totals->counted), swapped(totals->swapped);
    counted.fetch_add(2, cuda::memory_order_relaxed);
    for (int seen = swapped.load(); !swapped.compare_exchange_weak(seen, seen + 3);) {
    }
    while (atomicCAS(&totals->lock, 0u, 1u)) {
    }
    __threadfence();
    *(volatile int *)&totals->guarded += 1;
    __threadfence();
    atomicExch(&totals->lock, 0u);
}

// The first warp waits for a flag that the second raises.
__global__ void hand_over() {
    volatile int *flag = at_file_scope, *data = flag + 1;
    if (threadIdx.x == 0) *flag = 0;
    __syncthreads();
    if (threadIdx.x == 32) *data = 42, __threadfence_block(), *flag = 1;
    if (threadIdx.x != 0) return;
    while (!*flag) {
    }
    __threadfence_block();
    answer = *data;
}

namespace scaled {
template <class T, int TIMES = 2>
__global__ void __launch_bounds__(64) fill(T *out, const T *in, T otherwise = 7) {
    extern __shared__ __align__(16) unsigned char bytes[];
    __shared__ union {
        float4 four;
        float one[4];
    } both, other;
    T *staged = reinterpret_cast<T *>(bytes);
    staged[threadIdx.x] = in ? in[threadIdx.x] : otherwise;
    if (threadIdx.x == 0) both.four = make_float4(0, 0, 0, 0), other.one[0] = 0;
    __syncthreads();
    auto flip = [=](int i) { return staged[blockDim.x - 1 - i] + both.one[3] + other.one[0]; };
    out[threadIdx.x] = TIMES * flip(threadIdx.x);
}
} // namespace scaled

int main() {
    float given[4] = {10, 20, 30, 40}, *out;
    cudaMemcpyToSymbol(weights, given, sizeof given);
    warps<<<1, 64>>>(NAN);
    float tiny = 1e-10f;
    void *arguments[] = {&tiny};
    cudaLaunchKernel(numbers, 1, 1, arguments);
    Totals *totals;
    cudaMallocManaged(&totals, sizeof(Totals));
    memset((void *)totals, 0, sizeof(Totals));
    atomics<<<3, 41>>>(totals);
    hand_over<<<1, 64>>>();
    cudaDeviceSynchronize();
    bool right = totals->wraps == 3 && totals->bits == 31 && totals->least == -122 && totals->sum == 61.5 &&
                 totals->guarded == 123 && totals->counted == 246 && totals->swapped == 369 &&
                 __high2float(totals->halves) == 246 && answer == 42;

    cudaMalloc((void **)&out, 64 * sizeof(float));
    dim3 gridDim(1), blockDim(64);
    if (right) scaled::fill<float><<<gridDim, blockDim, 256>>>(out, nullptr);
    right &= cudaGetLastError() == cudaSuccess;
    scaled::fill<float><<<1, 128, 512>>>(out, NULL, 1);
    right &= cudaGetLastError() != cudaSuccess;
    scaled::fill<float><<<1, 64, 64 << 10>>>(out, out, 1);
    right &= cudaGetLastError() != cudaSuccess;
    cudaFuncSetAttribute(scaled::fill<float>, cudaFuncAttributeMaxDynamicSharedMemorySize, 60 << 10);

    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    scaled::fill<<<1, 64, 60 << 10, stream>>>(out, out);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiateWithFlags(&executable, graph, 0);
    for (int i = 0; i < 2; i++) cudaGraphLaunch(executable, stream);
    auto back = make_shared<vector<float>>(64);
    cudaMemcpy(back->data(), out, 64 * sizeof(float), cudaMemcpyDeviceToHost);
    int failed;
    cudaMemcpyFromSymbol(&failed, failures, sizeof failed);
    right &= !failed && back->at(63) == 56 && cudaGetLastError() == cudaSuccess;
    cout << (right ? "as promised" : "not as promised") << endl;
    return !right;
}
