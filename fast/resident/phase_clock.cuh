// --profile: the cycles in each phase of a kernel's loop.
#ifndef FAST_RESIDENT_PHASE_CLOCK_CUH
#define FAST_RESIDENT_PHASE_CLOCK_CUH

#include "../../mlpc/gpu.cuh"

// Counts one thread's cycles in each phase of a loop. Unless ON, it compiles to nothing.
template <bool ON, int PHASES>
struct PhaseClock {
    uint32_t last = ON ? (uint32_t)clock() : 0, cycles[PHASES] = {};
    __device__ void end(int phase) {
        if (!ON) return;
        uint32_t now = (uint32_t)clock();
        cycles[phase] += now - last;
        last = now;
    }
    __device__ void add_to(long long *totals) const {
        for (int phase = 0; ON && phase < PHASES; phase++) totals[phase] += cycles[phase];
    }
};

// `totals` is on the device, and holds the cycles of `steps` steps.
template <int PHASES>
void print_phases(const char *const (&names)[PHASES], const long long *totals, int steps, cudaStream_t stream) {
    long long cycles[PHASES], sum = 0;
    copy_and_wait(cycles, totals, PHASES, stream);
    for (long long count : cycles) sum += count;
    printf("\n%-42s %8s %7s\n", "phase, as one warp sees it", "cycles", "share");
    for (int phase = 0; phase < PHASES; phase++)
        printf("%-42s %8lld %5.0f %%\n", names[phase], cycles[phase] / steps, 100.0 * cycles[phase] / sum);
}

#endif
