"""Turn picture files into grey images, and drawings into images like MNIST's."""

from __future__ import annotations

import itertools
from pathlib import Path

from PIL import Image, ImageChops, ImageFilter, ImageOps, ImageStat

from .messages import DataError

SIDE, BOX = 28, 20  # MNIST fits each digit into 20 x 20 pixels, inside a frame of 28 x 28
STROKE = 1.8  # the median width of its strokes, in pixels, as thicken() measures it
ZOOM = 4  # strokes are widened at this magnification
NOISE = 0.15  # marks fainter than this share of the strongest are paper grain or JPEG ripple


def load(path: Path) -> Image.Image:
    """A picture in 8-bit grey, the right way up, with any transparency filled in."""
    with path.open("rb") as file:
        try:
            image = ImageOps.exif_transpose(Image.open(file))
            if image.mode.startswith("I"):  # 16-bit grey, which a plain conversion would clip
                image = image.convert("I").point(lambda value: value * (1 / 257) + 0.5)
            grey, alpha = image.convert("RGBA").convert("LA").split()
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise DataError(f"{path} is damaged or is not a picture; save it as PNG or JPEG") from error
    # What is transparent becomes the opposite of what is drawn.
    light = alpha.getbbox() and ImageStat.Stat(grey, alpha).mean[0] > 127
    return Image.composite(grey, Image.new("L", grey.size, 0 if light else 255), alpha)


def paper_level(grey: Image.Image) -> int:
    """The median grey along the edges."""
    width, height = grey.size
    edges = ((0, 0, width, 1), (0, height - 1, width, height), (0, 0, 1, height), (width - 1, 0, width, height))
    levels = sorted(itertools.chain.from_iterable(grey.crop(edge).tobytes() for edge in edges))
    return levels[len(levels) // 2]


def stretch(ink: Image.Image, floor: float = 0) -> Image.Image:
    """Map the strongest ink to 255, and everything up to `floor` of it to 0."""
    top = max(ink.tobytes())
    return ink.point([round(255 * v / top) if top >= v > floor * top else 0 for v in range(256)])


def fit(ink: Image.Image, side: int) -> Image.Image:
    """Crop to the ink, and scale it so that its longer side is `side`."""
    ink = ink.crop(ink.getbbox())
    width, height = (max(1, round(length * side / max(ink.size))) for length in ink.size)
    return stretch(ink.resize((width, height), Image.Resampling.LANCZOS), NOISE)


def thicken(ink: Image.Image) -> Image.Image:
    """Widen a thin pen's strokes to MNIST's width."""
    ink = ImageOps.expand(ink, ZOOM * 2)
    for _ in range(ZOOM * 2):
        # Growing a stroke of width w by a pixel on each side multiplies its ink by (w + 2) / w.
        grown = ink.filter(ImageFilter.MaxFilter(3))
        before, after = sum(ink.tobytes()), sum(grown.tobytes())
        if 2 * before >= (ZOOM * STROKE - 1) * (after - before):  # one more would overshoot by more than it gains
            break
        ink = grown
    return ink


def prepare(path: Path) -> bytes:
    """A drawing as MNIST would hold it: light on black, full contrast, bold, fitted to the box, centred by mass."""
    grey = load(path)
    paper = Image.new("L", grey.size, paper_level(grey))
    darker, lighter = ImageChops.subtract(paper, grey), ImageChops.subtract(grey, paper)
    ink = stretch(max(darker, lighter, key=lambda image: ImageStat.Stat(image).sum2[0]), NOISE)
    if not ink.getbbox():
        raise DataError(f"{path} is blank; draw a digit on it")
    ink = fit(thicken(fit(ink, ZOOM * BOX)), BOX)

    pixels, width = ink.tobytes(), ink.width
    mass = sum(pixels) or 1
    x = sum(k % width * value for k, value in enumerate(pixels)) / mass
    y = sum(k // width * value for k, value in enumerate(pixels)) / mass
    frame = Image.new("L", (SIDE, SIDE))
    frame.paste(ink, (round(SIDE / 2 - x), round(SIDE / 2 - y)))
    return frame.tobytes()
