// The memory that kernels may touch, as named regions with margins round them.
#ifndef HOST_MEMORY_H
#define HOST_MEMORY_H

#include "state.h"

#include <dlfcn.h>
#include <sys/mman.h>

namespace emulator {

enum Space { SHARED, GLOBAL, MANAGED, PINNED, CONSTANT, FREED };
struct Cell;

struct Region {
    uintptr_t begin;
    size_t bytes;
    Space space;
    bool read_only;
    bool unset;                             // nothing has written to it since cudaMalloc
    bool awaits_sync;                       // a kernel has written it, and the host has not waited since
    uintptr_t arriving_begin, arriving_end; // likewise for asynchronous copies, and the bytes that they wrote
    int shift = 2;                          // a cell watches 1 << shift bytes
    Cell *cells;                            // for races.h; null until a kernel comes
    size_t cell_bytes;
    uint32_t last_block; // of shared memory: when the last block that used it started
    size_t row_length;   // of a shared array: its last extent
    uintptr_t outer_begin, outer_end;
    string name;

    bool holds(uintptr_t address, size_t size) const {
        return address - begin < bytes && size <= begin + bytes - address;
    }
};

// By outer_end. Never destroyed, since a program's own destructors may still free memory.
static std::map<uintptr_t, Region> &regions() {
    static auto *all = new std::map<uintptr_t, Region>;
    return *all;
}

static Region *region_near(uintptr_t address) {
    auto found = regions().upper_bound(address);
    return found != regions().end() && found->second.outer_begin <= address ? &found->second : nullptr;
}

static Region &add_region(const string &name, Space space, const volatile void *data, size_t bytes, size_t before,
                          size_t after) {
    uintptr_t begin = (uintptr_t)data;
    Region &region = regions()[begin + bytes + after];
    region.begin = begin, region.bytes = bytes, region.space = space, region.name = name;
    region.outer_begin = begin - before, region.outer_end = begin + bytes + after;
    return region;
}

// Zeroed, and costs nothing until it is touched.
static char *map_pages(size_t bytes, int access = PROT_READ | PROT_WRITE, void *at = nullptr) {
    void *memory = mmap(at, bytes, access, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE | (at ? MAP_FIXED : 0), -1, 0);
    if (memory == MAP_FAILED) stop(format("the host is out of memory for %zu MB; use smaller sizes", bytes >> 20));
    return (char *)memory;
}

static void forget_accesses(Region &region) {
    if (region.cells) munmap(region.cells, region.cell_bytes);
    region.cells = nullptr;
}

// Literals, tables and the like, which a kernel has its own copies of.
static bool in_program_image(uintptr_t address) {
    Dl_info found;
    return dladdr((const void *)address, &found);
}

// ---- Global memory: addresses are never used twice, so a pointer to freed memory stays one ----

const size_t ARENA_BYTES = (size_t)128 << 30, FENCE = 64 << 10; // a multiple of any page size
static uintptr_t arena, arena_used;
static __thread const char *next_name;

static bool in_arena(uintptr_t address) { return address - arena < arena_used; }
void name_next_allocation(const char *name) { next_name = name; }

static Region *take_region(size_t bytes, Space space) {
    if (!arena) arena = (uintptr_t)map_pages(ARENA_BYTES, PROT_NONE);
    size_t whole = (bytes + FENCE - 1) / FENCE * FENCE + FENCE;
    if (bytes > cudaDeviceProp().totalGlobalMem || arena_used + whole + FENCE > ARENA_BYTES) return nullptr;
    char *memory = map_pages(whole, PROT_READ | PROT_WRITE, (char *)arena + arena_used + FENCE);
    arena_used += whole + FENCE;
    const char *name = next_name ? next_name : "an allocation";
    next_name = nullptr;
    return &add_region(name, space, memory, bytes, FENCE, whole - bytes);
}

void *allocate(size_t bytes) {
    Region *region = take_region(bytes, GLOBAL);
    if (!region) stop(format("the host is out of memory for %zu MB; use a smaller shape", bytes >> 20));
    return (void *)region->begin;
}

void release(void *memory) {
    Region *region = region_near((uintptr_t)memory);
    if (!region) return;
    map_pages(region->outer_end - region->outer_begin, PROT_NONE, (void *)region->outer_begin);
    forget_accesses(*region);
    region->space = FREED, region->bytes = 0;
}

void describe_array(const char *name, const void *data, size_t bytes, bool read_only) {
    Region &region = *region_near((uintptr_t)data);
    region.name = name, region.begin = (uintptr_t)data, region.bytes = bytes, region.read_only = read_only;
}

int add_symbol(const char *name, const volatile void *data, size_t bytes, bool constant) {
    add_region(name, constant ? CONSTANT : GLOBAL, data, bytes, 0, 0).read_only = constant;
    return 0;
}

// ---- Shared memory ----

const size_t DEFAULT_SHARED_BYTES = 48 << 10, MOST_SHARED_BYTES = 227 << 10;
alignas(4096) char dynamic_storage[DYNAMIC_MARGIN + MOST_SHARED_BYTES + DYNAMIC_MARGIN];

static Region &dynamic_region() {
    static Region &region = add_region("dynamic shared memory", SHARED, dynamic_storage + DYNAMIC_MARGIN,
                                       MOST_SHARED_BYTES, DYNAMIC_MARGIN, DYNAMIC_MARGIN);
    return region;
}

void add_shared(const char *name, const volatile void *data, size_t bytes, size_t row_length, size_t margin) {
    add_region(name, SHARED, data, bytes, margin, margin).row_length = row_length;
}

int name_dynamic_shared(const char *name) {
    static const char *last;
    if (name != last) dynamic_region().name = last = name;
    return 0;
}

// A block finds its shared memory full of NaN.
static void open_shared(Region &region, uint32_t block_start, uint32_t launch_start) {
    if (region.last_block < launch_start && &region != &dynamic_region()) running.static_bytes += region.bytes;
    region.last_block = block_start;
    memset((void *)region.begin, 0xff, region.bytes);
    const char *kernel = running.kernel->name;
    if (running.static_bytes > DEFAULT_SHARED_BYTES)
        stop(format("%s declares %zu bytes of shared memory, and the limit is 48 KB; more must be dynamic, unless the "
                    "version is NEEDS_SM90A",
                    kernel, running.static_bytes),
             EXIT_NVCC_REFUSES);
    size_t total = running.static_bytes + running.dynamic_bytes;
    if (total > (running.kernel->opted_in ? MOST_SHARED_BYTES : DEFAULT_SHARED_BYTES))
        stop(format("%s has %zu bytes of shared memory, static and dynamic together; the limit is 48 KB, or after "
                    "cudaFuncSetAttribute at most 227 KB",
                    kernel, total));
}

static string element(const Region &region, uintptr_t address, size_t size) {
    ptrdiff_t offset = (ptrdiff_t)(address - region.begin);
    if (size == region.bytes && !offset) return region.name;
    if (size > 4 || offset % (ptrdiff_t)size) return format("byte %td of %s", offset, region.name.c_str());
    return format("element %td of %s", offset / (ptrdiff_t)size, region.name.c_str());
}

[[noreturn]] static void bad_address(uintptr_t address, size_t size, bool writes, uintptr_t pc) {
    const Region *region = region_near(address);
    string verb = writes ? "writes " : "reads ";
    if (address < FENCE) fault(verb + "through a null pointer", place(pc));
    if (!region && in_arena(address)) fault("out of bounds: " + verb + "far from any array", place(pc));
    if (!region)
        fault("out of bounds: " + verb + "what is not device memory; is it a host pointer, or an index far too large?",
              place(pc));
    if (region->space == FREED) fault(verb + region->name + " after it was freed", place(pc));
    string has = size > 4 ? format("%zu bytes", region->bytes) : format("%zu", region->bytes / size);
    if (region == &dynamic_region()) has += "; its size in bytes is the third value in <<<>>>";
    fault("out of bounds: " + verb + element(*region, address, size) + ", which has " + has, place(pc));
}

} // namespace emulator

#endif
