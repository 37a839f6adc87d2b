"""The shapes on which each op is checked and timed."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import cycle, product

PRECISIONS = ("fp32", "tf32", "fp16", "bf16")
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Case:
    shape: Shape
    layout: str
    variant: str
    workload: str = ""  # of a timed case

    @property
    def size(self) -> str:
        return "x".join(map(str, self.shape))


@dataclass(frozen=True)
class Op:
    sizes: str  # what the numbers of a shape mean
    layouts: tuple[str, ...]
    variants: tuple[str, ...]  # kinds of data, which problems.cuh makes; the first is the one that is timed
    small: str  # checked everywhere, simplest first, so that the first failure is the easiest to read
    big: str  # checked on a GPU only: the host would take minutes
    timed: dict[str, str]  # shapes by workload


OPS = {
    # Variants: rows with no gap between them; padded to 32 bytes and beyond; one element longer than they need be.
    "matmul": Op(
        "MxNxK",
        ("forward", "input_gradient", "weight_gradient"),
        ("dense", "padded", "odd"),
        "1x1x1 4x4x4 2x3x5 16x16x16 15x17x7 17x15x9 1x37x100 1x10x256 37x1x33 32x32x32 31x33x17 33x31x15 8x12x131 "
        "63x65x31 65x63x33 64x64x64 127x129x5 129x127x3 132x136x20 257x3x9 3x257x65 5x7x1031",
        "128x128x128 255x257x63 257x255x65 256x256x256 129x264x127 260x132x129 1x1024x784 8x256x784 509x521x523 "
        "512x2560x784 512x1536x2048 3x5x20011 10000x10x256 70001x10x9 9x70001x10 2056x2312x200",
        {"large": "4096x4096x4096"},
    ),
    # Extreme rows overflow or underflow expf unless they are shifted by their maximum.
    "softmax": Op(
        "ROWSxCOLS",
        ("forward",),
        ("plain", "extreme"),
        "1x1 1x10 32x10 3x2 7x8 5x16 9x17 7x31 7x32 7x33 13x47 6x62 131x10 3x257 3x1031",
        "10000x10 70001x10 1031x1031 3x5003",
        {"classic": "32x10", "wide": "128x10", "tall": "4194304x10", "large": "65536x1024"},
    ),
    # Every seventh row is padding, with the label -1.
    "crossentropy": Op(
        "ROWSxCOLS",
        ("forward",),
        ("plain", "extreme", "unsmoothed"),
        "1x1 1x10 32x10 3x2 7x8 9x17 7x31 7x32 7x33 13x47 6x62 131x10 3x257",
        "10000x10 70001x10 1031x257",
        {"classic": "32x10", "wide": "128x10", "large": "4194304x10"},
    ),
    "relu": Op(
        "ROWSxCOLS",
        ("forward", "backward"),
        ("plain", "in_place"),
        "1x1 1x3 1x4 1x5 3x10 7x33 1x255 1x257 32x256 5x1028 13x1031",
        "128x1024 512x2560 70001x10 4099x4099",
        {"classic": "32x256", "wide": "128x1024", "large": "16384x4096"},
    ),
    "reduce": Op(
        "ROWSxCOLS",
        ("forward",),
        ("plain",),
        "1x1 2x1 32x1 33x1 255x1 257x1 511x1 513x1 1025x1 4099x1 20011x1 1x10 32x10 7x3 31x33 8x132 300x4 1031x7",
        "32x256 128x1024 512x2560 60000x1 3000017x1 70001x10 3x70001 4099x4100",
        {"classic": "32x256", "wide": "128x1024", "loss": "60000x1", "large": "67108864x1"},
    ),
    "update": Op(
        "COUNT",
        ("forward",),
        ("plain",),
        "1 3 4 5 255 257 1023 1025 2570 20011",
        "203530 814090 16777259",
        {"classic": "203530", "wide": "814090", "large": "67108864"},
    ),
    "blur": Op(
        "PLANESxHEIGHTxWIDTHxRADIUS",
        ("forward",),
        ("plain",),
        "1x1x1x1 1x5x7x1 3x7x5x2 2x28x28x16 1x8x8x32 1x31x33x3 1x33x31x5 1x3x70x9 9x4x4x2",
        "512x28x28x16 3x64x64x32 70001x4x4x2",
        {"large": "8192x28x28x16"},
    ),
    # Variants: with a displacement field; without one; shifted so far that most of the image is out of sight.
    "resample": Op(
        "COUNTxHEIGHTxWIDTH",
        ("forward",),
        ("elastic", "affine", "far"),
        "1x1x1 1x5x7 3x7x5 5x28x28 2x31x33 1x3x70 37x4x4",
        "4096x28x28 3x64x64 70001x4x4",
        {"large": "4096x28x28"},
    ),
}

# The batch and the hidden width of the 784-H-10 networks whose matmuls are timed.
NETWORKS = {"classic": (32, 256), "wide": (128, 1024)}


def parse_shapes(text: str) -> list[Shape]:
    return [tuple(int(size) for size in word.split("x")) for word in text.split()]


def training_matmuls(workload: str) -> list[Case]:
    """The five products of a step. The first layer needs no input gradient."""
    batch, hidden = NETWORKS[workload]
    products = [
        ((batch, hidden, 784), "forward"),
        ((batch, 10, hidden), "forward"),
        ((batch, hidden, 10), "input_gradient"),
        ((10, hidden, batch), "weight_gradient"),
        ((hidden, 784, batch), "weight_gradient"),
    ]
    return [Case(shape, layout, "dense", workload) for shape, layout in products]


def every_variant(op: str, shapes: list[Shape]) -> list[Case]:
    return [Case(*case) for case in product(shapes, OPS[op].layouts, OPS[op].variants)]


def checked_cases(op: str, gpu: bool) -> list[Case]:
    shapes = parse_shapes(OPS[op].small) + (parse_shapes(OPS[op].big) if gpu else [])
    if op != "matmul":
        return every_variant(op, shapes)
    # A shape meets each layout and each variant once, in pairs that change from shape to shape.
    variants = cycle(OPS[op].variants)
    cases = []
    for shape in shapes:
        cases += [Case(shape, layout, next(variants)) for layout in OPS[op].layouts]
        next(variants)
    return cases + training_matmuls("classic") + (training_matmuls("wide") if gpu else [])


def timed_shape(op: str, shape: Shape, workload: str) -> list[Case]:
    return [Case(shape, layout, OPS[op].variants[0], workload) for layout in OPS[op].layouts]


def timed_cases(op: str) -> list[Case]:
    cases = [case for name, size in OPS[op].timed.items() for case in timed_shape(op, parse_shapes(size)[0], name)]
    if op == "matmul":  # the large shape forward only: the first rungs take seconds on it
        return training_matmuls("classic") + training_matmuls("wide") + cases[:1]
    return cases
