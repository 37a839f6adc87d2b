// Just enough of CUDA, and of mlpc/ptx.cuh, to run fast/resident/ on the host. Its blocks wait for each other, so
// unlike under the checker every thread of the grid is alive at once: each is a fiber, and they take turns in a random
// order.
#ifndef TESTS_CUDA_FIBERS_H
#define TESTS_CUDA_FIBERS_H

#include "mlpc/random.h"

#include <algorithm>
#include <functional>
#include <ucontext.h>
#include <vector>

#define MLPC_PTX_CUH
#define __global__
#define __device__
#define __grid_constant__
#define __launch_bounds__(...)
#define __logf logf
using std::max;
using std::min;

struct float2 {
    float x, y;
};
struct float4 {
    float x, y, z, w;
};
struct uint2 {
    uint32_t x, y;
};
struct uint4 {
    uint32_t x, y, z, w;
};
struct int2 {
    int x, y;
};
struct Index {
    unsigned x;
};
static Index threadIdx, blockIdx, blockDim, gridDim;

// ---- fp16 ----

struct __half {
    uint16_t bits;
};

static __half __float2half(float value) {
    int exponent = max(ilogbf(value), -14), magnitude = isnan(value) ? 0x7fff : 0x7c00;
    if (fabsf(value) < 65520) magnitude = (exponent + 14) * 1024 + (int)rintf(ldexpf(fabsf(value), 10 - exponent));
    return {(uint16_t)(magnitude | (signbit(value) ? 0x8000 : 0))};
}

static float widen(uint32_t bits) {
    int magnitude = (int)(bits & 0x7fff), exponent = max(magnitude / 1024, 1);
    float value =
        magnitude >= 0x7c00 ? NAN : (float)(magnitude - (exponent - 1) * 1024) * (float)(1 << exponent) / (1 << 25);
    return bits & 0x8000 ? -value : value;
}

static uint32_t pack(float low, float high) { return __float2half(low).bits | (uint32_t)__float2half(high).bits << 16; }
static float2 unpack(uint32_t pair) { return {widen(pair), widen(pair >> 16)}; }

// ---- Threads ----

struct Barrier {
    int waiting, round;
};
struct Warp {
    Barrier barrier;
    float values[2][32][12]; // what the lanes bring to an exchange; exchanges alternate between the two
    const void *rows[2][32];
};
struct Block {
    Barrier barriers[16];
    Warp warps[12];
    std::vector<uint4> shared;
};
struct Fiber {
    ucontext_t context;
    std::vector<char> stack;
    const Barrier *barrier; // that it waits at,
    int round;              //   until this is over
    bool done;
};
static ucontext_t scheduler;
static Fiber *fiber;
static Block *block, *first_block;
static Barrier cluster_barrier;
static char *dynamic_shared;
static std::function<void()> thread_body;

static void yield() { swapcontext(&fiber->context, &scheduler); }

// Returns whether this thread was the last.
static bool arrive(Barrier *barrier, int threads) {
    if (++barrier->waiting < threads) return false;
    *barrier = {0, barrier->round + 1};
    return true;
}

static void wait_at(Barrier *barrier, int threads) {
    fiber->barrier = barrier, fiber->round = barrier->round;
    if (!arrive(barrier, threads)) yield();
    fiber->barrier = NULL;
}

static Warp &my_warp() { return block->warps[threadIdx.x / 32]; }
static void __syncthreads() { wait_at(block->barriers, (int)blockDim.x); }
static void sync_warps(int barrier, int warps) { wait_at(block->barriers + barrier, 32 * warps); }
static void signal_warps(int barrier, int warps) { arrive(block->barriers + barrier, 32 * warps), yield(); }
static void sync_cluster() { wait_at(&cluster_barrier, (int)(gridDim.x * blockDim.x)); }
static void __syncwarp() { wait_at(&my_warp().barrier, 32); }

