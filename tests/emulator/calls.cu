// The runtime's calls and a kernel's arguments, used rightly and wrongly. The argument chooses.
#include <string>
#include <thread>

__device__ int table[4] = {1, 2, 3, 4};
__device__ int *table_address = table;
__constant__ int factor = 9;
__constant__ const int fixed[2] = {8, 9};
__device__ int blank[4];
__constant__ __device__ int both;
__managed__ __device__ int total;
template <class T>
__constant__ T of_any_type;

struct Counter {
    int value;
};

__global__ void add(int *to, const int *from) { *to += *from; }
__global__ void __launch_bounds__(256) number(int *x) { x[threadIdx.x] = (int)blockDim.x; }
__global__ void count(Counter &counter, const int &by) { counter.value += by; }
__global__ void divide(int *x, int by) { x[0] /= by; }
__global__ void shift(int *x, int by) { x[0] <<= by; }
__global__ void bump_blank() { blank[0]++; }
__global__ void histogram(int *x) {
    __shared__ int bins[4];
    x[threadIdx.x] = atomicAdd(&bins[threadIdx.x % 4], 1);
}
__global__ void write_constant() { *(volatile int *)&both = 1; }
template <class T>
__global__ void clear(T &x) {
    x = {};
}

static int *x;

static void ask_about_a_kernel() {
    int blocks, threads, fewer, resident;
    cudaFuncAttributes attributes;
    cudaFuncGetAttributes(&attributes, number);
    cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, number);
    cudaOccupancyMaxPotentialBlockSize(&blocks, &fewer, number, 0, 64);
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, number, 512, 0);
    number<<<1, threads>>>(x), cudaDeviceSynchronize();
    printf("%d %d %d %d\n", attributes.maxThreadsPerBlock, x[0], fewer, resident);
}

static void use_symbols() {
    int seven = 7, back, *asked, *told;
    cudaMemcpy(x, fixed + 1, sizeof *x, cudaMemcpyHostToDevice); // only a const one has its value on the host
    cudaMemcpyToSymbol(factor, &seven, sizeof seven);
    cudaMemcpyFromSymbol(&back, (const void *)table, sizeof back, 2 * sizeof back);
    cudaGetSymbolAddress((void **)&asked, factor);
    cudaMemcpyFromSymbol(&told, table_address, sizeof told);
    add<<<1, 1>>>(&total, asked), add<<<1, 1>>>(&total, told + 3), cudaDeviceSynchronize();
    printf("%d %d %d\n", x[0], back, total);
}

#ifdef __CUDA_ARCH__
#define SIDE 2
#else
#define SIDE 1
#endif
__host__ __device__ constexpr int side() { return SIDE; }
struct Sides {
    int built;

    __host__ __device__ Sides() : built{0} { built = SIDE; }
    __host__ __device__ auto side() const -> int {
#ifdef __CUDA_ARCH__
        return SIDE * built + (int)threadIdx.x;
#else
        return SIDE * built + (int)std::string().size();
#endif
    }
};
template <class Function>
__global__ void ask(int *x, Function function) {
    x[0] = side(), x[1] = Sides().side(), x[2] = function();
}

static void ask_the_passes() {
    auto lambda = [] __host__ __device__() { return SIDE; };
    ask<<<1, 1>>>(x, lambda), cudaDeviceSynchronize();
    printf("%d %d %d, %d %d %d\n", x[0], x[1], x[2], side(), Sides().side(), lambda());
}

static void fail_in_host_pass() {
#ifndef __CUDA_ARCH__
    cudaEventSynchronize(nullptr); // the line of no_event
#endif
}

static void capture_own_stream() {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal);
    add<<<1, 1, 0, cudaStreamPerThread>>>(x, x);
    cudaStreamEndCapture(cudaStreamPerThread, &graph), cudaGraphInstantiate(&executable, graph);
    for (int i = 0; i < 3; i++) cudaGraphLaunch(executable, cudaStreamPerThread);
    cudaStreamSynchronize(cudaStreamPerThread);
    printf("%d\n", x[0]);
}

static void print_error() { puts(cudaGetErrorName(cudaGetLastError())); }

