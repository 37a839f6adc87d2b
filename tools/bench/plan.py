"""What is measured: the workloads, the ways each peer runs them, and PyTorch's recipes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

REPEATS = 5  # every time is the median of this many
CLASSES = 10
WEIGHT_DECAY = 0.01  # of the workloads with AdamW
PACKAGES = {"JAX": "jax", "PyTorch": "torch"}


class Workload(NamedTuple):
    hidden: tuple[int, ...]
    batch: int
    optimizer: str = "sgd"
    classes: int = CLASSES


WORKLOADS = {
    "tiny": Workload((256,), 8),
    "classic": Workload((256,), 32),
    "batch256": Workload((256,), 256),
    "letters": Workload((256,), 32, classes=47),
    "wide": Workload((1024,), 128),
    "momentum": Workload((128,), 64, "momentum"),
    "adam": Workload((256,), 32, "adamw"),
    "two": Workload((256, 128), 64, "adamw"),
    "keras": Workload((512, 512), 128, "adamw"),
    "deep": Workload((2560, 2048, 1536, 1024, 512), 512),
}
# One hidden layer and SGD, over widths and batches.
GRID_WIDTHS = (64, 256, 1024, 4096)
GRID_BATCHES = (16, 64, 256, 1024)
GRID = {f"{width} units, batch {batch}": Workload((width,), batch) for batch in GRID_BATCHES for width in GRID_WIDTHS}
EVERY_WORKLOAD = {**WORKLOADS, **GRID}


@dataclass(frozen=True)
class Variant:
    """One way for a peer to run a workload."""

    peer: str
    workload: str
    precision: str  # of the matmuls' operands; master weights are fp32, as in the trainers
    mode: str  # "scan" for JAX; for PyTorch, a key of MODES in torch_mlp.py
    unroll: int = 0  # JAX: steps in the body of the scan
    threads: int = 0  # on the CPU
    device: str = "cuda"

    @property
    def module(self) -> str:
        return f"{PACKAGES[self.peer]}_steps"

    @property
    def process(self) -> str:
        """Variants that differ only in unroll or threads share a process, as do a grid's widths."""
        workload = f"batch {GRID[self.workload].batch}" if self.workload in GRID else self.workload
        return f"{self.peer} {workload} {self.device} {self.precision} {self.mode}"

    @property
    def title(self) -> str:
        return f"{self.peer}, {self.workload} on {self.device} ({self})"

    def __str__(self) -> str:
        counts = [f"{name} {count}" for name, count in (("unroll", self.unroll), ("threads", self.threads)) if count]
        return ", ".join([self.precision, self.mode, *counts])


@dataclass(frozen=True)
class Recipe:
    """PyTorch's way to an accuracy: AdamW, whose rate rises for a tenth of the steps and then falls linearly to 0."""

    hidden: tuple[int, ...]
    batch: int
    epochs: int
    rate: float
    affine: float = 0  # 1 is up to 7.5 degrees of rotation, 7.5 % of scale and 0.7 pixel of shift
    elastic: float = 0  # alpha: the factor on the smoothed noise, in pixels
    fade: float = 0  # as the trainers' flags
    basis: int = 0
    weight_decay: float = 0.05
    seeds: tuple[int, ...] = (1,)
    mode: str = "compiled"
    device: str = "cuda"

    peer = "PyTorch"
    module = "torch_recipe"

    @property
    def process(self) -> str:
        return self.title

    @property
    def title(self) -> str:
        return f"{self.peer} ({self})"

    def __str__(self) -> str:
        layers = "-".join(map(str, (self.basis or 784, *self.hidden, 10)))
        distortion = ", elastic" if self.elastic else ", affine" if self.affine else ""
        return f"{layers}, batch {self.batch}, AdamW {self.rate:g}, {self.epochs} epochs{distortion}"


def gpu_variants(workload: str, half: str, everything: bool) -> list[Variant]:
    """The winners on an H200, or `everything` worth trying on another GPU. `half` is bf16, or fp16 before sm_80.

    Unrolling spreads the few microseconds that a turn of the scan costs; a deep step needs less of it, and compiles
    slowly. XLA's own matmul kernels beat cuBLAS here, and `jax.grad` matches a hand-written backward pass.
    """
    precisions = ["tf32", *dict.fromkeys([half, "fp16"])] if everything else [half]
    unrolls = [3, 9, 25] if workload == "deep" else [5, 25, 75]
    modes = ["compiled", "combo kernels", "autotuned"] if everything else ["compiled"]
    return [
        *(
            Variant("JAX", workload, p, "scan", u)
            for p in precisions
            for u in (unrolls if everything else unrolls[1:2])
        ),
        *([Variant("PyTorch", workload, "tf32", "eager")] if WORKLOADS[workload].optimizer == "sgd" else []),
        *(Variant("PyTorch", workload, p, mode) for p in precisions for mode in modes),
    ]


def grid_variants(half: str) -> list[Variant]:
    return [Variant("JAX", workload, half, "scan", 25) for workload in GRID]


def thread_counts(cores: int) -> list[int]:
    """1, 2, 4, ... and all the cores."""
    return sorted({1 << power for power in range(cores.bit_length())} | {cores})


def cpu_variants(cores: int, everything: bool) -> list[Variant]:
    modes = ["eager", "compiled"] if everything else ["eager"]
    return [
        Variant("PyTorch", "classic", "fp32", mode, threads=threads, device="cpu")
        for mode in modes
        for threads in thread_counts(cores)
    ]


# Its steps cost more than ours and hardly depend on the batch, so it does best with fewer and larger ones.
RECIPES = {
    "98": Recipe((2048,), batch=1000, epochs=2, rate=0.03, basis=95, weight_decay=0),
    "99": Recipe((2048,), batch=1000, epochs=12, rate=0.025, affine=1.4, fade=0.5, basis=95, weight_decay=0.01),
    "99.5": Recipe((1024, 512, 256), 1024, 140, 0.003, affine=3, elastic=54, fade=0.85, basis=192, weight_decay=0.03),
    "best": Recipe((2048, 1024, 512), 1024, 400, 0.0015, affine=3.4, elastic=61, fade=0.85, weight_decay=0.03),
}