// Returns false if the blocks never finish.
static bool run_grid(int blocks, int warps, int shared_bytes, const std::function<void()> &body) {
    std::vector<Block> grid(blocks);
    std::vector<Fiber> fibers(32 * (size_t)warps * blocks);
    thread_body = body, first_block = grid.data(), gridDim.x = blocks, blockDim.x = 32 * warps;
    for (Block &b : grid) b.shared.assign(shared_bytes / 16, {~0u, ~0u, ~0u, ~0u});
    for (Fiber &f : fibers) {
        f.stack.resize(16 << 10);
        getcontext(&f.context);
        f.context.uc_stack = {f.stack.data(), 0, f.stack.size()}, f.context.uc_link = &scheduler;
        makecontext(
            &f.context, [] { thread_body(), fiber->done = true; }, 0);
    }
    size_t left = fibers.size();
    for (uint64_t turn = 0; left && turn < 1000 * fibers.size(); turn++) {
        size_t warp = random_bits(1, turn) % ((size_t)warps * blocks);
        block = &grid[warp / warps], blockIdx.x = warp / warps, dynamic_shared = (char *)block->shared.data();
        for (bool polling = false, moved = true; moved && !polling;) { // a warp runs as far ahead as it can
            moved = false;
            for (int lane = 0; lane < 32; lane++) {
                fiber = &fibers[32 * warp + lane], threadIdx.x = 32 * (warp % warps) + lane;
                if (fiber->done || (fiber->barrier && fiber->barrier->round == fiber->round)) continue;
                swapcontext(&scheduler, &fiber->context);
                moved = true, left -= fiber->done, polling |= !fiber->barrier;
            }
        }
    }
    return !left;
}

// ---- What a warp does together ----

static auto exchange(std::initializer_list<float> mine) {
    Warp &warp = my_warp();
    auto values = warp.values[warp.barrier.round % 2];
    std::copy(mine.begin(), mine.end(), values[threadIdx.x % 32]);
    __syncwarp();
    return values;
}

const unsigned ALL_LANES = ~0u;

static float warp_sum(float value, int lanes) {
    for (int bit = 1; bit < lanes; bit *= 2) value += exchange({value})[threadIdx.x % 32 ^ bit][0];
    return value;
}

static float warp_max(float value, int lanes) {
    for (int bit = 1; bit < lanes; bit *= 2) value = fmaxf(value, exchange({value})[threadIdx.x % 32 ^ bit][0]);
    return value;
}

static int __shfl_sync(unsigned, unsigned value, int lane) { return (int)exchange({(float)value})[lane][0]; }
static float __shfl_xor_sync(unsigned, float value, int bits) { return exchange({value})[threadIdx.x % 32 ^ bits][0]; }
static bool __any_sync(unsigned, bool vote) { return warp_max(vote, 32) > 0; }

static void mma(float4 &c, uint4 a, uint32_t top, uint32_t bottom) {
    auto lanes =
        exchange({widen(a.x), widen(a.x >> 16), widen(a.y), widen(a.y >> 16), widen(a.z), widen(a.z >> 16), widen(a.w),
                  widen(a.w >> 16), widen(top), widen(top >> 16), widen(bottom), widen(bottom >> 16)});
    for (int e = 0; e < 4; e++) {
        int g = threadIdx.x % 32 / 4, col = threadIdx.x % 4 * 2 + e % 2;
        for (int k = 0; k < 16; k++)
            (&c.x)[e] += lanes[4 * g + k % 8 / 2][k / 8 * 4 + e / 2 * 2 + k % 2] *
                         lanes[4 * col + k % 8 / 2][8 + k / 8 * 2 + k % 2];
    }
}

template <bool TRANSPOSED>
static uint4 load_blocks(const void *row) {
    if ((uintptr_t)row % 16 || (size_t)((const char *)row - dynamic_shared) >= 16 * block->shared.size())
        fail("ldmatrix is given a bad address");
    Warp &warp = my_warp();
    const void **rows = warp.rows[warp.barrier.round % 2];
    rows[threadIdx.x % 32] = row;
    __syncwarp();
    auto at = [&](int i, int r, int c) {
        return (uint32_t)((const __half *)rows[8 * i + (TRANSPOSED ? c : r)])[TRANSPOSED ? r : c].bits;
    };
    int g = threadIdx.x % 32 / 4, col = threadIdx.x % 4 * 2;
    auto pair = [&](int i) { return at(i, g, col) | at(i, g, col + 1) << 16; };
    return {pair(0), pair(1), pair(2), pair(3)};
}

