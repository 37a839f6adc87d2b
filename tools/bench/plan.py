"""What is measured: the workloads, the ways each peer runs them, and PyTorch's recipes."""

from __future__ import annotations

import random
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
    activation: str = "relu"

    def __str__(self) -> str:
        layers = "-".join(map(str, (784, *self.hidden, self.classes)))
        return f"{layers}, batch {self.batch}, {self.optimizer}, {self.activation}"


def draw_unfit(seed: int) -> Workload:
    """A network with more weights, or a larger batch, than an H100 keeps on the chip. Sizes are uniform in their
    logarithm. Every other draw rounds them to 64, and the rest divide no tile."""
    draw = random.Random(seed)

    def size(least: int, most: int) -> int:
        count = int(least * (most / least) ** draw.random())
        return count if seed % 2 else round(count / 64) * 64

    while True:
        hidden, batch = tuple(size(128, 4096) for _ in range(draw.randint(1, 3))), size(48, 4096)
        if batch > 1024 or sum(a * b for a, b in zip((784, *hidden), hidden)) > 1_700_000:
            optimizer = draw.choice(("sgd", "momentum", "adam", "adamw"))
            return Workload(hidden, batch, optimizer, activation=draw.choice(("relu", "relu", "tanh", "gelu")))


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
    "widest": Workload((4096,), 64),
    "batch8192": Workload((128, 128), 8192, "adam"),
}
# One hidden layer and SGD, over widths and batches.
GRID_WIDTHS = (64, 256, 1024, 4096)
GRID_BATCHES = (16, 64, 256, 1024)
GRID = {f"{width} units, batch {batch}": Workload((width,), batch) for batch in GRID_BATCHES for width in GRID_WIDTHS}
DRAWN = {str(workload): workload for workload in map(draw_unfit, range(20))}
EVERY_WORKLOAD = {**WORKLOADS, **DRAWN, **GRID}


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
        """The workloads share eight processes for each peer, since importing one takes as long as compiling a step."""
        return f"{self.peer} {self.device} {list(EVERY_WORKLOAD).index(self.workload) % 8}"

    @property
    def title(self) -> str:
        return f"{self.peer}, {self.workload} on {self.device} ({self})"

    def __str__(self) -> str:
        counts = [f"{name} {count}" for name, count in (("unroll", self.unroll), ("threads", self.threads)) if count]
        return ", ".join([self.precision, self.mode, *counts])


@dataclass(frozen=True)
class Recipe:
    """PyTorch's way to an accuracy: AdamW, whose rate rises and then falls linearly to 0."""

    hidden: tuple[int, ...]
    batch: int
    epochs: int
    rate: float
    affine: float = 0  # 1 is up to 7.5 degrees of rotation, 7.5 % of scale and 0.7 pixel of shift
    elastic: float = 0  # alpha: the factor on the smoothed noise, in pixels
    fade: float = 0  # as the trainers' flags
    sharpen: float = 0
    basis: int = 0
    focus: bool = True
    smoothing: float = 0.1
    weight_decay: float = 0.05
    warmup: float = 0.1  # the share of the steps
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
        focus = ", focus" if self.focus else ""
        return f"{layers}, batch {self.batch}, AdamW {self.rate:g}, {self.epochs} epochs{distortion}{focus}"


def gpu_variants(workload: str, half: str, everything: bool) -> list[Variant]:
    """The winners on an H200, or `everything` worth trying on another GPU. `half` is bf16, or fp16 before sm_80.

    Unrolling spreads the few microseconds that a turn of the scan costs; a deep step needs less of it, and compiles
    slowly. XLA's own matmul kernels beat cuBLAS here, and `jax.grad` matches a hand-written backward pass.
    """
    precisions = ["tf32", *dict.fromkeys([half, "fp16"])] if everything else [half]
    unrolls = [3, 9, 25] if workload == "deep" or workload in DRAWN else [5, 25, 75]
    modes = ["compiled", "combo kernels", "autotuned"] if everything else ["compiled"]
    return [
        *(
            Variant("JAX", workload, p, "scan", u)
            for p in precisions
            for u in (unrolls if everything else unrolls[1:2])
        ),
        *([Variant("PyTorch", workload, "tf32", "eager")] if EVERY_WORKLOAD[workload].optimizer == "sgd" else []),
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
    "98": Recipe((1024,), 1000, 2, 0.05, basis=95, smoothing=0.25, weight_decay=0, warmup=0.25),
    "99": Recipe((2048,), 1000, 7, 0.03, 1.7, fade=0.3, sharpen=0.3, basis=95, smoothing=0.2, weight_decay=0.015),
    "99.5": Recipe((1024, 512), 3000, 70, 0.007, 2.6, 47, fade=0.85, sharpen=0.6, basis=192, weight_decay=0.1),
    "best": Recipe((2048, 1024, 512), 2000, 820, 0.0027, 3.6, 65, fade=0.85, sharpen=0.6, basis=256, weight_decay=0.1),
}
