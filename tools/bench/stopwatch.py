"""Times a peer's epochs, and refuses a time that did not buy any learning."""

from __future__ import annotations

import statistics
import time
from typing import Callable

from .plan import REPEATS
from .report import Result

PROBE = 256  # training images on which the loss is watched


def time_steps(epoch: Callable[[], object], steps: int, loss: Callable[[], float]) -> Result:
    """`epoch` shuffles, takes `steps` steps and waits for the device. The first one is a warm-up."""
    before = loss()
    seconds = []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        epoch()
        seconds.append(time.perf_counter() - start)
    after = loss()
    if not after < before / 2:  # NaN fails too
        return {"error": f"it did not train: the loss went from {before:.3g} to {after:.3g}"}
    return {"us_per_step": statistics.median(seconds[1:]) / steps * 1e6, "loss_before": before, "loss_after": after}
