"""Work out a CSV file's layout: its delimiter, where the data starts, which column is the label, the pixels' range."""

from __future__ import annotations

import csv
import io
import itertools
import math
import random
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from . import idx
from .dataset import MAX_CLASSES, Hints
from .messages import DataError

HEAD_LINES = 50  # titles and the header lie within this many lines
SAMPLE_ROWS = 200
MAX_LINE = 1 << 24
MIN_PIXELS = 4
LABEL_NAMES = {"label", "labels", "class", "target", "digit", "category", "y"}
INDEX_NAMES = {"id", "index", "imageid", "image_id", "unnamed: 0"}
CONTENT = re.compile(r'[^\s,;|"\x1a]')  # \x1a is the end-of-file mark of old DOS programs

Columns = dict[int, tuple[str, ...]]  # column number -> its cells in the sampled rows


class Layout(NamedTuple):
    delimiter: str | None  # None: runs of spaces
    first_line: int
    preamble: list[str]  # the lines above the data
    width: int  # cells in a row
    needed: int  # of which this many reach to the last one that is used
    label: int | None
    pixels: list[int]  # columns, in the image's row-major order
    size: tuple[int, int]
    scale: int  # 255 for pixels in 0..1, otherwise 1
    notes: list[str]


def lines(path: Path) -> Iterator[tuple[int, str]]:
    """(line number, text) of each line that is not blank."""
    with idx.unpacked(path) as raw, io.TextIOWrapper(raw, encoding="utf-8-sig", errors="surrogateescape") as file:
        for line, text in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
            if "\0" in text or len(text) == MAX_LINE:
                raise DataError(f"{path}, line {line}: this is not UTF-8 text; save the table as CSV UTF-8")
            if CONTENT.search(text):
                yield line, text.rstrip("\n").lstrip("\ufeff")


def split(text: str, delimiter: str | None) -> list[str]:
    if '"' in text:
        try:
            return next(csv.reader([text.strip(" ")], delimiter=delimiter or " ", skipinitialspace=True))
        except csv.Error:  # an unclosed quote: the plain split lets the caller name the cell
            pass
    return text.split(delimiter)


@lru_cache(maxsize=4096)
def number(cell: str) -> float | None:
    """A cell's value, if it is a finite number. No pixel or label reaches 1,000, so a comma is a decimal comma."""
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def is_remark(cells: list[str]) -> bool:
    """Whether a line is a comment, title, header or footer, and not a row of data, however damaged."""
    values = [number(cell) for cell in cells if cell.strip()]
    commented_out = cells[0].startswith("#") and number(cells[0][1:]) is not None  # "#REF!" is a damaged cell
    if commented_out or 2 * values.count(None) >= len(values):
        return True
    return len(values) < MIN_PIXELS and values[0] is None  # "Exported,2024,5"


def is_numbered_header(cells: list[str]) -> bool:
    """pandas calls unnamed columns 0, 1, 2...; a label or index column may stand at either end."""
    inner = [number(cell) for cell in cells if cell.strip()][1:-1]
    return len(inner) >= MIN_PIXELS and any(inner == list(range(k, k + len(inner))) for k in (0, 1, 2))


def sample_rows(path: Path, first_line: int, preamble: list[str]) -> list[str]:
    """A reservoir sample of the whole file's rows, since a file sorted by class starts with one class."""
    rng = random.Random(0)
    sample: list[str] = []
    for seen, text in enumerate(text for line, text in lines(path) if line >= first_line and text not in preamble):
        if seen < SAMPLE_ROWS:
            sample.append(text)
        elif (slot := rng.randrange(seen + 1)) < SAMPLE_ROWS:
            sample[slot] = text
    return sample


def label_likeness(column: tuple[str, ...], neighbour: tuple[str, ...]) -> float:
    """0 to 1. A corner pixel's values are spread like those of the pixel beside it, and a label's are not."""
    if is_text(column):
        return 2.0  # names cannot be pixels: this outweighs any score
    own, other = (sorted(v for v in map(number, cells) if v is not None) for cells in (column, neighbour))
    if 2 * sum(value in range(MAX_CLASSES) for value in own) <= len(own):
        return 0.0
    # The Kolmogorov-Smirnov distance: the widest gap between the two cumulative distributions.
    return max(abs(bisect_right(own, v) - bisect_right(other, v)) for v in own + other) / len(column)


def image_size(count: int, hints: Hints) -> tuple[int, int] | None:
    """The size of an image of `count` pixels, if there is one: the user's, or else a square."""
    size = hints.size or (math.isqrt(max(count, 0)),) * 2
    return (size[0], size[1]) if size[0] * size[1] == count >= MIN_PIXELS else None


def family(name: str) -> str:
    """What pixel columns' names have in common: pixel12 -> pixel#, 3x14 -> #x#."""
    return re.sub(r"\d+", "#", name)


def is_text(column: tuple[str, ...]) -> bool:
    return 2 * [number(cell) for cell in column].count(None) > len(column)


def find_names(preamble: list[str], delimiter: str | None, row: list[str]) -> list[str]:
    """A lower-case name for each cell of `row`; all empty without a header. Spreadsheets pad titles to full width."""
    candidates = ([name.strip().lower() for name in split(text.lstrip("# "), delimiter)] for text in preamble)
    headers = [names for names in candidates if 2 * sum(map(bool, names)) > len(row)]
    names = max(headers, key=lambda names: len(set(names)), default=[])
    if len(names) == len(row) - 1 and row[-1].strip():
        names.insert(0, "")  # R's write.table leaves the column of row names out of the header
    return names + [""] * (len(row) - len(names))


