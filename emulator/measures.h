// What emucc, the runtime and a program that drives them must agree on.
#ifndef EMULATOR_MEASURES_H
#define EMULATOR_MEASURES_H

#include <algorithm>
#include <stdint.h>
#include <string>
#include <vector>

// How emucc and an emulated program end, besides with 1 for a fault of the source's.
enum {
    EXIT_NEEDS_GPU = 77,
    EXIT_NVCC_REFUSES = 78,   // a fault that nvcc would have found
    EXIT_EMULATOR_FAILED = 79 // which says nothing of the source
};

// annotate.h lists these in the assembly: one for each call, and one for each source line of each basic block.
// A HEADER_SITE is a call in a function of a system header's, which has no line of the program's own.
enum SiteKind : int32_t { CALL_SITE, KERNEL_SITE, BLOCK_SITE, HEADER_SITE };
struct Site {
    uintptr_t pc; // where the call returns to
    const char *file;
    int32_t line, column;
    SiteKind kind;
    int32_t flops;
};
// A function, and its copy that calls no hooks.
struct Twins {
    const void *checked, *unchecked;
};
// One for each object. The sites are in the order of the assembly, which is not that of the addresses.
struct EmulatedUnit {
    const Site *sites, *sites_end;
    const Twins *twins, *twins_end;
};

// The GPU that occupancy is worked out for: an H100.
const int SMS = 132, WARPS_PER_SM = 64, BLOCKS_PER_SM = 32, REGISTERS_PER_SM = 65536, SHARED_PER_SM = 228 << 10;

// Each quarter of an SM has its own registers, and gives them to a warp in eights.
constexpr int warps_with_registers(int each) { return REGISTERS_PER_SM / 4 / (32 * ((each + 7) / 8 * 8)) * 4; }

// This variable names a file with what `ptxas -v` said of the source, if there is an nvcc.
#define PTXAS_VARIABLE "MLPC_PTXAS"

// The registers of each instance of a kernel, from the fewest to the most. ptxas gives names as the linker has them.
inline std::vector<int> registers_of(const std::string &kernel, const std::string &ptxas_said) {
    std::vector<int> registers;
    for (size_t at = 0; (at = ptxas_said.find("Compiling entry", at)) != std::string::npos; at++) {
        std::string line = ptxas_said.substr(at, ptxas_said.find('\n', at) - at);
        size_t used = ptxas_said.find("Used ", at);
        for (const std::string &spelling : {std::to_string(kernel.size()) + kernel, "'" + kernel + "'"})
            if (line.find(spelling) != std::string::npos && used != std::string::npos)
                registers.push_back(std::stoi(ptxas_said.substr(used + 5, 4)));
    }
    std::sort(registers.begin(), registers.end());
    return registers;
}

// With this variable set, the emulator counts, and writes to the file that it names a line for each kernel,
//   kernel FACT... NAME <tab> SIGNATURE
// each followed by one for the costliest request of each kind, with an offset in bytes for each lane, or -1,
//   request TRAFFIC SIZE COST IDEAL NUMBER OFFSET... ARRAY <tab> FILE
// and one for each of its source lines:
//   line NUMBER COUNT... FILE
#define COUNTS_VARIABLE "MLPC_COUNTS"

// Blocks, threads and shared memory are those of the largest launch. FULL_ ones are those of a launch that was not run.
enum Fact {
    LAUNCHES,
    BLOCKS,
    THREADS_PER_BLOCK,
    SHARED_BYTES,
    FULL_BLOCKS,
    FULL_THREADS,
    DISTINCT_SECTORS,
    ASYNC_LOADS, // by cp.async, counted for each lane
    FACTS
};

// Each kind of access has three counts: requests, their cost in sectors or wavefronts, and the least they could cost.
enum Traffic { GLOBAL_LOAD, GLOBAL_STORE, GLOBAL_ATOMIC, SHARED_LOAD, SHARED_STORE, SHARED_ATOMIC, TRAFFICS };
enum { REQUESTS, COST, IDEAL };
constexpr int count_of(int traffic, int which) { return 3 * traffic + which; }
enum Count { WARP_VISITS = 3 * TRAFFICS, LANE_VISITS, LANE_ACCESSES, WARP_FLOPS, FLOPS, QUEUED_ATOMICS, COUNTS };

#endif
