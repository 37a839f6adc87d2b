// What the checker asks of a crossentropy. Every seventh row is padding, with the label -1.
#include "dev/checker/reference.h"
#include "dev/softmax/logits.h"

using namespace checker;

static void pose(Problem &p) {
    int rows = p.size[0], cols = p.size[1], distinct = p.period(rows, cols);
    float smoothing = p.is("unsmoothed") ? 0 : 0.1f, tolerance = softmax_tolerance(p);
    Pattern logits = random_logits(p, distinct, cols), probs(distinct, cols), dlogits(distinct, cols);
    Pattern losses(distinct, 1), labels(distinct, 1);
    std::vector<int> classes(distinct);
    for (int row = 0; row < distinct; row++) {
        classes[row] = row % 7 == 5 && !p.timed ? -1 : (int)p.uniform(0, (float)cols) % cols;
        labels.values[row] = (float)classes[row];
    }
    reference.softmax(probs, logits, distinct, cols);
    reference.crossentropy(losses, dlogits, logits, probs, classes.data(), smoothing, distinct, cols);
    Crossentropy arguments = {p.output("losses", losses, rows, 1, 2 * tolerance, tolerance),
                              p.output("dlogits", dlogits, rows, cols, tolerance / 2, 0),
                              p.input("logits", logits, rows, cols),
                              NULL,
                              p.input<int>("labels", labels, rows, 1, INTS),
                              smoothing,
                              rows,
                              cols,
                              p.stream};
    double least_bytes = p.bytes; // probs is a cost of not fusing
    if (!p.fused) arguments.probs = p.input("probs", probs, rows, cols);
    p.bytes = least_bytes;
    p.call_with(arguments);
}

CASES("crossentropy", "ROWSxCOLS", pose) {
    cases.variants = "plain extreme unsmoothed";
    cases.small = "1x1 1x10 32x10 3x2 7x8 9x17 7x31 7x32 7x33 13x47 6x62 131x10 1031x3 3x257";
    cases.big = "10000x10 70001x10 1031x257";
    cases.timed = "classic=32x10 wide=128x10 large=4194304x10";
    cases.explained = "2048x10";
}
