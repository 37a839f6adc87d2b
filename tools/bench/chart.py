"""Line charts on logarithmic axes, as SVG. They have a background of their own, for light and dark pages alike."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from html import escape
from typing import NamedTuple

WIDTH, HEIGHT = 760, 330
LEFT, RIGHT, TOP, BOTTOM = 72, 16, 72, 48  # margins
GAP = 14  # between panels
INSET = 0.09  # of a panel, beyond its outermost ticks
COLOURS = ("#1a7f37", "#bc4c00", "#6e7781")


class Point(NamedTuple):
    x: float
    y: float
    label: str = ""


Lines = dict[str, list[Point]]


class Axis(NamedTuple):
    title: str
    ticks: Mapping[float, str]  # from left to right, or from the bottom up

    def place(self, value: float, start: float, end: float) -> float:
        first, *_, last = self.ticks
        return start + (end - start) * (INSET + (1 - 2 * INSET) * math.log(value / first) / math.log(last / first))


def text(x: float, y: float, words: str, attributes: str = 'text-anchor="middle"') -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(words)}</text>'


def panel(
    title: str, lines: Lines, colours: Mapping[str, str], x: Axis, y: Axis, left: float, right: float
) -> Iterator[str]:
    bottom = HEIGHT - BOTTOM
    yield f'<rect x="{left:.1f}" y="{TOP}" width="{right - left:.1f}" height="{bottom - TOP}" fill="#f6f8fa"/>'
    yield text((left + right) / 2, TOP - 6, title)
    for value in y.ticks:
        yield f'<path d="M{left:.1f} {y.place(value, bottom, TOP):.1f}H{right:.1f}" stroke="#d0d7de"/>'
    for value, label in x.ticks.items():
        yield text(x.place(value, left, right), bottom + 17, label)
    for name, points in lines.items():
        places = [(x.place(point.x, left, right), y.place(point.y, bottom, TOP)) for point in points]
        path = " ".join(f"{across:.1f},{down:.1f}" for across, down in places)
        yield f'<polyline points="{path}" fill="none" stroke="{colours[name]}" stroke-width="2"/>'
        for point, (across, down) in zip(points, places):
            yield f'<circle cx="{across:.1f}" cy="{down:.1f}" r="3.5" fill="{colours[name]}"/>'
            if point.label:
                yield text(across - 6, down - 8, point.label, f'text-anchor="end" fill="{colours[name]}"')


def draw(title: str, panels: Mapping[str, Lines], x: Axis, y: Axis) -> str:
    """Panels side by side, which share their axes and one legend."""
    colours = dict(zip(dict.fromkeys(name for lines in panels.values() for name in lines), COLOURS))
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}" '
        'font-family="sans-serif" font-size="13" fill="#1f2328">',
        f'<rect width="{WIDTH}" height="{HEIGHT}" rx="6" fill="#fff"/>',
        text(LEFT, 22, title, 'font-size="15" font-weight="bold"'),
        text((LEFT + WIDTH - RIGHT) / 2, HEIGHT - 9, x.title),
        text(-(TOP + HEIGHT - BOTTOM) / 2, 14, y.title, 'text-anchor="middle" transform="rotate(-90)"'),
    ]
    for number, (name, colour) in enumerate(colours.items()):
        parts.append(text(LEFT + 100 * number, 44, f"\u25cf {name}", f'fill="{colour}"'))
    for value, label in y.ticks.items():
        parts.append(text(LEFT - 5, y.place(value, HEIGHT - BOTTOM, TOP) + 4, label, 'text-anchor="end"'))
    pitch = (WIDTH - LEFT - RIGHT + GAP) / len(panels)
    for number, (name, lines) in enumerate(panels.items()):
        parts += panel(name, lines, colours, x, y, LEFT + pitch * number, LEFT + pitch * (number + 1) - GAP)
    return "\n".join([*parts, "</svg>\n"]).encode("ascii", "xmlcharrefreplace").decode()
