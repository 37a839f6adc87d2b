"""The page's figures, as HTML. Every name that comes from a file goes through escape()."""

from __future__ import annotations

import base64
import math
import struct
import zlib
from html import escape

import numpy as np
from numpy.typing import NDArray

from .inputs import Scored

MISTAKES, UNITS = 24, 48  # how many are shown
WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 360, 200, 44, 348, 22, 166  # a chart, and its plotting area
BLUE, ORANGE = (37, 99, 235), (234, 88, 12)


def picture(pixels: NDArray[np.uint8], description: str) -> str:
    """An <img> that holds a PNG of (height, width, 1) grey or (height, width, 3) colour pixels."""
    height, width = pixels.shape[:2]
    header = struct.pack(">IIBBBBB", width, height, 8, 2 if pixels.shape[2] == 3 else 0, 0, 0, 0)
    rows = b"".join(b"\0" + row.tobytes() for row in pixels)  # 0: the row is not filtered
    png = b"\x89PNG\r\n\x1a\n"
    for chunk in (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"):
        png += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    text = escape(description)
    return f'<img alt="{text}" title="{text}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'


def ticks(low: float, high: float, least_step: float) -> list[float]:
    """Two to eight round numbers that span low..high."""
    rough = max((high - low) / 6, least_step)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    first = math.floor(low / step)
    return [k * step for k in range(first, max(math.ceil(high / step), first + 1) + 1)]


def chart(series: dict[str, list[tuple[float, float]]]) -> str:
    """Lines against the epoch; nothing if there are no points."""
    points = [point for line in series.values() for point in line]
    if not points:
        return ""
    xs, ys = (ticks(min(axis), max(axis), least) for axis, least in zip(zip(*points), (1, 0.001)))

    def place(x: float, y: float) -> tuple[float, float]:
        across, up = (x - xs[0]) / (xs[-1] - xs[0]), (y - ys[0]) / (ys[-1] - ys[0])
        return round(LEFT + across * (RIGHT - LEFT), 1), round(BOTTOM + up * (TOP - BOTTOM), 1)

    parts = [f'<text x="{(LEFT + RIGHT) / 2}" y="{HEIGHT - 3}" text-anchor="middle">epoch</text>']
    parts += [f'<text x="{place(x, 0)[0]}" y="{BOTTOM + 16}" text-anchor="middle">{x:g}</text>' for x in xs]
    for y in ys:
        level = place(0, y)[1]
        parts.append(f'<path class="grid" d="M{LEFT} {level}H{RIGHT}"/>')
        parts.append(f'<text x="{LEFT - 6}" y="{level + 4}" text-anchor="end">{y:g}</text>')
    for k, (name, line) in enumerate((name, line) for name, line in series.items() if line):
        colour, placed = f"rgb{ORANGE if name.startswith('train') else BLUE}", [place(*point) for point in line]
        parts.append(f'<polyline stroke="{colour}" points="{" ".join(f"{x},{y}" for x, y in placed)}"/>')
        parts.append(f'<circle fill="{colour}" cx="{placed[-1][0]}" cy="{placed[-1][1]}" r="3"/>')
        parts.append(f'<text x="{LEFT + 90 * k}" y="12" style="fill:{colour}">{name}</text>')
    return f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{", ".join(series)}">{"".join(parts)}</svg>'


def confusion(scored: Scored) -> str:
    classes = len(scored.names)
    counts = np.bincount(scored.labels * classes + scored.guesses, minlength=classes**2).reshape(classes, classes)
    worst = max(1, (counts - np.diag(counts.diagonal())).max())
    heads = [f'<th title="{name}">{name}</th>' for name in map(escape, scored.names)]
    rows = ["<td></td>" + "".join(heads)]
    for label, head in enumerate(heads):
        shades = [
            (*BLUE, 0.15) if k == label else (*ORANGE, round(0.8 * int(n) / int(worst), 2))
            for k, n in enumerate(counts[label])
        ]
        cells = (
            f'<td style="background:rgba{shade}">{n}</td>' if n else "<td></td>"
            for n, shade in zip(counts[label], shades)
        )
        rows.append(head + "".join(cells))
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"


def mistakes(scored: Scored) -> str:
    wrong = np.flatnonzero(scored.labels != scored.guesses)
    figures = []
    for k in wrong[np.argsort(-scored.probabilities[wrong], kind="stable")][:MISTAKES]:
        caption = escape(f"{scored.names[scored.labels[k]]} → {scored.names[scored.guesses[k]]}")
        image = picture(scored.images[k].transpose(1, 2, 0), f"{scored.kind} image {k}")
        figures.append(f"<figure>{image}{caption}<small>{scored.probabilities[k]:.0%}</small></figure>")
    return "".join(figures) or "<p>None.</p>"


def weights(first: NDArray[np.float32], shape: tuple[int, ...]) -> str:
    """The rows of the first layer's matrix (units, pixels) with the largest norm, each as an image."""
    images = []
    for unit in np.argsort(-np.linalg.norm(first, axis=1), kind="stable")[:UNITS]:
        w = first[unit].reshape(shape).transpose(1, 2, 0) / (np.abs(first[unit]).max() or 1)
        colours = 127.5 * (1 + w) if shape[0] > 1 else 255 + np.abs(w) * (np.where(w > 0, ORANGE, BLUE) - 255)
        images.append(picture(colours.astype(np.uint8), f"unit {unit}"))
    return "".join(images)
