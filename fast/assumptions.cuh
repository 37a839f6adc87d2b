// Some fast paths have a formula built in. These try the trainer's own, which may have been edited, to see if it is
// that one.
#ifndef FAST_ASSUMPTIONS_CUH
#define FAST_ASSUMPTIONS_CUH

#include "../mlpc/engine.h"

// ReLU, and no dropout.
static bool is_plain_relu(const Settings *settings) {
    return settings->dropout == 0 && is_relu(activation, activation_slope, settings->activation);
}

// SGD, and no weight decay.
static bool is_plain_sgd(const Settings *settings) {
    Hyperparams h = hyperparams_for_step(settings, 0, 1);
    for (int i = -200; i <= 200 && h.optimizer == SGD; i++) {
        float gradient = (i % 2 ? -1 : 1) * exp2f((float)i / 10), param = (float)(i % 7) * gradient, moments[2] = {};
        float got = updated(param, 0.5f, direction(h, gradient, param, moments, moments + 1, 0));
        if (!(fabsf(got - (param - 0.5f * gradient * h.per_image)) <=
              2e-7f * (fabsf(got) + fabsf(gradient * h.per_image))))
            return false;
    }
    return h.optimizer == SGD;
}

#endif
