"""What the user asked for on make's command line."""

from __future__ import annotations

import math
import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from . import cases
from .cases import OPS, PRECISIONS, Case


class UsageError(Exception):
    """Its text names the cause and the remedy."""


def listed(variable: str, allowed: Iterable[str] | None = None) -> list[str]:
    words = os.environ.get(variable, "").replace(",", " ").split()
    for word in words:
        if allowed is not None and word not in allowed:
            raise UsageError(f"{variable}={word} is unknown; choose from {', '.join(allowed)}")
    return list(dict.fromkeys(words))


@dataclass
class Choices:
    ops: list[str]  # each list is empty if it narrows nothing
    names: list[str]
    precisions: list[str]
    layouts: list[str]
    shapes: list[str]  # sizes, or the names of workloads
    kernel: str
    json: str
    gpu: bool
    timeout: int

    @staticmethod
    def from_environment() -> Choices:
        timeout = os.environ["TIMEOUT"] or "20"
        if not re.fullmatch(r"[1-9]\d{0,5}", timeout):
            raise UsageError(f"TIMEOUT={timeout} is no time; give whole seconds for one case, such as TIMEOUT=60")
        json = os.path.expanduser(os.environ["JSON"])
        if json and (Path(json).is_dir() or not Path(json).parent.is_dir()):
            raise UsageError(f"JSON={json} cannot be a file; give a file's name in a folder that exists")
        return Choices(
            listed("OP", OPS),
            listed("NAME"),
            listed("PRECISION", PRECISIONS),
            listed("LAYOUT", list(dict.fromkeys(layout for op in OPS.values() for layout in op.layouts))),
            listed("SHAPE"),
            os.path.expanduser(os.environ["KERNEL"]),
            json,
            bool(os.environ["NVCC"] and os.environ["HAVE_GPU"]) and os.environ["HOST"] in ("", "0"),
            int(timeout),
        )

    def cases(self, op: str, timed: bool) -> list[Case]:
        chosen = [] if self.shapes else cases.timed_cases(op) if timed else cases.checked_cases(op, self.gpu)
        for word in self.shapes:
            if any(case.workload == word for other in OPS for case in cases.timed_cases(other)):
                chosen += [case for case in cases.timed_cases(op) if case.workload == word]
            elif timed:
                chosen += cases.timed_shape(op, parse_shape(op, word), "chosen")
            else:
                chosen += cases.every_variant(op, [parse_shape(op, word)])
        return [case for case in chosen if not self.layouts or case.layout in self.layouts]

    def accepts(self, results: Iterable[str]) -> bool:
        """Skipping is no failure in a whole ladder, but a version that was asked for has to pass."""
        return set(results) in ([{"passed"}] if self.names or self.kernel else [{"passed"}, {"passed", "skipped"}])

    def command(self, op: str, name: str, precision: str, case: Case) -> str:
        """The command that repeats one case."""
        words = [f"make check OP={op} NAME={name}"]
        words += [f"KERNEL={shlex.quote(self.kernel)}"] if self.kernel else []
        words += [f"PRECISION={precision}"] if op == "matmul" else []
        words += [f"LAYOUT={case.layout}"] if len(OPS[op].layouts) > 1 else []
        words += [f"SHAPE={case.size}"] + ([] if self.gpu else ["HOST=1"])
        return " ".join(words)


def parse_shape(op: str, word: str) -> cases.Shape:
    sizes = OPS[op].sizes
    if not re.fullmatch("x".join([r"[1-9]\d*"] * len(sizes.split("x"))), word):
        raise UsageError(f"SHAPE={word} is no shape of {op}; give {sizes}, or classic, wide or large")
    (shape,) = cases.parse_shapes(word)
    elements = math.prod(shape) // min(shape) if op == "matmul" else math.prod(shape[:3])
    if elements > 1 << 29:
        raise UsageError(f"SHAPE={word} is too large; keep each array within 2^29 elements")
    if op == "blur" and shape[3] > 32:
        raise UsageError(f"SHAPE={word} has a radius over 32, the most that a blur must handle; use a smaller one")
    return shape
