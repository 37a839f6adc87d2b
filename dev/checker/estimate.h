// Which limit binds a kernel, and roughly how long it would take. As in a roofline, each part of the GPU needs some
// time for its share of the counts, all work at once, and the slowest decides. The card is an H100 because
// docs/ladders.md was measured on one, and docs/kernels.md says how far off the estimate is there.
#ifndef CHECKER_ESTIMATE_H
#define CHECKER_ESTIMATE_H

#include "profile.h"

class Estimate {
    // The clock, in cycles a microsecond; a copy's measured bytes a microsecond; and the shortest kernel's
    // microseconds.
    static constexpr double CLOCK = 1980, BANDWIDTH = 3.0e6, LAUNCH = 1;
    // In cycles, and fitted to the ladders: what an atomic waits for the one before it, and what a warp waits for its
    // start and end, for a load from a cache, for one from DRAM on top of that, and for shared memory.
    static constexpr double ATOMIC = 3.5, START = 1200, CACHE = 100, DRAM = 300, SHARED = 30;

    enum { MEMORY, SHARED_MEMORY, ARITHMETIC, LATENCY, LIMITS };
    static constexpr const char *NAMES[LIMITS] = {"memory", "shared memory", "arithmetic", "memory latency"};
    double needs[LIMITS], launches; // microseconds

  public:
    string shape;      // what it is for; empty for a program's own launches
    bool timed = true; // not where it has failed to rank a ladder's rungs

    // The counts are multiplied by `scale`, to stand for the large launch that was not run.
    Estimate(const Profile &profile, double scale) : launches(profile.facts[LAUNCHES]) {
        const Counts &c = profile.total;
        bool large = profile.facts[FULL_BLOCKS];
        double blocks = profile.facts[large ? FULL_BLOCKS : BLOCKS], warps = profile.warps_per_block();
        double resident_warps = fmin(blocks, SMS * profile.resident().first) * warps;
        double on_an_sm = scale / fmin(blocks, SMS) / CLOCK, distinct = profile.facts[DISTINCT_SECTORS];
        double global = c.sum(GLOBAL_LOAD, REQUESTS), shared = c.sum(SHARED_LOAD, REQUESTS);

        // An SM's cache looks up one line of four sectors a cycle, and each sector in excess is mostly a line of its
        // own.
        double lines = c.sum(GLOBAL_LOAD, IDEAL) / 4 + c.excess(GLOBAL_LOAD);
        needs[MEMORY] = std::max(
            {32 * distinct * scale / BANDWIDTH, lines * on_an_sm, c.of[QUEUED_ATOMICS] * scale * ATOMIC / CLOCK});
        needs[SHARED_MEMORY] = c.sum(SHARED_LOAD, COST) * on_an_sm;
        // It issues four instructions a cycle: multiply-adds, accesses, and about one for every four lines visited.
        needs[ARITHMETIC] = (c.of[WARP_FLOPS] / 2 + global + shared + c.of[WARP_VISITS] / 4) / 4 * on_an_sm;
        // Little's law: only the resident warps wait at the same time. An asynchronous copy is taken to be hidden.
        double awaited = global - profile.facts[ASYNC_LOADS] / 32;
        double misses = global ? awaited * distinct / c.sum(GLOBAL_LOAD, COST) : 0;
        double waits = (awaited * CACHE + misses * DRAM + shared * SHARED) * scale + launches * blocks * warps * START;
        needs[LATENCY] = waits / resident_warps / CLOCK;
    }

    int binding() const { return (int)(std::max_element(needs, needs + LIMITS) - needs); }
    double us() const { return fmax(needs[binding()], launches * LAUNCH); }

    string text() const {
        string where = "an H100" + (shape.empty() ? "" : " at " + shape), limit = NAMES[binding()];
        if (!timed) return "On " + where + " it would be bound by " + limit + ".\n";
        Words parts;
        for (int i = 0; i < LIMITS; i++) parts.push_back(NAMES[i] + (" " + number(needs[i])));
        return "An estimate, not a measurement: " + number(us()) + " us on " + where + ", bound by " + limit +
               ".\nEach limit alone, in us: " + join(parts, "; ") + ".\n";
    }

    string as_json() const {
        return json::object({{"card", json::text("H100")},
                             {"shape", json::text(shape)},
                             {"limit", json::text(NAMES[binding()])},
                             {"us", json::number(timed ? us() : NAN)}});
    }
};

#endif
