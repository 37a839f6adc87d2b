// The runtime's calls that allocate, free, set and copy memory, each held against the bounds of what it touches.
#ifndef HOST_COPIES_H
#define HOST_COPIES_H

#include "capture.h"
#include "unwritten.h"

namespace emulator {

cudaError_t allocate(void **memory, size_t bytes, Allocator allocator) {
    if (current) unsupported("cudaMalloc in a kernel");
    Lock lock(device_mutex);
    if (cudaError_t error = allocator == MALLOC_ASYNC ? cudaSuccess : outside_capture("cudaMalloc")) return error;
    if (bytes > (size_t)256 << 30) return last_error = cudaErrorMemoryAllocation; // as on any GPU
    Region &region = take_region(bytes, allocator == MALLOC_MANAGED ? MANAGED
                                        : allocator == MALLOC_HOST  ? PINNED
                                                                    : GLOBAL);
    if (region.space == GLOBAL) poison(region);
    return *memory = (void *)region.begin, cudaSuccess;
}

void *mapped(void *pinned) {
    Lock lock(device_mutex);
    if (!region_near((uintptr_t)pinned)) unsupported("mapped memory that is not from cudaHostAlloc");
    return pinned;
}

enum Side { ON_HOST, ON_DEVICE, EITHER };

static string why_not(const void *pointer, size_t bytes, Side side) {
    const Region *region = region_near((uintptr_t)pointer);
    if (!region) return side == ON_DEVICE || !pointer ? "is not device memory" : "";
    if (region->space == FREED) return "is " + region->name + ", which has been freed";
    if (side == ON_DEVICE && region->by_name_only) return misused_name(*region);
    if (side == ON_HOST && in_arena(region->begin) && region->space == GLOBAL)
        return "is " + region->name + ", which is device memory; is the direction right?";
    if (region->holds((uintptr_t)pointer, bytes)) return "";
    return format("is out of bounds: %zu bytes from byte %td of %s, which has %zu", bytes,
                  (ptrdiff_t)((uintptr_t)pointer - region->begin), region->name.c_str(), region->bytes);
}

static cudaError_t enqueue(cudaStream_t stream, const char *name, const vector<Span> &spans,
                           const std::function<void()> &work) {
    return enqueue(stream, name, [=] {
        std::for_each(spans.begin(), spans.end(), use_span);
        if (!trial.dry) work();
    });
}

cudaError_t enqueue_work(cudaStream_t stream, const char *name, const vector<Span> &spans,
                         const std::function<void()> &work) {
    Lock lock(device_mutex);
    for (const Span &span : spans) {
        if (!span.bytes || !span.rows) continue;
        string why = why_not(span.data, span.pitch * (span.rows - 1) + span.bytes, ON_DEVICE);
        if (!why.empty()) stop(format("%s: %s %s", name, span.name, why.c_str()) + caller());
    }
    outcome.launches++;
    return enqueue(stream, name, spans, work);
}

} // namespace emulator

using namespace emulator;

static cudaError_t release(void *memory, cudaStream_t stream, bool pinned) {
    const Region *region = region_near((uintptr_t)memory);
    if (!memory) return cudaSuccess;
    if (!region || !in_arena(region->begin) || region->begin != (uintptr_t)memory || region->space == FREED)
        return refuse(cudaErrorInvalidValue,
                      pinned ? "cudaFreeHost is given what cudaMallocHost did not return, or is freed already"
                             : "cudaFree is given what cudaMalloc did not return, or is freed already");
    if (pinned != (region->space == PINNED))
        return refuse(cudaErrorInvalidValue, pinned ? "cudaFreeHost is given device memory; use cudaFree"
                                                    : "cudaFree is given pinned memory; use cudaFreeHost");
    if (capture_of(stream) && !trial.stream) return cudaSuccess; // each launch of the graph will use it again
    return enqueue(stream, "cudaFreeAsync", [=] { deallocate(memory); });
}
cudaError_t cudaFreeAsync(void *memory, cudaStream_t stream) {
    Lock lock(device_mutex);
    return release(memory, stream, false);
}
static cudaError_t wait_and_release(void *memory, const char *call, bool pinned) {
    Lock lock(device_mutex);
    if (cudaError_t error = outside_capture(call)) return error;
    return wait_for_device(), release(memory, nullptr, pinned);
}
cudaError_t cudaFree(void *memory) { return wait_and_release(memory, __func__, false); }
cudaError_t cudaFreeHost(void *memory) { return wait_and_release(memory, __func__, true); }

cudaError_t cudaDeviceReset() {
    cudaError_t error = cudaDeviceSynchronize();
    Lock lock(device_mutex);
    for (auto &each : regions())
        if (in_arena(each.second.begin)) deallocate((void *)each.second.begin);
    return error;
}

