// Finds races by order, not by luck. Every word remembers its last write, its last atomic and two of its reads, each
// with a thread and a time. Time advances whenever threads synchronize, so an earlier access is *ordered* before the
// present one if a barrier, a __syncwarp, or a fence and an atomic lie between the two times and join the two threads.
#ifndef HOST_RACES_H
#define HOST_RACES_H

#include "memory.h"

namespace emulator {

// From the top: 30 bits of time, 10 of the thread's number, a mark, and 23 bits of the place. The mark is on an atomic
// that accumulates, and on a volatile read.
typedef uint64_t Access;
const Access MARKED = 1 << 23, THREAD_BITS = (Access)1023 << 24;
static uintptr_t code_start;
static uint32_t time_of(Access access) { return (uint32_t)(access >> 34); }
static int thread_of(Access access) { return (int)(access >> 24 & 1023); }
static uintptr_t pc_of(Access access) { return code_start + (access & (MARKED - 1)); }

struct Cell {
    Access write, atomic, read[2];
};
enum Action { READ, WRITE, ATOMIC };

static uint32_t now = 1, launch_start, block_start, last_barrier;
static vector<std::pair<uint32_t, uint3>> blocks_started;

// When each lane last heard from each other lane of its warp. A shuffle or a vote tells it only that the other's reads
// are over; a __syncwarp covers writes too. `whole` stands for all pairs at once.
struct WarpClock {
    uint32_t whole, pair[32][32];
};
static WarpClock warp_clocks[2][32]; // by READ or WRITE, and by warp

// A fence and then an atomic publish what the block did before the fence, to whoever sees that atomic or a later one.
struct Release {
    uint32_t block_start, fence, time;
};
static vector<Release> releases[2]; // to the block, and to the device

static Access stamp(uintptr_t pc) { return (Access)now << 34 | current->identity | ((pc - code_start) & (MARKED - 1)); }

// ---- Synchronization ----

static void order_launch() {
    if (now > 1 << 29) {
        for (auto &[end, region] : regions()) forget_accesses(region), region.last_block = 0;
        memset(warp_clocks, 0, sizeof warp_clocks);
        now = 1;
    }
    launch_start = ++now;
    code_start = sites().front().pc;
    blocks_started.clear(), releases[0].clear(), releases[1].clear();
}

static void order_block() {
    block_start = last_barrier = ++now;
    blocks_started.emplace_back(now, blockIdx);
}

static bool fences_seen; // in this block, or before it in a way that it has learned of

// Threads that meet pool what they know.
static void pool_fences(Thread *first, int count, unsigned lanes) {
    if (!fences_seen) return;
    uint32_t fenced[2] = {}, acquired = 0;
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < count; i++) {
            if (!(lanes >> i % 32 & 1)) continue;
            Thread &thread = first[i];
            for (int scope = 0; scope < 2; scope++)
                thread.fenced[scope] = fenced[scope] = std::max(fenced[scope], thread.fenced[scope]);
            thread.acquired = acquired = std::max(acquired, thread.acquired);
        }
}

static void order_barrier(int count) {
    last_barrier = ++now;
    pool_fences(threads, count, ~0u);
}

static void order_lanes(Thread *warp, int count, unsigned lanes, bool everyone, bool writes_too) {
    now++;
    pool_fences(warp, count, lanes);
    for (int action = READ; action <= (writes_too ? WRITE : READ); action++) {
        WarpClock &clock = warp_clocks[action][warp->number / 32];
        if (everyone) {
            clock.whole = now;
            continue;
        }
        uint32_t known[32] = {};
        for (unsigned left = lanes; left; left &= left - 1)
            for (int other = 0; other < 32; other++)
                known[other] =
                    lanes >> other & 1 ? now : std::max(known[other], clock.pair[__builtin_ctz(left)][other]);
        for (unsigned left = lanes; left; left &= left - 1)
            memcpy(clock.pair[__builtin_ctz(left)], known, sizeof known);
    }
}

void fence(bool whole_device) {
    fences_seen = true;
    current->fenced[0] = ++now;
    if (whole_device) current->fenced[1] = now;
}

static void publish() {
    if (!current->fenced[0]) return;
    now++;
    for (int scope = 0; scope < 2; scope++)
        if (current->fenced[scope] > (releases[scope].empty() ? 0 : releases[scope].back().fence))
            releases[scope].push_back({block_start, current->fenced[scope], now});
}

// ---- Order ----

// When the memory's contents began to matter.
static inline uint32_t horizon_of(const Region &region) { return region.space == SHARED ? block_start : launch_start; }

