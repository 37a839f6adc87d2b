// What the checker asks of a scan.
#include "dev/checker/problem.h"
#include "op.cuh"

using namespace checker;

static void pose(Problem &p) {
    int count = p.size[0], distinct = p.period(count, 8, 100003);
    // Sums of multiples of 2^-10 are exact in any order, so no tolerance can hide a lost element.
    Pattern in = p.random(1, distinct), sums(1, distinct);
    for (float &value : in.values) value = rintf(1024 * value) / 1024;
    float sum = 0;
    for (int i = 0; i < distinct; i++) sums.values[i] = sum += in.values[i];
    // A long input repeats. If each period adds up to 0, its sums repeat too.
    if (distinct < count) in.values.back() -= sum, sums.values.back() = 0;
    p.call_with(Scan{p.output("out", sums, 1, count, 0, 0), p.input("in", in, 1, count), count, p.workspace, p.stream});
}

CASES("scan", "COUNT", pose) {
    cases.small = "1 2 7 32 33 255 256 257 513 1025 4096 8191 8193 16385 66001";
    cases.big = "262145 1000003 16777217";
    cases.timed = "mnist=60000 large=67108864";
    cases.explained = "16384";
    cases.library = "cub";
}
