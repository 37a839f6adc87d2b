"""Read a CSV file of one image a row. csv_layout.py decides what the columns mean; this file converts the cells."""

from __future__ import annotations

from operator import itemgetter
from pathlib import Path

from . import csv_layout
from .csv_layout import Layout, number
from .dataset import MAX_CLASSES, Hints, Images
from .messages import DataError, warn

MAX_SPELLINGS = 1 << 17  # bounds the memory that a file of all-different floats takes


class Levels(dict[str, int]):
    """Cell text -> grey level. A file spells its 256 levels in few ways, so nearly every cell is one look-up."""

    def __init__(self, scale: int) -> None:
        self.scale = scale

    def __missing__(self, cell: str) -> int:
        value = number(cell)
        if value is None or not -0.5 < value * self.scale < 255.5:
            raise KeyError(cell)
        level = round(value * self.scale)
        if len(self) < MAX_SPELLINGS:
            self[cell] = level
        return level


def explain_pixel(cell: str, scale: int) -> str:
    if not cell.strip():
        return "the cell is empty; fill it in or remove the row"
    if number(cell) is None:
        return f"{cell[:40]!r} is not a number; correct it or remove the row"
    span = "0..255" if scale == 1 else "0..1, the range of the other rows"
    return f"the pixel {cell.strip()[:40]} is outside {span}; export pixels as 0..255 or 0..1, without standardising"


def read_labels(path: Path, cells: list[tuple[int, str]]) -> list[int] | list[str]:
    """Class numbers, or class names where the column holds text. `cells` are (line, text)."""
    values = {cell: number(cell) for _, cell in cells}
    # Names are all text, or single characters such as 0-9 and A-Z. Anything else is a numeric column with a fault.
    all_text = all(value is None for value in values.values())
    named = all_text or (None in values.values() and all(cell.isalnum() and len(cell) == 1 for cell in values if cell))
    for line, cell in cells:
        if not cell or not (named or values[cell] in range(MAX_CLASSES)):
            raise DataError(
                f"{path}, line {line}: the label {cell[:40]!r} is not a whole number from 0 to {MAX_CLASSES - 1}; "
                "correct it, or say where the labels are with --label-column"
            )
    if named:
        return [cell for _, cell in cells]
    return [int(values[cell] or 0) for _, cell in cells]


def convert(path: Path, layout: Layout) -> Images:
    levels, pick = Levels(layout.scale), itemgetter(*layout.pixels)
    pixels, labels = bytearray(), []
    for line, text in csv_layout.lines(path):
        if line < layout.first_line or text in layout.preamble:  # files that were joined repeat their header
            continue
        cells = csv_layout.split(text, layout.delimiter)
        if len(cells) != layout.width or not cells[layout.pixels[-1]] or text.startswith("#"):
            if csv_layout.is_remark(cells):
                warn(f"{path}, line {line}: skipped {text[:40]!r}")
                continue
            if len(cells) < layout.needed or any(cells[layout.width :]):
                raise DataError(
                    f"{path}, line {line}: {len(cells)} columns where line {layout.first_line} has {layout.width}; "
                    "complete or remove the row"
                )
        try:
            image = bytes(map(levels.__getitem__, pick(cells)))
        except KeyError as error:
            column = next(k for k in layout.pixels if cells[k] == error.args[0])
            problem = explain_pixel(cells[column], layout.scale)
            raise DataError(f"{path}, line {line}, column {column + 1}: {problem}") from None
        nearly_black = layout.scale == 1 and not image.strip(b"\0\1")
        if nearly_black and any(0 < (number(cell) or 0) < 1 for cell in set(pick(cells))):
            raise DataError(f"{path}, line {line}: pixels are 0..1 here and 0..255 in other rows; use one range")
        pixels += image
        if layout.label is not None:
            labels.append((line, cells[layout.label].strip()))
    return Images(path, layout.size, pixels, read_labels(path, labels) if labels else None, layout.notes)


def read(path: Path, hints: Hints) -> Images:
    return convert(path, csv_layout.survey(path, hints))