static void time_a_kernel(const std::string &what) {
    cudaEvent_t start, end;
    float ms;
    cudaEventCreate(&start), cudaEventCreateWithFlags(&end, what == "time_disabled" ? cudaEventDisableTiming : 0);
    cudaEventRecord(start), add<<<1, 1>>>(x, x), cudaEventRecord(end);
    if (what == "time_after_copy") cudaMemcpy(&ms, x, sizeof ms, cudaMemcpyDeviceToHost);
    else if (what != "time_too_soon") cudaEventSynchronize(end);
    if (what == "time_destroyed") cudaEventDestroy(start);
    cudaEventElapsedTime(&ms, start, end), print_error();
}

static void use_after_reset(const std::string &what) {
    int *old, back = 0;
    cudaMalloc(&old, sizeof *old), cudaMemset(old, 0, sizeof *old), cudaDeviceReset();
    if (what == "reset_copy") cudaMemcpy(&back, old, sizeof back, cudaMemcpyDeviceToHost);
    if (what == "reset_free") cudaFree(old);
    if (what == "reset_kernel") add<<<1, 1>>>(old, old), cudaDeviceSynchronize();
    if (what == "reset_afresh") cudaMallocManaged(&x, sizeof *x), number<<<1, 1>>>(x), cudaDeviceSynchronize();
    print_error();
}

int main(int, char **arguments) {
    std::string what = arguments[1];
    int on_host[64] = {5};
    cudaMallocManaged(&x, 256 * sizeof(int));
    x[0] = 1, x[1] = 6;

    if (what == "attributes") ask_about_a_kernel();
    if (what == "symbols") use_symbols();
    if (what == "passes") ask_the_passes();
    if (what == "own_stream") capture_own_stream();
    if (what == "references") count<<<1, 1>>>(*(Counter *)x, x[1]), cudaDeviceSynchronize(), printf("%d\n", x[0]);
    if (what.find("time") == 0) time_a_kernel(what);
    if (what.find("reset") == 0) use_after_reset(what);

    if (what == "symbol_address") cudaMemcpyToSymbol(&factor, on_host, sizeof factor), print_error();
    if (what == "symbol_allocated") cudaMemcpyToSymbol(*x, on_host, sizeof *x), print_error();
    if (what == "symbol_copied") cudaMemcpy(table, on_host, sizeof table, cudaMemcpyHostToDevice), print_error();
    int *pinned;
    cudaMallocHost(&pinned, sizeof *pinned);
    if (what == "free_pinned") cudaFree(pinned), print_error();
    if (what == "free_host") cudaFreeHost(pinned), print_error();
    if (what == "free_host_managed") cudaFreeHost(x), print_error();
    if (what == "narrow_pitch") cudaMemcpy2D(x, 64, on_host, 8, 32, 4, cudaMemcpyHostToDevice), print_error();

    if (what == "symbol_passed") cudaMemcpyToSymbol(table, on_host, sizeof table), add<<<1, 1>>>(x, table);
    if (what == "constant_written") write_constant<<<1, 1>>>();
    if (what == "host_reference") count<<<1, 1>>>(*(Counter *)x, on_host[0]);
    if (what == "deduced_reference") clear<<<1, 1>>>(*x);
    if (what == "symbol_template") cudaMemcpyToSymbol(of_any_type<int>, on_host, sizeof(int));
    if (what == "symbol_read") printf("%d", blank[0]), bump_blank<<<1, 1>>>(), printf("%d", blank[0]);
    if (what == "initializer_read") printf("%d", factor);
    if (what == "initializer_copied") cudaMemcpy(x, table, sizeof table, cudaMemcpyHostToDevice);
    if (what == "symbol_filled") cudaMemcpy(table, x, sizeof table, cudaMemcpyDeviceToHost);
    if (what == "symbol_written") table[1] = 5;
    if (what == "managed_too_soon") add<<<1, 1>>>(&total, x), printf("%d", total);
    if (what == "unset_bins") histogram<<<1, 32>>>(x);
    if (what == "wide_shift") shift<<<1, 1>>>(x, 32);
    if (what == "by_zero") divide<<<1, 1>>>(x, on_host[1]);
    auto work = [] { add<<<1, 1, 0, cudaStreamPerThread>>>(x, x); };
    if (what == "two_threads") work(), std::thread(work).join();
    cudaStream_t stream;
    cudaStreamCreate(&stream), cudaStreamDestroy(stream);
    if (what == "destroyed_stream") add<<<1, 1, 0, stream>>>(x, x);
    if (what == "no_stream") cudaStreamSynchronize((cudaStream_t)on_host);
    if (what == "no_event") fail_in_host_pass();
    cudaDeviceSynchronize();
}
