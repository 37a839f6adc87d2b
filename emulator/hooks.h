// Code that is compiled with -fsanitize=thread calls a function before each load and store, and likewise for the other
// sanitizers. It is linked without their libraries, so the functions are these.
#ifndef HOST_HOOKS_H
#define HOST_HOOKS_H

#include "streams.h"
#include "unwritten.h"

#define CALLER ((uintptr_t)__builtin_return_address(0))

namespace emulator {

static Region no_region;
static struct PageCache { Region *region = &no_region; } page_cache[4096];
static uintptr_t harmless[1024]; // addresses that were found to be the program's own

// Null for memory that is no concern of ours.
__attribute__((noinline)) static Region *find_region(uintptr_t address, size_t size, Action action, uintptr_t pc) {
    Region *region = region_near(address);
    if (region && region->holds(address, size)) {
        // An unchecked launch may have set it unseen.
        if (region->unset && action != WRITE && *(const uint32_t *)(address / 4 * 4) == POISON)
            warn(accusation(
                "reads " + element(*region, address, size) +
                    ", which nothing has set: cudaMalloc does not clear memory, and here it is NaN or negative",
                place(pc)));
        region->unset = false;
        return page_cache[address >> 12 & 4095].region = region;
    }
    bool built_in =
        address - (uintptr_t)&threadIdx < sizeof threadIdx || address - (uintptr_t)&blockIdx < sizeof blockIdx;
    if (region || !(built_in || in_program_image(address))) bad_address(address, size, action != READ, pc);
    harmless[address % 1021] = address;
    return nullptr;
}

static void touch_symbol(Region &region, uintptr_t address, size_t size, bool writes, uintptr_t pc) {
    if (region.space == MANAGED) use_on_host(region, address, size, writes, pc);
    else if (writes || differs_on_host(region, address, size))
        fault((writes ? "writes " : "reads ") + region.name +
                  ", which in host code is not the device's variable; use " +
                  (writes ? "cudaMemcpyToSymbol" : "cudaMemcpyFromSymbol"),
              place(pc));
}

__attribute__((noinline)) static void touch_from_host(uintptr_t address, size_t size, bool writes, uintptr_t pc) {
    if (!in_arena(address)) {
        if (Region *symbol = symbol_at(address)) touch_symbol(*symbol, address, size, writes, pc);
        else if (!writes && address - unwritten.begin < unwritten.bytes) read_unwritten(address, size, pc);
        return;
    }
    static __thread Region *last;
    Region *region = last && last->holds(address, size) ? last : region_near(address);
    if (!region || !region->holds(address, size)) bad_address(address, size, writes, pc);
    last = region;
    if (region->space == GLOBAL)
        fault((writes ? "writes " : "reads ") + element(*region, address, size) +
                  ", which is device memory; only kernels and cudaMemcpy may",
              place(pc));
    use_on_host(*region, address, size, writes, pc);
}

// An unchecked thread is in checked code if it has called through a pointer, or into another object.
__attribute__((noinline)) static void touch_unchecked(uintptr_t address) {
    const Region *region = in_arena(address) ? nullptr : region_near(address);
    if (region && region->space == SHARED)
        give_up("a function that is called through a pointer has shared memory of its own; set MLPC_CHECK=all");
}

template <Action ACTION>
__attribute__((noinline)) static void touch_checked(uintptr_t address, size_t size, uintptr_t pc, bool atomic,
                                                    Access flags) {
    effort++;
    if (address - stacks < ALL_STACKS_BYTES || address - (uintptr_t)kernel_arguments < sizeof kernel_arguments) return;
    Region *region = page_cache[address >> 12 & 4095].region;
    if (!region->holds(address, size)) {
        if (address && harmless[address % 1021] == address) return;
        region = find_region(address, size, ACTION, pc);
        if (!region) return;
    }
    if (!atomic) current->polls = 0;
    if (ACTION != READ) {
        settle_write();
        if (region->read_only) fault("writes to the input " + region->name + ", which must stay as it is", place(pc));
    }
    bool shared = region->space == SHARED;
    if (shared && region->last_block != block_start) open_shared(*region, block_start, launch_start);
    if (!shared) use_in_kernel(*region, address, size, ACTION, pc);
    if (counts_file && region->space != CONSTANT)
        record_access(shared ? SHARED_LOAD + ACTION : ACTION, address, size, pc);
    if (ACTION == READ && shared && !atomic && watch_tile_read(*region, address, size, pc)) return;
    if (!region->read_only) watch<ACTION>(*region, address, size, pc, atomic, flags);
}

// Host code comes through here too, on all its accesses, so this must stay small.
template <Action ACTION>
__attribute__((always_inline)) static inline void touch(const volatile void *pointer, size_t size, uintptr_t pc,
                                                        bool atomic = false, Access flags = 0) {
    uintptr_t address = (uintptr_t)pointer;
    if (checking) touch_checked<ACTION>(address, size, pc, atomic, flags);
    else if (current) touch_unchecked(address);
    else if (in_arena(address) || address - unwritten.begin < unwritten.bytes ||
             address - symbols_begin < symbols_bytes)
        touch_from_host(address, size, ACTION != READ, pc);
}

__attribute__((noinline)) static void enter_block(uintptr_t pc) {
    size_t depth = (char *)current->stack - (char *)__builtin_frame_address(0);
    running.kernel->stack_bytes = std::max(running.kernel->stack_bytes, depth);
    effort++;
    static int after_race;
    if (!race.empty() && ++after_race > 1 << 22) stop(race); // which may have made a loop endless
    if (counts_file) record_block(pc);
}

static void touch_range(const void *address, size_t size, bool writes, uintptr_t pc) {
    if (size && writes) touch<WRITE>(address, size, pc);
    else if (size) touch<READ>(address, size, pc);
}

static void read_volatile(const void *address, size_t size, uintptr_t pc) {
    if (checking && (uintptr_t)address - stacks >= ALL_STACKS_BYTES) {
        poll((uintptr_t)address, pc);
        const Region *region = region_near((uintptr_t)address);
        running.kernel->polls |= current->polls > 1 || (region && region->space != SHARED);
    }
    touch<READ>(address, size, pc, true);
}

// After a fence, a volatile write is taken to raise a flag. Without one it is as plain as any other.
static void write_volatile(const void *address, size_t size, uintptr_t pc) {
    if (checking && current->fenced[0]) touch<ATOMIC>(address, size, pc, true);
    else touch_range(address, size, true, pc);
}

// Where a thread's own variables lie is the compiler's choice, and nvcc's would differ.
void require_aligned(const void *address, size_t bytes, const char *file, int line) {
    uintptr_t past = (uintptr_t)address % bytes;
    if (past && checking && (uintptr_t)address - stacks >= ALL_STACKS_BYTES)
        fault(
            format("misaligned address: a vector of %zu bytes must start on a multiple of its size, and this one is %d "
                   "bytes past one",
                   bytes, (int)past),
            place(file, line));
}

static void refuse_in_kernel() {
    if (current) unsupported("malloc or new in a kernel");
}

struct SourceLocation { // the start of what UndefinedBehaviorSanitizer passes
    const char *file;
    uint32_t line, column;
};
struct TypeName {
    uint16_t kind, info;
    char name[1];
};
struct Finding {
    SourceLocation at;
    const TypeName *type, *second_type;
};

// Whether the array that a finding is about is in shared memory. There tile[0][i] may run on into the next row, as on a
// GPU, and the margins catch the rest. The finding has only a type and a place, so this reads the source line.
static bool has_margins(const Finding &found, int index) {
    static std::map<const Finding *, size_t> bytes_of;
    if (!bytes_of.count(&found)) {
        char line[1024] = "";
        FILE *source = fopen(found.at.file, "r");
        for (uint32_t i = 0; source && i < found.at.line && fgets(line, sizeof line, source);)
            i += !!strchr(line, '\n');
        if (source) fclose(source);
        const char *extent = strchr(found.type->name, '[');
        bytes_of[&found] = 0;
        for (const auto &[end, region] : regions())
            if (extent && strstr(line, (region.name + "[").c_str()) &&
                region.row_length == strtoul(extent + 1, nullptr, 10))
                bytes_of[&found] = region.bytes;
    }
    return index >= 0 && (size_t)index < bytes_of[&found];
}

} // namespace emulator