// The common cases.
static inline bool plainly_ordered(Access earlier, uint32_t horizon) {
    uint32_t time = time_of(earlier);
    return time < horizon ||
           (time >= block_start && (time < last_barrier || (earlier & THREAD_BITS) == current->identity));
}

static bool ordered(Access earlier, Action action) {
    uint32_t time = time_of(earlier);
    int other = thread_of(earlier), me = current->number;
    if (time >= block_start && other / 32 == me / 32) {
        const WarpClock &clock = warp_clocks[action == WRITE][me / 32];
        if (time < clock.whole || time < clock.pair[me % 32][other % 32]) return true;
    }
    if (action == ATOMIC && time <= current->acquired) return true;
    const vector<Release> &all = releases[time < block_start];
    auto first = std::partition_point(all.begin(), all.end(), [&](const Release &r) { return r.fence <= time; });
    return first != all.end() && first->block_start <= time && first->time <= current->acquired;
}

struct Conflict {
    const Region *region;
    uintptr_t address;
    size_t size;
    Access earlier, later;
    Action earlier_action, later_action;
    bool both_update; // each thread reads the word and then writes it
};

static const char *cure(const Conflict &c) {
    bool same_block = time_of(c.earlier) >= block_start;
    if (c.both_update) return "Each reads, changes and writes it, so updates get lost: use atomicAdd, or a reduction.";
    if (c.earlier_action == ATOMIC && c.later_action == ATOMIC)
        return "An atomic of a block's scope is atomic only within that block: use the one without _block.";
    if (!same_block && c.earlier_action == WRITE && c.later_action == WRITE)
        return "Give each element to one thread only, or combine the values with atomics.";
    if (!same_block)
        return "Blocks run in any order, and __syncthreads() does not join them: use a second kernel (or a memset "
               "before this one), or let every thread that wrote pass __threadfence() before an atomic counter says "
               "so.";
    if (c.earlier_action == WRITE && c.later_action == WRITE && pc_of(c.earlier) == pc_of(c.later))
        return "Give each element to one thread only; if they are meant to take turns, put __syncthreads() between.";
    if (c.earlier_action != c.later_action && place(pc_of(c.earlier)) == place(pc_of(c.later)))
        return "Put __syncthreads() between the two. Where one statement does both, read into a variable, "
               "__syncthreads(), and then write.";
    if (thread_of(c.earlier) / 32 != thread_of(c.later) / 32)
        return "Put __syncthreads() between the two; they are in different warps, so __syncwarp() is not enough.";
    return "Put __syncthreads() between the two, or __syncwarp() if only one warp shares the data: even the lanes of "
           "a warp need not move in step.";
}

static string describe(const Conflict &c) {
    auto side = [](Access access, Action action) {
        auto after = std::partition_point(blocks_started.begin(), blocks_started.end(),
                                          [&](const auto &block) { return block.first <= time_of(access); });
        const char *const VERBS[] = {"reads it", "writes it", "updates it atomically"};
        return format("  %s %s at %s\n", who(unflatten(thread_of(access), blockDim), after[-1].second).c_str(),
                      VERBS[action], place(pc_of(access)).c_str());
    };
    return format("race in %s on %s, in %s memory:\n", running.kernel->name,
                  element(*c.region, c.address, c.size).c_str(), c.region->space == SHARED ? "shared" : "global") +
           side(c.earlier, c.earlier_action) + side(c.later, c.later_action) + cure(c);
}

// A write that repeats another does no harm, as when every lane stores the same result. Its value is known only once it
// has been done, so the judgement waits until the thread next writes or yields.
static struct {
    Conflict conflict;
    size_t size;
    char before[16];
} doubtful;

static inline void settle_write() {
    if (!doubtful.size) return;
    if (memcmp(doubtful.before, (const void *)doubtful.conflict.address, doubtful.size) != 0)
        stop(describe(doubtful.conflict));
    doubtful.size = 0;
}

// The first write since the threads last met repeats nothing: if it leaves the word as it was, that is the data's luck.
static bool may_repeat(const Conflict &c, const Cell &cell) {
    if (c.later_action != WRITE || c.earlier_action == ATOMIC || c.size > sizeof doubtful.before) return false;
    return time_of(cell.write) >= last_barrier || !plainly_ordered(cell.write, horizon_of(*c.region));
}