def find_columns(names: list[str], rows: list[list[str]], starts: list[str], hints: Hints) -> Columns:
    """The sampled columns that may be pixels or the label. `starts` are the first cells of the top rows."""
    columns = {k: cells for k, cells in enumerate(zip(*rows)) if any(map(str.strip, cells))}
    if any(names):
        indexes = {k for k in columns if names[k] in INDEX_NAMES or (k == 0 and not names[k])}
        wanted = {k for k in indexes if hints.label_column in (names[k], "first" if k == 0 else "")}
        return {k: cells for k, cells in columns.items() if k not in indexes - wanted} or columns
    if image_size(len(columns) - 2, hints):  # a column too many: row numbers, or remarks
        if any(all(number(cell) == k for k, cell in enumerate(starts, base)) for base in (0, 1)):
            return {k: cells for k, cells in columns.items() if k}
        return {k: cells for k, cells in columns.items() if not is_text(cells)} or columns
    return columns


def find_label(path: Path, names: list[str], columns: Columns, hints: Hints) -> int | None:
    """The label's column. The user's word counts first, then the header's, then the look of the two end columns."""
    used = list(columns)
    if hints.label_column:
        choices = {**{names[k]: k for k in used}, "first": used[0], "last": used[-1], "none": None}
        if hints.label_column.lower() not in choices:
            raise DataError(
                f"{path} has no column {hints.label_column!r}; --label-column takes first, last, none or a name"
            )
        return choices[hints.label_column.lower()]
    named = [k for k in used if names[k] in LABEL_NAMES]
    if len(named) == 1:
        return named[0]
    if named:
        raise DataError(f"{path} has {len(named)} label columns; choose one with --label-column")
    if not image_size(len(used) - 1, hints):
        return None
    families = Counter(family(names[k]) for k in used)
    if sorted(families.values()) == [1, len(used) - 1]:
        odd = next(k for k in used if families[family(names[k])] == 1)
        if is_text(columns[odd]):
            raise DataError(f"{path}: is {names[odd]!r} the label? Pass that name, or none, to --label-column")
        return odd
    first, last = (label_likeness(columns[used[end]], columns[used[beside]]) for end, beside in ((0, 1), (-1, -2)))
    if abs(first - last) < 0.25:
        raise DataError(f"{path}: the label could be the first column or the last; say which with --label-column")
    return used[0] if first > last else used[-1]


def find_pixels(names: list[str], columns: list[int], hints: Hints) -> list[int]:
    """The pixel columns among those left, in the image's order."""
    common = Counter(family(names[k]) for k in columns).most_common(1)[0][0]
    alike = [k for k in columns if family(names[k]) == common]
    if 2 * len(alike) <= len(columns) or not image_size(len(alike), hints):
        return columns
    # Sorting a table's columns by name puts pixel10 before pixel2.
    return sorted(alike, key=lambda k: int(re.sub(r"\D", "", names[k]))) if common.count("#") == 1 else alike


def survey(path: Path, hints: Hints) -> Layout:
    head = list(itertools.islice(lines(path), HEAD_LINES))
    if not head:
        raise DataError(f"{path} is empty")
    # The comma comes last, since beside any other delimiter it is a decimal comma.
    most = {mark: max(text.count(mark) for _, text in head) for mark in ";\t|, "}
    delimiter = next((mark for mark in ";\t|," if most[mark] >= max(MIN_PIXELS - 1, max(most.values()) // 4)), None)

    table = [split(text, delimiter) for _, text in head]
    start = next((k for k, cells in enumerate(table) if not is_remark(cells) and not is_numbered_header(cells)), None)
    if start is None:
        raise DataError(
            f"{path} has no rows of numbers near its top; --from takes IDX, CSV of one image a row, .npz or pictures"
        )
    first_line, preamble, width = head[start][0], [text for _, text in head[:start]], len(table[start])
    usual = Counter(len(cells) for cells in table[start:] if not is_remark(cells)).most_common(1)[0][0]
    if width < usual:
        raise DataError(
            f"{path}, line {first_line}: {width} columns where others have {usual}; complete or remove the row"
        )

    names = find_names(preamble, delimiter, table[start])
    sample = (split(text, delimiter) for text in sample_rows(path, first_line, preamble))
    rows = [cells for cells in sample if len(cells) == width and not is_remark(cells)] or [table[start]]
    columns = find_columns(names, rows, [cells[0] for cells in table[start:]], hints)
    label = find_label(path, names, columns, hints)
    others = [k for k in columns if k != label]
    pixels = find_pixels(names, others, hints) if others else []
    size = image_size(len(pixels), hints)
    if not size:
        raise DataError(
            f"{path}, line {first_line}: {len(pixels)} pixel columns do not make "
            + ("an image of that --size" if hints.size else "a square image")
            + "; restore any missing or empty column, or give the size with --size WIDTHxHEIGHT"
        )

    # Rows vote on the range, so that one stray value is reported and does not rescale the whole file.
    brightest = [max(number(cell) or 0 for cell in {cells[k] for k in pixels}) for cells in rows]
    scale = 255 if sum(0 < value < 1.002 for value in brightest) > sum(value >= 1.002 for value in brightest) else 1

    notes = ["CSV", "with a header" if any(names) else "no header"]
    if label is not None:
        notes.append(f"label in column {label + 1} of {width}")
    if ignored := [str(k + 1) for k in sorted({*range(width)} - {*pixels, label})]:
        notes.append(f"ignoring column {', '.join(ignored)}")
    notes.append("pixels 0..1, scaled to 0..255" if scale == 255 else "pixels 0..255")
    return Layout(
        delimiter, first_line, preamble, width, max(*pixels, label or 0) + 1, label, pixels, size, scale, notes
    )
