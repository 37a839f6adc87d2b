"""Images as text, so that the user sees what the network will see."""

from __future__ import annotations

import math
from collections import Counter

from . import classes
from .dataset import Images
from .messages import say

SHADES = " .:+#@"
TILE, ACROSS = 14, 5  # a picture's width in characters, and the pictures in a line of 80


def sketch(image: bytes, shape: tuple[int, int, int], longest: int) -> list[str]:
    """Lines of text, `longest` characters wide for a square. A character is twice as high as it is wide."""
    channels, height, width = shape

    def cells(length: int, pixels_each: float) -> list[range]:
        count = max(1, round(length / pixels_each))
        return [range(k * length // count, math.ceil((k + 1) * length / count)) for k in range(count)]

    def shade(ys: range, xs: range) -> str:
        values = [image[(c * height + y) * width + x] for c in range(channels) for y in ys for x in xs]
        return SHADES[sum(values) * len(SHADES) // (256 * len(values))]

    step = max(height, width) / longest
    return ["".join(shade(ys, xs) for xs in cells(width, step)) for ys in cells(height, 2 * step)]


def show_tiles(images: Images, tiles: list[tuple[str, str, int]]) -> None:
    """`tiles` are (title, remark, image number)."""
    for start in range(0, len(tiles), ACROSS):
        columns = [
            [title[: TILE + 1], remark, *(f"|{line}|" for line in sketch(images.image(k), images.shape, TILE))]
            for title, remark, k in tiles[start : start + ACROSS]
        ]
        for line in zip(*columns):
            say("".join(text.ljust(TILE + 2) for text in line).rstrip())


def show(images: Images, names: list[str]) -> None:
    if not images.labels:
        say("The first unlabelled images, as the network will see them (black is blank, white is @):")
        show_tiles(images, [(f"image {k}", "", k) for k in range(min(ACROSS, images.count))])
        return
    say("The first training image of each class, as the network will see it (black is blank, white is @):")
    labels = [int(label) for label in images.labels]
    titles, counts = classes.padded(names, max(labels) + 1), sorted(Counter(labels).items())
    show_tiles(images, [(titles[k], f"{count:,} image{'s' * (count > 1)}", labels.index(k)) for k, count in counts])
