// What the checker asks of a softmax.
#include "dev/checker/reference.h"
#include "logits.h"

using namespace checker;

static void pose(Problem &p) {
    int rows = p.size[0], cols = p.size[1], distinct = p.period(rows, cols);
    Pattern logits = random_logits(p, distinct, cols), probs(distinct, cols);
    reference.softmax(probs, logits, distinct, cols);
    p.call_with(Softmax{p.output("probs", probs, rows, cols, 1e-12f, softmax_tolerance(p)),
                        p.input("logits", logits, rows, cols), rows, cols, p.stream});
}

CASES("softmax", "ROWSxCOLS", pose) {
    cases.variants = "plain extreme";
    cases.small = "1x1 1x10 32x10 3x2 7x8 5x16 9x17 7x31 7x32 7x33 13x47 6x62 131x10 1031x3 3x257 3x1031 3x5003";
    cases.big = "10000x10 70001x10 1031x1031";
    cases.timed = "classic=32x10 wide=128x10 tall=4194304x10 large=65536x1024";
    cases.explained = "256x1024";
}
