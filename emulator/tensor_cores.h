// The one model of the tensor cores, for WMMA and for mma.sync, and the copies that feed them.
#ifndef HOST_TENSOR_CORES_H
#define HOST_TENSOR_CORES_H

#include "cuda_pipeline_primitives.h"
#include "hooks.h"
#include "mma.h"

#include <numeric>

namespace emulator {

// The warp meets, and the first lane to go on does job(all) for the others, whose `mine` still wait on their stacks.
template <class Part, class Job>
void as_a_warp(Part &mine, const char *file, int line, Job job) {
    mine.done = false;
    if (gather(MATRIX, ~0u, (uintptr_t)&mine, nullptr, file, line) != ~0u)
        fault("tensor cores need all 32 lanes of a warp, and some have returned or were never launched",
              place(file, line));
    if (mine.done) return;
    Part *all[32];
    for (int lane = 0; lane < 32; lane++) all[lane] = (Part *)current->received[lane], all[lane]->done = true;
    job(all);
}

// Products are exact and are added in double, so a sum is at least as close as a GPU's, which truncates.
void multiply(int m, int n, int k, int run, Product &mine, const char *file, int line) {
    as_a_warp(mine, file, line, [=](Product **all) {
        double a[512], b[512];
        Spread left = {m, k, run, false}, right = {k, n, run, true}, sums = {m, n, 2, false};
        // A lane's elements all lie as far from lane 0's.
        for (int i = 0; i < std::max(left.count(), right.count()); i++) {
            int2 in_a = left.place(0, i), in_b = right.place(0, i);
            for (int lane = 0; lane < 32; lane++) {
                int offset = lane / 4 * k + lane % 4 * run;
                if (i < left.count()) a[in_a.x * k + in_a.y + offset] = all[lane]->a[i];
                if (i < right.count()) b[in_b.y * k + in_b.x + offset] = all[lane]->b[i];
            }
        }
        for (int i = 0; i < sums.count(); i++) {
            int2 at = sums.place(0, i);
            for (int lane = 0; lane < 32; lane++) {
                int row = (at.x + lane / 4) * k, column = (at.y + lane % 4 * 2) * k;
                all[lane]->c[i] = std::inner_product(a + row, a + row + k, b + column, all[lane]->c[i]);
            }
        }
    });
}

void check_fragment(const void *first, size_t row_bytes, const char *file, int line) {
    if ((uintptr_t)first % 16 || row_bytes % 16)
        fault("misaligned address: a fragment must start on a multiple of 32 bytes, and its rows be a multiple of 16 "
              "apart",
              place(file, line));
    if (lanes_with(SYNCWARP, ~0u, (uintptr_t)first, (uintptr_t)first, file, line) != ~0u)
        fault("all 32 lanes of a warp must load or store a fragment, and give the same address", place(file, line));
}

// ---- Asynchronous copies. The source is read at once, and the destination written both then and at the wait ----

static void start_copy(void *to, const void *from, size_t bytes, size_t present, uintptr_t pc) {
    if (bytes > 16 || present > bytes || ((uintptr_t)to | (present ? (uintptr_t)from : 0)) % bytes)
        fault("misaligned address: an asynchronous copy moves 4, 8 or 16 bytes, between multiples of that size",
              place(pc));
    AsyncCopy copy = {to, (int)bytes, current->groups, {}};
    touch_range(from, present, false, pc), touch_range(to, bytes, true, pc);
    if (present) memcpy(copy.data, from, present);
    if (present && counts_file) profile->facts[ASYNC_LOADS]++;
    memset(to, 0xff, bytes);
    current->copies.push_back(copy);
}

static void finish_copies(size_t groups_left, uintptr_t pc) {
    vector<AsyncCopy> &copies = current->copies;
    auto copy = copies.begin();
    for (; copy != copies.end() && copy->group < current->groups - (int)groups_left; ++copy) {
        if (checking)
            settle_write(),
                watch<WRITE>(*region_near((uintptr_t)copy->to), (uintptr_t)copy->to, copy->bytes, pc, false);
        memcpy(copy->to, copy->data, copy->bytes);
    }
    copies.erase(copies.begin(), copy);
}

} // namespace emulator

void __pipeline_memcpy_async(void *to, const void *from, size_t bytes, size_t zeros) {
    emulator::start_copy(to, from, bytes, bytes - zeros, CALLER);
}
void __pipeline_commit() { emulator::current->groups++; }
void __pipeline_wait_prior(size_t groups) { emulator::finish_copies(groups, CALLER); }

#endif