static uint4 identity_operand() {
    uint32_t g = threadIdx.x % 32 / 4, q = threadIdx.x % 4, diagonal = pack(g == 2 * q, g == 2 * q + 1);
    return {diagonal, 0, 0, diagonal};
}

static void transpose(uint32_t &first, uint32_t &second, uint4 = {}) {
    auto lanes = exchange({widen(first), widen(first >> 16), widen(second), widen(second >> 16)});
    int g = threadIdx.x % 32 / 4, from = threadIdx.x % 4 * 8 + g / 2;
    first = pack(lanes[from][g % 2], lanes[from + 4][g % 2]);
    second = pack(lanes[from][2 + g % 2], lanes[from + 4][2 + g % 2]);
}

// ---- A grid that is one cluster. What is sent arrives at once ----

#define CODE_HAS_CLUSTERS true

struct Mbarrier {
    uint8_t arrivals, missing, phase;
    int bytes;

    void count(int arrived, int more_bytes) {
        missing -= arrived, bytes += more_bytes;
        if (!missing && !bytes) missing = arrivals, phase ^= 1;
    }
};

static void mbarrier_init(uint64_t *barrier, uint8_t arrivals) { *(Mbarrier *)barrier = {arrivals, arrivals, 0, 0}; }
static void mbarrier_expect(uint64_t *barrier, int bytes) { ((Mbarrier *)barrier)->count(1, bytes); }
static void mbarrier_wait(uint64_t *barrier, int phase) {
    while (((Mbarrier *)barrier)->phase == (phase & 1)) yield();
}

static void copy_to_block(void *to, const void *from, int bytes, uint64_t *barrier, int number) {
    auto there = [&](void *here) {
        return (char *)first_block[number].shared.data() + ((char *)here - dynamic_shared);
    };
    memcpy(there(to), from, bytes);
    ((Mbarrier *)there(barrier))->count(0, -bytes);
}
static void copy_to_cluster(void *to, const void *from, int bytes, uint64_t *barrier) {
    for (int number = 0; number < (int)gridDim.x; number++) copy_to_block(to, from, bytes, barrier, number);
}
template <class T>
static void store_to_block(T *to, T value, uint64_t *barrier, int number) {
    copy_to_block(to, &value, sizeof value, barrier, number);
}

// ---- What a thread does alone ----

static void store_to_l2(uint4 *to, uint4 v) { *to = v; }
static uint4 load_from_l2(const uint4 *from) { return yield(), *from; }
static uint32_t multiply_pairs(uint32_t a, uint32_t b) {
    return pack(widen(a) * widen(b), widen(a >> 16) * widen(b >> 16));
}
static uint32_t relu_slopes(uint32_t pair) { return pack(widen(pair) > 0, widen(pair >> 16) > 0); }
static uint32_t relu_pair(uint32_t pair) { return multiply_pairs(pair, relu_slopes(pair)); }
static uint32_t pack_relu(float low, float high) { return relu_pair(pack(low, high)); }
static uint4 __ldg(const uint4 *from) { return *from; }
static void prefetch_to_l2(const void *) {}
template <class T>
static T load_in_order(const T *from) {
    return *from;
}
template <int NUMBER>
static void stop_reordering(int) {}
static void keep(float &) {}
static void start_copy(__half *to, const __half *from, int, bool) { memcpy(to, from, 16); }
static void __pipeline_commit() {}
static void __pipeline_wait_prior(int) {}
static void atomicAdd(unsigned long long *total, unsigned long long value) { *total += value; }
static uint32_t opaque(uint32_t value) { return value; }
static float quick_exp(float x) { return expf(x); }
static float quick_reciprocal(float x) { return 1 / x; }

#endif
