// Prints the benchmark's tables for made-up times, which needs no GPU.
#include "dev/checker/tables.h"

static Entry timed(const char *name, const char *file, double classic_us, double wide_us) {
    Entry entry("matmul", name, file);
    entry.result = PASSED;
    for (const Case &each : cases_in(*cases_of("matmul"), cases_of("matmul")->timed, false))
        if (each.workload != "large")
            entry.timings.push_back(
                {each, "fp32", each.workload == "wide" ? wide_us : classic_us, 0, 1, 1, 0, 0, 0, 0});
    return entry;
}

int main() {
    Entry mine = timed("mine", "mine.cu", 1, 8), cublas = timed("cublas", "dev/a.cu", 8, 4);
    Entry lt = timed("cublaslt", "fast/b.cuh", 9, 8), slowest = timed("slowest", "dev/c.cu", 30, 30);
    Entry slow = timed("slow", "dev/d.cu", 20, 20), quick = timed("quick", "dev/e.cu", 0.5, 0.5);
    compare_with_yardsticks({&mine, &cublas, &lt});
    puts(case_tables({&mine}, {&cublas, &lt, &slowest, &slow, &quick}, "matmul")[0].c_str());
    puts(matmul_summary({&mine, &cublas, &lt}).c_str());
}