#define HOST_HOOKS(size)                                                                                               \
    void __tsan_read##size(void *at) { emulator::touch<emulator::READ>(at, size, CALLER); }                            \
    void __tsan_write##size(void *at) { emulator::touch<emulator::WRITE>(at, size, CALLER); }                          \
    void __tsan_unaligned_read##size(void *at) { emulator::touch_range(at, size, false, CALLER); }                     \
    void __tsan_unaligned_write##size(void *at) { emulator::touch_range(at, size, true, CALLER); }                     \
    void __tsan_volatile_read##size(void *at) { emulator::read_volatile(at, size, CALLER); }                           \
    void __tsan_volatile_write##size(void *at) { emulator::write_volatile(at, size, CALLER); }                         \
    void __tsan_unaligned_volatile_read##size(void *at) { emulator::read_volatile(at, size, CALLER); }                 \
    void __tsan_unaligned_volatile_write##size(void *at) { emulator::write_volatile(at, size, CALLER); }

// The atomics of host code, as in a std::shared_ptr.
// NOLINTBEGIN(bugprone-macro-parentheses): T is a type
#define HOST_FETCH(bits, T, name, builtin)                                                                             \
    T __tsan_atomic##bits##_##name(T *at, T value, int) { return builtin(at, value, __ATOMIC_SEQ_CST); }
