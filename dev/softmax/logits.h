// The logits on which softmax and crossentropy are checked.
#ifndef DEV_SOFTMAX_LOGITS_H
#define DEV_SOFTMAX_LOGITS_H

#include "dev/checker/problem.h"

// Extreme rows need the shift by their maximum. They take turns: so far below zero that expf is 0; so far above that it
// overflows; so spread out that most probabilities are 0; and where expf is denormal, and has lost its digits.
inline checker::Pattern random_logits(checker::Problem &p, int rows, int cols) {
    checker::Pattern logits = p.random(rows, cols, -4, 4);
    for (int i = 0; p.is("extreme") && i < rows * cols; i++) {
        float &logit = logits.values[i];
        int turn = i / cols % 4;
        logit = turn == 0 ? logit - 200 : turn == 1 ? logit + 200 : turn == 2 ? logit * 60 : logit - 102;
    }
    if (p.is("extreme"))
        p.hint = "These logits are near -200, 200 and -102, where expf is 0, infinite or denormal: subtract the row's "
                 "maximum.";
    return logits;
}

// Room for __expf, and for a log-sum-exp near 256, where floats are 3e-5 apart; fp16 anywhere would be 5e-4 off.
inline float softmax_tolerance(const checker::Problem &p) { return p.is("extreme") ? 1e-4f : 2e-5f; }

#endif
