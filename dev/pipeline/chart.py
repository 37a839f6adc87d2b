"""`make pipeline-chart`: draws the JSON of `make pipeline` as bars on a logarithmic scale."""

from __future__ import annotations

import json
import math
import sys
from html import escape
from pathlib import Path

from tools.tables import number

Bar = tuple[str, str, float]  # name, summary, microseconds a step
WIDTH, TOP, ROW, LABEL, FULL = 860, 40, 34, 350, 450  # pixels: the picture, its heading, a bar's pitch, label and room


def chart(device: str, bars: list[Bar]) -> str:
    powers = [math.log10(us) for _, _, us in bars]
    low, high = math.ceil(min(powers)) - 1, math.ceil(max(powers))
    bottom = TOP + ROW * len(bars)

    def length(power: float) -> float:
        return round(FULL * (power - low) / (high - low), 1)

    size = f'width="{WIDTH}" height="{bottom + 26}"'
    title = f"Microseconds a training step: 784-256-10, batch 32, {escape(device)} (logarithmic)"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
        f'<rect {size} fill="white"/>',
        f'<text x="10" y="22" font-size="14">{title}</text>',
    ]
    for power in range(low, high + 1):
        x = LABEL + length(power)
        parts.append(f'<path d="M{x} {TOP}V{bottom}" stroke="#ddd"/>')
        parts.append(f'<text x="{x}" y="{bottom + 16}" text-anchor="middle" fill="#666">{10**power:,g}</text>')
    for row, (name, summary, us) in enumerate(bars):
        y, width = TOP + ROW * row, length(powers[row])
        parts.append(f'<text x="10" y="{y + 14}" font-weight="bold">{escape(name)}</text>')
        parts.append(f'<text x="10" y="{y + 27}" font-size="11" fill="#666">{escape(summary)}</text>')
        parts.append(f'<rect x="{LABEL}" y="{y + 7}" width="{width}" height="{ROW - 14}" fill="#2f6fb3"/>')
        parts.append(f'<text x="{LABEL + width + 5:.1f}" y="{y + 21}">{number(us)}</text>')
    return "\n".join([*parts, "</svg>\n"])


def main(source: str, target: str) -> None:
    try:
        run = json.loads(Path(source).read_bytes())
        rungs = [rung for rung in run["rungs"] if rung["result"] != "skipped"]  # a wrong rung has no time
        picture = chart(run["device"], [(rung["name"], rung["summary"], rung["us_per_step"]) for rung in rungs])
    except (OSError, ValueError, KeyError, TypeError):
        sys.exit(f"error: {source} does not hold a run that passed; make one with `make pipeline`")
    Path(target).write_text(picture)
    print(f"Wrote {target}")


if __name__ == "__main__":
    main(*sys.argv[1:])