__attribute__((noinline)) static void judge(Conflict c, const Cell &cell) {
    if (ordered(c.earlier, c.earlier_action)) return;
    for (Access read : cell.read)
        c.both_update |= c.earlier_action == WRITE && c.later_action == READ && pc_of(read) == pc_of(c.later) &&
                         thread_of(read) == thread_of(c.earlier) && time_of(read) == time_of(c.earlier) &&
                         place(pc_of(read)) == place(pc_of(c.earlier));
    if (c.earlier_action != WRITE && c.later_action != WRITE && !((c.earlier | c.later) & MARKED)) {
        // A peek before atomicCAS or atomicMax is an idiom, and a stale value only costs another try.
        if (suspicion.empty()) suspicion = describe(c);
    } else if (may_repeat(c, cell)) {
        if (doubtful.size) return;
        doubtful.conflict = c, doubtful.size = c.size;
        memcpy(doubtful.before, (const void *)c.address, c.size);
    } else {
        stop(describe(c));
    }
}

// ---- Accesses ----

// Cells start as words, and become as small as the smallest access.
__attribute__((noinline)) static void fit_cells(Region &region, uintptr_t offset_or_size) {
    int shift = std::min(region.shift, __builtin_ctzl(offset_or_size));
    size_t most = &region == &dynamic_region() ? MOST_SHARED_BYTES : region.bytes, count = (most >> shift) + 1;
    Cell *cells = (Cell *)map_pages(count * sizeof(Cell));
    for (size_t i = 0; region.cells && i < count; i++) {
        const Cell &old = region.cells[i >> (region.shift - shift)];
        if (time_of(std::max({old.write, old.atomic, old.read[0]})) >= launch_start) cells[i] = old;
    }
    forget_accesses(region);
    region.cells = cells, region.cell_bytes = count * sizeof(Cell), region.shift = shift;
}

__attribute__((noinline)) static void suspect_unset(const Region &region, uintptr_t address, size_t size,
                                                    uintptr_t pc) {
    if (suspicion.empty())
        suspicion = accusation("reads " + element(region, address, size) + ", which no thread has written", place(pc));
}

// A volatile read is `atomic` too: it may poll a flag.
template <Action ACTION>
static inline void watch(Region &region, uintptr_t address, size_t size, uintptr_t pc, bool atomic, Access flags = 0) {
    uintptr_t offset = address - region.begin;
    if (!region.cells || (offset | size) & ((1 << region.shift) - 1)) fit_cells(region, offset | size);
    uint32_t horizon = horizon_of(region);
    if (ACTION == ATOMIC) publish();
    Access me = stamp(pc) | flags;
    for (Cell *cell = region.cells + (offset >> region.shift), *end = cell + (size >> region.shift); cell < end;
         cell++) {
        auto against = [&](Access earlier, Action action) {
            if (!plainly_ordered(earlier, horizon))
                judge({&region, address, size, earlier, me, action, ACTION, false}, *cell);
        };
        if (atomic && time_of(cell->atomic) >= horizon)
            current->acquired = std::max(current->acquired, time_of(cell->atomic)), fences_seen = true;
        against(cell->write, WRITE);
        if (!atomic) against(cell->atomic, ATOMIC);
        if (ACTION != READ)
            for (Access read : cell->read)
                if (ACTION == WRITE || !(read & MARKED)) against(read, READ);
        if (ACTION != WRITE && region.space == SHARED && time_of(cell->write) < horizon &&
            time_of(cell->atomic) < horizon)
            suspect_unset(region, address, size, pc);
        if (ACTION == WRITE) cell->write = me;
        else if (ACTION == ATOMIC) cell->atomic = me;
        else cell->read[!plainly_ordered(cell->read[0], horizon)] = me | (atomic ? MARKED : 0);
    }
}

// A shortcut for the commonest access of all: a read of a word of shared memory that was written before the last
// barrier. Returns whether this was one.
__attribute__((always_inline)) static inline bool watch_tile_read(Region &region, uintptr_t address, size_t size,
                                                                  uintptr_t pc) {
    uintptr_t offset = address - region.begin;
    if (size != 4 || region.shift != 2 || !region.cells || offset % 4) return false;
    Cell &cell = region.cells[offset / 4];
    uint32_t written = time_of(cell.write);
    if (written < block_start || written >= last_barrier || time_of(cell.atomic) >= last_barrier) return false;
    cell.read[!plainly_ordered(cell.read[0], block_start)] = stamp(pc);
    return true;
}

// Call before an atomic of a block's scope, to which another block's atomics are as plain writes.
static void watch_scope(const Region *region, uintptr_t address, size_t size, uintptr_t pc) {
    if (!region || region->space == SHARED || !region->cells || !region->holds(address, size)) return;
    Access earlier = region->cells[(address - region->begin) >> region->shift].atomic;
    if (time_of(earlier) >= launch_start && time_of(earlier) < block_start && !ordered(earlier, WRITE))
        stop(describe({region, address, size, earlier, stamp(pc), ATOMIC, ATOMIC, false}));
}

} // namespace emulator

#endif
