"""Writes a copy of a trainer in which the environment's EDIT turns on one edit: edits.py TRAINER COPY

An edit is a statement put at the top of a function, so it depends on nothing but that function's name and arguments.
"""

import re
import sys
from pathlib import Path

# What a learner might try. Each is right in itself, and must take effect on every engine.
FORMULAS = {
    "activation": {"activation": "return z < 0 ? 0.25f * z : z;", "activation_slope": "return z > 0 ? 1 : 0.25f;"},
    "capped activation": {"activation": "z = fminf(z, 0.5f);", "activation_slope": "if (z > 0.5f) return 0;"},
    "loss gradient": {"loss_gradient": "return 3 * prob * (prob - wanted);"},
    "update": {"updated": "param *= 0.99f;"},
    "direction": {"direction": "gradient_sum = 0.5f * fmaxf(-1, fminf(1, gradient_sum));"},
}
# No engine can see this one, so they must give way to the plain step.
STRUCTURE = {"no biases": {"add_bias": "return;"}}
# For --check to find.
BUGS = {
    "every gradient passes the activation": {"activation_slope": "return 1;"},
    "smoothing is left out of the gradient": {"loss_gradient": "return prob - (wanted > 0.5f);"},
    "a gradient is 1 % off": {"loss_gradient": "return 1.01f * (prob - wanted);"},
    "the loss is NaN": {"loss_term": "return NAN;"},
    "dropout does not scale up": {"dropout_scale": "return !is_dropped(h->dropout_key, h->dropout, layer, row, unit);"},
    "the weight gradient misses an image": {"matmul_weight_gradient": "B--;"},
    **STRUCTURE,
}
EDITS = {**FORMULAS, **BUGS}

SWITCH = """
#ifdef __CUDACC__
__device__ int device_edit;
#endif
static int host_edit;
__attribute__((constructor)) static void read_edit(void) { host_edit = atoi(getenv("EDIT")); }
#ifdef __CUDA_ARCH__
#define EDIT device_edit
#else
#define EDIT host_edit
#endif
"""


def environment(name=None):
    return {"EDIT": str(list(EDITS).index(name) + 1 if name else 0)}


def at_top(source, function, statement):
    edited, count = re.subn(rf"\bstatic [\w ]+ {function}\([^{{;]*\{{", lambda match: f"{match[0]} {statement}", source)
    assert count == 1, f"the trainer should define {function}() once"
    return edited


def edit(source):
    for number, functions in enumerate(EDITS.values(), 1):
        for function, statement in functions.items():
            source = at_top(source, function, f"if (EDIT == {number}) {{ {statement} }}")
    if "__global__" in source:
        source = at_top(source, "do_run", "CUDA_CHECK(cudaMemcpyToSymbol(device_edit, &host_edit, sizeof(int)));")
    return re.sub(r'#include "mlpc/.*\n', lambda match: match[0] + SWITCH, source, count=1)


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(edit(Path(sys.argv[1]).read_text()))