#define HOST_CPU_ATOMICS(bits, T)                                                                                      \
    T __tsan_atomic##bits##_load(T *at, int) { return __atomic_load_n(at, __ATOMIC_SEQ_CST); }                         \
    void __tsan_atomic##bits##_store(T *at, T value, int) { __atomic_store_n(at, value, __ATOMIC_SEQ_CST); }           \
    HOST_FETCH(bits, T, exchange, __atomic_exchange_n)                                                                 \
    HOST_FETCH(bits, T, fetch_add, __atomic_fetch_add)                                                                 \
    HOST_FETCH(bits, T, fetch_sub, __atomic_fetch_sub)                                                                 \
    T __tsan_atomic##bits##_compare_exchange_val(T *at, T old, T value, int, int) {                                    \
        return __sync_val_compare_and_swap(at, old, value);                                                            \
    }                                                                                                                  \
    int __tsan_atomic##bits##_compare_exchange_strong(T *at, T *old, T value, int, int) {                              \
        return __atomic_compare_exchange_n(at, old, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);                 \
    }
// NOLINTEND(bugprone-macro-parentheses)

extern "C" {
HOST_HOOKS(1)
HOST_HOOKS(2)
HOST_HOOKS(4)
HOST_HOOKS(8)
HOST_HOOKS(16)
HOST_CPU_ATOMICS(8, uint8_t)
HOST_CPU_ATOMICS(32, uint32_t)
HOST_CPU_ATOMICS(64, uint64_t)
void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_init() {}
void __tsan_func_entry(void *) {}
void __tsan_func_exit() {}
void __tsan_vptr_read(void *) {}
void __tsan_vptr_update(void *, void *) {}
void __tsan_read_range(void *at, size_t size) { emulator::touch_range(at, size, false, CALLER); }
void __tsan_write_range(void *at, size_t size) { emulator::touch_range(at, size, true, CALLER); }

void *__tsan_memmove(void *to, const void *from, size_t size) {
    emulator::touch_range(from, size, false, CALLER), emulator::touch_range(to, size, true, CALLER);
    return memmove(to, from, size);
}
void *__tsan_memcpy(void *to, const void *from, size_t size) {
    emulator::touch_range(from, size, false, CALLER), emulator::touch_range(to, size, true, CALLER);
    return memmove(to, from, size);
}
void *__tsan_memset(void *to, int byte, size_t size) {
    emulator::touch_range(to, size, true, CALLER);
    return memset(to, byte, size);
}

void *__tsan_malloc(size_t size) { return emulator::refuse_in_kernel(), malloc(size); }
void *__tsan__Znwm(size_t size) { return emulator::refuse_in_kernel(), operator new(size); }
void *__tsan__Znam(size_t size) { return emulator::refuse_in_kernel(), operator new[](size); }

// What unchecked code calls for printf.
int __tsan_printf(const char *pattern, ...) {
    emulator::take_turn();
    va_list arguments;
    va_start(arguments, pattern);
    int count = vprintf(pattern, arguments);
    va_end(arguments);
    return count;
}

// What assert() calls in the GNU C library, and in Apple's.
void __tsan___assert_fail(const char *condition, const char *file, unsigned line, const char *) {
    emulator::fault(format("assert(%s) fails", condition), emulator::place(file, (int)line));
}
void __tsan___assert_rtn(const char *function, const char *file, int line, const char *condition) {
    __tsan___assert_fail(condition, file, line, function);
}

void __sanitizer_cov_trace_pc() {
    if (emulator::checking) emulator::enter_block(CALLER);
}

// Host code may do as the CPU allows.
void __ubsan_handle_type_mismatch_v1(const emulator::Finding *found, uintptr_t address) {
    if (emulator::checking)
        emulator::fault(format("misaligned address: a %s must start on a multiple of its size, and this one is %d "
                               "bytes past a multiple of 16",
                               found->type->name, (int)(address % 16)),
                        emulator::place(found->at.file, (int)found->at.line));
}
void __ubsan_handle_out_of_bounds(const emulator::Finding *found, uintptr_t index) {
    if (!emulator::checking) return;
    std::string what = format("out of bounds: index %d of an array of type %s", (int)index, found->type->name);
    std::string where = emulator::place(found->at.file, (int)found->at.line);
    if (!emulator::has_margins(*found, (int)index)) emulator::fault(what, where);
    if (emulator::suspicion.empty()) emulator::suspicion = emulator::accusation(what, where);
}

// A GPU converts a float that is out of an integer's range to the nearest end of it. So do ARM64, and clang with a
// flag. GCC for x86-64 calls this first, and annotate.h adds code that puts `saturated` in the place of `overflowed`.
__thread int64_t mlpc_overflowed, mlpc_saturated;
void __ubsan_handle_float_cast_overflow(const emulator::Finding *found, uint64_t bits) {
    using namespace emulator;
    const TypeName *from = found->type, *to = found->second_type;
    int width = 1 << (to->info >> 1), is_signed = to->info & 1;
    if (!current || from->info > 64 || width < 32 || width > 64) return;
    double value = from->info == 32 ? bits_as<float>(bits) : bits_as<double>(bits);
    uint64_t top = (uint64_t)1 << (width - 1), result = value < 0   ? (is_signed ? top : 0)
                                                        : is_signed ? top - 1
                                                                    : 2 * top - 1;
    if (isnan(value)) result = from->info == 32 && width == 32 ? 0 : top;
    if (width == 64 && !is_signed && value > 0) value -= 0x1p63, result ^= top; // as the compiler's code does
    mlpc_overflowed = width == 32 && is_signed ? (int64_t)top : fabs(value) < 0x1p63 ? (int64_t)value : INT64_MIN;
    mlpc_saturated = (int64_t)result;
}
void __ubsan_handle_shift_out_of_bounds(const emulator::Finding *found, uintptr_t, uintptr_t by) {
    if (emulator::checking)
        emulator::suspect_aloud(emulator::accusation(
            format("shifts a %s by %d bits, which C++ leaves undefined; a GPU's result differs from this CPU's",
                   found->type->name, (int)by),
            emulator::place(found->at.file, (int)found->at.line)));
}
}

#endif
