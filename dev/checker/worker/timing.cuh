// Times work on the GPU as the trainer runs it: replayed from a CUDA graph, so the host's launches cost nothing.
#ifndef CHECKER_TIMING_CUH
#define CHECKER_TIMING_CUH

#include "arrays.cuh"

#include <algorithm>
#include <functional>

namespace checker {

typedef std::function<void()> Work;

struct Graph {
    cudaGraph_t graph;
    cudaGraphExec_t executable;

    Graph(const Work &work, int repeats) {
        CUDA_CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        for (int i = 0; i < repeats; i++) work();
        if (cudaStreamEndCapture(stream, &graph) != cudaSuccess)
            fail("this version cannot be captured in a CUDA graph; only enqueue work on p.stream, and use p.workspace");
        CUDA_CHECK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    }
    ~Graph() {
        CUDA_CHECK(cudaGraphExecDestroy(executable));
        CUDA_CHECK(cudaGraphDestroy(graph));
    }
    std::vector<cudaGraphNode_t> kernels() const {
        size_t count;
        CUDA_CHECK(cudaGraphGetNodes(graph, NULL, &count));
        std::vector<cudaGraphNode_t> nodes(count), found;
        if (count) CUDA_CHECK(cudaGraphGetNodes(graph, nodes.data(), &count));
        for (cudaGraphNode_t node : nodes) {
            cudaGraphNodeType type;
            CUDA_CHECK(cudaGraphNodeGetType(node, &type));
            if (type == cudaGraphNodeTypeKernel) found.push_back(node);
        }
        return found;
    }
    void replay() const { CUDA_CHECK(cudaGraphLaunch(executable, stream)); }
};

// The microseconds of each of `count` runs, sorted. All are enqueued before any is waited for.
inline std::vector<double> time_runs(const Work &work, int count) {
    std::vector<cudaEvent_t> events(count + 1);
    for (cudaEvent_t &event : events) CUDA_CHECK(cudaEventCreate(&event));
    for (int i = 0; i <= count; i++) {
        CUDA_CHECK(cudaEventRecord(events[i], stream));
        if (i < count) work();
    }
    CUDA_CHECK(cudaStreamSynchronize(stream));
    std::vector<double> times;
    for (int i = 0; i < count; i++) {
        float ms;
        CUDA_CHECK(cudaEventElapsedTime(&ms, events[i], events[i + 1]));
        times.push_back(1e3 * ms);
    }
    for (cudaEvent_t event : events) CUDA_CHECK(cudaEventDestroy(event));
    std::sort(times.begin(), times.end());
    return times;
}

struct Timing {
    double median, spread; // microseconds a launch; the interquartile range as a share of the median
};

// `first_us` is what the first run took. Work that is slow beyond doubt is not repeated.
inline Timing measure(const Work &work, double first_us) {
    if (first_us > 200e3) return {first_us, 0};
    double rough = time_runs(work, 1)[0];
    if (rough > 20e3) return {rough, 0};
    int launches = std::clamp((int)(1000 / rough), 1, 100); // about a millisecond a replay, to bury the replay's start
    int replays = rough > 2e3 ? 3 : 9;
    Graph graph(work, launches);
    graph.replay();
    std::vector<double> times = time_runs([&] { graph.replay(); }, replays);
    double median = times[replays / 2];
    return {median / launches, (times[replays - 1 - replays / 4] - times[replays / 4]) / median};
}

static __global__ void copy_kernel(float4 *to, const float4 *from, int count) {
    int i = (int)(blockIdx.x * blockDim.x + threadIdx.x);
    if (i < count) to[i] = from[i];
}

// A device-to-device copy that reads and writes `bytes` in all. cudaMemcpyAsync is a third slower at some sizes, which
// would flatter every version, so this is the faster of that and a kernel.
inline double copy_microseconds(double bytes) {
    int count = (int)ceil(bytes / 2 / sizeof(float4));
    size_t size = count * sizeof(float4);
    float4 *to = (float4 *)take_memory(size), *from = (float4 *)take_memory(size);
    Work by_call = [&] { CUDA_CHECK(cudaMemcpyAsync(to, from, size, cudaMemcpyDeviceToDevice, stream)); };
    Work by_kernel = [&] { copy_kernel<<<ceil_div(count, 256), 256, 0, stream>>>(to, from, count); };
    double microseconds = fmin(measure(by_call, 0).median, measure(by_kernel, 0).median);
    return_memory(to), return_memory(from);
    return microseconds;
}

struct Resources {
    int registers, local_bytes, blocks_per_sm; // local memory holds spills, and arrays indexed at run time
};

// Of the kernel in `work` that has the most registers. All 0 for cuBLAS, whose kernels the runtime cannot see.
inline Resources resources_of(const Work &work) {
    Graph captured(work, 1);
    Resources most = {};
    for (cudaGraphNode_t node : captured.kernels()) {
        cudaKernelNodeParams launch;
        cudaFuncAttributes kernel;
        if (cudaGraphKernelNodeGetParams(node, &launch) != cudaSuccess ||
            cudaFuncGetAttributes(&kernel, launch.func) != cudaSuccess || kernel.numRegs <= most.registers)
            continue;
        most = {kernel.numRegs, (int)kernel.localSizeBytes, 0};
        int threads = (int)(launch.blockDim.x * launch.blockDim.y * launch.blockDim.z);
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&most.blocks_per_sm, launch.func, threads, launch.sharedMemBytes);
    }
    cudaGetLastError(); // a node that is no kernel of ours is no error
    return most;
}

} // namespace checker

#endif