cudaError_t cudaMemset2DAsync(void *to, size_t pitch, int byte, size_t width, size_t height, cudaStream_t stream) {
    Lock lock(device_mutex);
    if (!width || !height) return cudaSuccess;
    std::string why = why_not(to, pitch * (height - 1) + width, ON_DEVICE);
    if (!why.empty()) return refuse(cudaErrorInvalidValue, "a memset's destination " + why);
    return enqueue(stream, "a memset", {{"", to, width, false, true, height, pitch}}, [=] {
        for (size_t row = 0; row < height; row++) memset((char *)to + row * pitch, byte, width);
    });
}
cudaError_t cudaMemset2D(void *to, size_t pitch, int byte, size_t width, size_t height) {
    Lock lock(device_mutex);
    cudaError_t error = cudaMemset2DAsync(to, pitch, byte, width, height);
    const Region *region = region_near((uintptr_t)to);
    if (region && region->space != GLOBAL) host_waits_for(clock_of(nullptr));
    return error;
}
cudaError_t cudaMemsetAsync(void *to, int byte, size_t bytes, cudaStream_t stream) {
    return cudaMemset2DAsync(to, bytes, byte, bytes, 1, stream);
}

cudaError_t cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
                              size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
    Lock lock(device_mutex);
    if (!width || !height) return cudaSuccess;
    if (height > 1 && width > std::min(to_pitch, from_pitch))
        return refuse(cudaErrorInvalidPitchValue, "a copy's rows are wider than their pitch; give both in bytes");
    auto side = [&](int bit) { return kind == cudaMemcpyDefault ? EITHER : kind & bit ? ON_DEVICE : ON_HOST; };
    std::string why = why_not(to, to_pitch * (height - 1) + width, side(cudaMemcpyHostToDevice));
    if (!why.empty()) return refuse(cudaErrorInvalidValue, "a copy's destination " + why);
    why = why_not(from, from_pitch * (height - 1) + width, side(cudaMemcpyDeviceToHost));
    if (!why.empty()) return refuse(cudaErrorInvalidValue, "a copy's source " + why);
    if (const Region *variable = symbol_at((uintptr_t)to); variable && variable->by_name_only)
        stop("a copy's destination " + misused_name(*variable) + caller());
    if (const Region *variable = symbol_at((uintptr_t)from);
        variable && variable->by_name_only && differs_on_host(*variable, (uintptr_t)from, width))
        stop("a copy's source " + misused_name(*variable) + caller());
    const Region *destination = region_near((uintptr_t)to);
    bool comes_back = !destination || destination->space == PINNED;
    vector<Span> spans = {{"", from, width, true, false, height, from_pitch},
                          {"", to, width, false, true, height, to_pitch}};
    cudaError_t error = enqueue(stream, "a copy", spans, [=] {
        for (size_t row = 0; row < height; row++)
            memmove((char *)to + row * to_pitch, (const char *)from + row * from_pitch, width);
        if (comes_back && height == 1) seek_unwritten(to, from, width);
        uintptr_t address = 0; // a kernel may tell the host where a variable is
        if (comes_back && width == sizeof address) memcpy(&address, to, width);
        if (Region *variable = symbol_at(address)) variable->by_name_only = false;
    });
    if (!destination && !capture_of(stream)) host_waits_for(clock_of(stream)); // pageable memory
    return error;
}
cudaError_t cudaMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,
                         cudaMemcpyKind kind) {
    Lock lock(device_mutex);
    if (trial.stream) outside_capture("cudaMemcpy");
    cudaError_t error = cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, width, height, kind);
    return host_waits_for(clock_of(nullptr)), error;
}
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
    return cudaMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, kind, stream);
}

// For the length of a call that takes a variable by its name, the host may use its address.
static cudaError_t with_symbol(Symbol symbol, const std::function<cudaError_t()> &call) {
    Lock lock(device_mutex);
    Region *variable = symbol_at((uintptr_t)symbol.address);
    if (!variable && in_program_image((uintptr_t)symbol.address))
        unsupported(
            "a symbol that is a template, or is initialized in parentheses; a string or a host variable is none");
    if (!variable)
        return refuse(cudaErrorInvalidSymbol,
                      "a symbol must be a __device__ or __constant__ variable's bare name, with no &");
    bool before = std::exchange(variable->by_name_only, false);
    cudaError_t error = call();
    return variable->by_name_only = before, error;
}
cudaError_t cudaGetSymbolAddress(void **address, Symbol symbol) {
    cudaError_t error = with_symbol(symbol, [&] { return *address = symbol.address, cudaSuccess; });
    if (!error) symbol_at((uintptr_t)*address)->by_name_only = false;
    return error;
}
cudaError_t cudaMemcpyToSymbol(Symbol symbol, const void *from, size_t bytes, size_t offset, cudaMemcpyKind kind) {
    return with_symbol(symbol, [&] { return cudaMemcpy(symbol.address + offset, from, bytes, kind); });
}
cudaError_t cudaMemcpyFromSymbol(void *to, Symbol symbol, size_t bytes, size_t offset, cudaMemcpyKind kind) {
    return with_symbol(symbol, [&] { return cudaMemcpy(to, symbol.address + offset, bytes, kind); });
}
cudaError_t cudaMemcpyToSymbolAsync(Symbol symbol, const void *from, size_t bytes, size_t offset, cudaMemcpyKind kind,
                                    cudaStream_t stream) {
    return with_symbol(symbol, [&] { return cudaMemcpyAsync(symbol.address + offset, from, bytes, kind, stream); });
}
cudaError_t cudaMemcpyFromSymbolAsync(void *to, Symbol symbol, size_t bytes, size_t offset, cudaMemcpyKind kind,
                                      cudaStream_t stream) {
    return with_symbol(symbol, [&] { return cudaMemcpyAsync(to, symbol.address + offset, bytes, kind, stream); });
}

#endif
