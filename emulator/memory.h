// The memory that kernels may touch, as named regions with margins round them.
#ifndef HOST_MEMORY_H
#define HOST_MEMORY_H

#include "state.h"

#include <dlfcn.h>
#include <sys/mman.h>

namespace emulator {

enum Space { SHARED, GLOBAL, MANAGED, PINNED, CONSTANT, FREED };

// What races.h remembers of a word.
typedef uint64_t Access;
struct Cell {
    Access write, atomic, read[2];
};

struct Region {
    uintptr_t begin;
    size_t bytes, allocated; // describe_array() may make the first less
    Space space;
    bool read_only;
    bool by_name_only;    // a __device__ or __constant__ variable, whose address the host has not been told
    bool is_const;        // such a variable that is declared const
    bool written;         // by anything
    bool unset;           // nothing has written to it since cudaMalloc
    bool copied_to;       // by anything but a kernel
    uint64_t last_work;   // for streams.h: the last launch that touched it,
    size_t use;           //   its place among that launch's uses,
    bool contested;       //   and whether another stream's work may be using it then
    uint64_t quiet_at;    // the count of all work when the host last found none of it here
    int shift = 2;        // a cell watches 1 << shift bytes
    vector<Cell *> cells; // for races.h: those of each piece, or null until a kernel comes there
    uint32_t last_block;  // of shared memory: when the last block that used it started
    size_t row_length;    // of a shared array: its last extent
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

[[noreturn]] static void out_of_memory(size_t bytes) {
    give_up(format("the host has no room for %zu MB more; use smaller sizes, or raise `ulimit -v`", bytes >> 20));
}

// Zeroed, and costs nothing until it is touched.
static char *map_pages(size_t bytes, int access = PROT_READ | PROT_WRITE, void *at = nullptr) {
    void *memory = mmap(at, bytes, access, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE | (at ? MAP_FIXED : 0), -1, 0);
    if (memory == MAP_FAILED) out_of_memory(bytes);
    return (char *)memory;
}

// Cells take eight times the memory that they watch, or more, so they are made for a piece of a region at a time.
const size_t PIECE_BYTES = 256 << 10;
static size_t bytes_of_cells(const Region &region, int shift) {
    return ((std::min(PIECE_BYTES, region.outer_end - region.begin) >> shift) + 1) * sizeof(Cell);
}

// Null if no checked thread has come near.
static Cell *cell_at(const Region &region, uintptr_t address) {
    size_t offset = address - region.begin, piece = offset / PIECE_BYTES;
    return piece < region.cells.size() && region.cells[piece]
               ? region.cells[piece] + (offset % PIECE_BYTES >> region.shift)
               : nullptr;
}

static void forget_accesses(Region &region) {
    for (Cell *piece : region.cells)
        if (piece) munmap(piece, bytes_of_cells(region, region.shift));
    region.cells = {};
}

// Literals, tables and the like, which a kernel has its own copies of.
static bool in_program_image(uintptr_t address) {
    Dl_info found;
    return dladdr((const void *)address, &found);
}

// ---- Global memory: addresses are never used twice, so a pointer to freed memory stays one ----

// Allocations are mapped one after another from here, where the system puts nothing else, so nothing is reserved.
#ifdef __APPLE__
const uintptr_t ARENA = (uintptr_t)1 << 44;
#else
const uintptr_t ARENA = (uintptr_t)1 << 37; // some ARM systems have addresses of 39 bits
#endif
const size_t FENCE = 64 << 10; // a multiple of any page size
static size_t arena_used, bytes_in_use;
static __thread const char *next_name;

static bool in_arena(uintptr_t address) { return address - ARENA < arena_used; }
void name_next_allocation(const char *name) { next_name = name; }

static Region &take_region(size_t bytes, Space space) {
    size_t whole = (bytes + FENCE - 1) / FENCE * FENCE + FENCE, most = cudaDeviceProp().totalGlobalMem;
    if (bytes_in_use + bytes > most)
        stop(format("%sallocates over %zu GB, which is all that the emulated device has",
                    trial.stream ? "" : "needs a GPU: it ", most >> 30) +
                 caller(),
             trial.stream ? 1 : EXIT_NEEDS_GPU);
    char *memory = (char *)ARENA + arena_used + FENCE;
    if (mmap(memory, whole, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0) != memory)
        out_of_memory(whole);
    arena_used += whole + FENCE, bytes_in_use += bytes;
    const char *name = next_name ? next_name : "an allocation";
    next_name = nullptr;
    Region &region = add_region(name, space, memory, bytes, FENCE, whole - bytes);
    return region.allocated = bytes, region;
}

void *allocate(size_t bytes) { return (void *)take_region(bytes, GLOBAL).begin; }

void deallocate(void *memory) {
    Region *region = region_near((uintptr_t)memory);
    if (!region || region->space == FREED) return;
    munmap((char *)region->outer_begin + FENCE, region->outer_end - region->outer_begin - FENCE);
    forget_accesses(*region);
    bytes_in_use -= region->allocated, region->space = FREED, region->bytes = 0;
}

void describe_array(const char *name, const void *data, size_t bytes, bool read_only) {
    Region &region = *region_near((uintptr_t)data);
    if (region.begin != (uintptr_t)data) forget_accesses(region);
    region.name = name, region.begin = (uintptr_t)data, region.bytes = bytes, region.read_only = read_only;
}

// The __device__, __constant__ and __managed__ variables, and the stretch of the program's others that they lie among.
static vector<Region *> symbols;
static uintptr_t symbols_begin, symbols_bytes;

// It takes no lock, since a signal's handler may come here.
static Region *symbol_at(uintptr_t address) {
    auto found = std::find_if(symbols.begin(), symbols.end(), [&](Region *each) { return each->holds(address, 1); });
    return found == symbols.end() ? nullptr : *found;
}

int add_symbol(const char *name, const volatile void *data, size_t bytes, bool constant, bool managed, bool is_const) {
    Region &region = add_region(name, constant ? CONSTANT : managed ? MANAGED : GLOBAL, data, bytes, 0, 0);
    region.read_only = constant, region.by_name_only = !managed, region.is_const = is_const;
    symbols.push_back(&region);
    uintptr_t end = std::max(symbols_begin + symbols_bytes, region.begin + bytes);
    symbols_begin = symbols_bytes ? std::min(symbols_begin, region.begin) : region.begin;
    symbols_bytes = end - symbols_begin;
    return 0;
}

// On a GPU the host has a copy of its own of each such variable. It holds zeros, whatever the initializer, unless the
// variable is const.
static bool differs_on_host(const Region &variable, uintptr_t address, size_t bytes) {
    const char *from = (const char *)address;
    bytes = std::min(bytes, variable.begin + variable.bytes - address);
    return variable.written || (!variable.is_const && std::any_of(from, from + bytes, [](char byte) { return byte; }));
}

static string misused_name(const Region &variable) {
    return "is the name " + variable.name +
           ", which in host code is not the device's variable; use cudaMemcpyToSymbol, cudaMemcpyFromSymbol or "
           "cudaGetSymbolAddress";
}

// ---- Shared memory ----

const size_t DEFAULT_SHARED_BYTES = 48 << 10, MOST_SHARED_BYTES = 227 << 10;
alignas(4096) char dynamic_storage[DYNAMIC_MARGIN + MOST_SHARED_BYTES + DYNAMIC_MARGIN];
alignas(1024) __thread char unchecked_dynamic_storage[MOST_SHARED_BYTES];

// PTX's 32-bit addresses are distances from here.
static uintptr_t shared_origin() {
    return (uintptr_t)(checking ? dynamic_storage : unchecked_dynamic_storage) - (1u << 30);
}
size_t to_shared(const volatile void *pointer) { return (uint32_t)((uintptr_t)pointer - shared_origin()); }
void *from_shared(size_t address) { return (void *)(shared_origin() + (uint32_t)address); }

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
