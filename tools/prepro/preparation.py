"""How a picture becomes an image like a training set's. A data folder and its models hold this as a line of text."""

from __future__ import annotations

import math
from typing import NamedTuple

from .dataset import Images, Range
from .messages import DataError

FULL = (0.0, 255.0)
STANDARD = (FULL, (0.0, 1.0), (0.0, 65535.0))  # the ranges that a picture's type implies
SIDE = 28  # MNIST's
SAMPLE = 200  # images measured
CHOICES = {"pictures": ("drawing", "centred", "plain"), "background": ("dark", "light", "varied")}


class Preparation(NamedTuple):
    # drawing: fitted and centred, as MNIST's digits were. plain: only resized.
    # centred: the set's own files were already like MNIST's, so such a file is plain, and any other a drawing.
    pictures: str
    background: str = "dark"
    range: Range = FULL

    def text(self, shape: tuple[int, int, int]) -> str:
        """What differs from the default, as in "pictures=plain range=0,16"."""
        words = [f"{key}={getattr(self, key)}" for key in CHOICES if getattr(self, key) != getattr(default(shape), key)]
        return " ".join(words + [f"range={self.range[0]:.7g},{self.range[1]:.7g}"] * (self.range not in STANDARD))


def default(shape: tuple[int, int, int]) -> Preparation:
    return Preparation("drawing" if shape == (1, SIDE, SIDE) else "plain", "dark" if shape[0] == 1 else "varied")


def parse_range(text: str) -> Range:
    low, high = map(float, text.split(","))
    if not 0 < high - low < math.inf:
        raise ValueError(text)
    return low, high


def parse(text: str, shape: tuple[int, int, int], where: object) -> Preparation:
    try:
        words = dict(word.split("=") for word in text.split())
        span = parse_range(words.pop("range", "0,255"))
        found = default(shape)._replace(
            range=span, **{key: CHOICES[key][CHOICES[key].index(words[key])] for key in words}
        )
        if found.pictures != "plain" and shape != (1, SIDE, SIDE):
            raise ValueError(text)
    except (ValueError, KeyError) as error:
        raise DataError(f"{where} has the preparation {text[:80]!r}, which this release cannot follow") from error
    return found


def background(image: bytes, width: int) -> str:
    """'dark' or 'light' where the edge of a grey image is evenly so, otherwise 'varied'."""
    edge = sorted(image[:width] + image[-width:] + image[::width] + image[width - 1 :: width])
    third = len(edge) // 3
    if edge[-1 - third] - edge[third] > 32:
        return "varied"
    return "light" if 2 * edge[len(edge) // 2] > min(image) + max(image) else "dark"


def is_centred(image: bytes, paper: str) -> bool:
    """Whether a 28x28 image's ink is about as large as an MNIST digit, and in the middle."""
    ink = [divmod(k, SIDE) for k, value in enumerate(image) if (value > 127) == (paper == "dark")]
    axes = list(zip(*ink))
    in_the_middle = all(abs(sum(axis) / len(axis) - SIDE / 2) < 3 for axis in axes)
    return in_the_middle and 15 <= max((max(axis) - min(axis) for axis in axes), default=0) < 25


def measure(train: Images, drawings: bool, span: Range) -> Preparation:
    """What nine in ten of the training images have in common."""
    if drawings or train.channels > 1:
        return default(train.shape)._replace(range=span)
    sample = [train.image(k) for k in range(0, train.count, math.ceil(train.count / SAMPLE))]
    papers = [background(image, train.size[1]) for image in sample]
    paper = next((paper for paper in ("dark", "light") if papers.count(paper) >= 0.9 * len(sample)), "varied")
    like_mnist = train.size == (SIDE, SIDE) and paper != "varied" and not train.resized
    if like_mnist and sum(is_centred(image, paper) for image in sample) >= 0.9 * len(sample):
        return Preparation("centred" if train.from_pictures else "drawing", paper, span)
    return Preparation("plain", paper, span)
