"""`make ladder-docs`: docs/ladders.md's tables and its chart, from the JSON of a whole `make bench`."""

from __future__ import annotations

import json
from pathlib import Path

from . import tables
from .cases import OPS, PRECISIONS
from .choices import Choices, UsageError
from .tables import Result, number

PAGE, CHART = Path("docs/ladders.md"), Path("docs/images/ladders.svg")
MARK = "<!-- `make ladder-docs` writes everything below this line. -->"
ROW, LABEL, FULL, PANEL = 17, 125, 230, 440  # pixels: a bar's pitch, its label, a bar of 100 %, a column of panels


def op_table(results: list[Result], op: str) -> str:
    """One row a version: microseconds for each shape, then how the large one uses the GPU."""
    rows: dict[str, list[str]] = {}
    columns: dict[str, None] = {}
    ends = {}
    for name, timing in tables.timed(results, op):
        columns[f"{timing['shape']}{' ' + timing['layout'] if len(OPS[op].layouts) > 1 else ''}, us"] = None
        rows.setdefault(name, [name]).append(number(timing["us"]))
        if timing["workload"] == "large" and timing["layout"] == "forward":
            ends[name] = [number(tables.rate(timing)), number(timing["percent"]), *tables.resources(timing)]
    header = ["version", *columns, "large, GB/s", "% of copy", "registers", "spill bytes", "blocks/SM"]
    return tables.table(header, [row + ends[name] for name, row in rows.items()])


def panels(results: list[Result]) -> dict[str, list[tuple[str, float]]]:
    found: dict[str, list[tuple[str, float]]] = {}
    for op in ("matmul", "reduce", "relu"):
        for name, t in sorted(tables.timed(results, op), key=lambda entry: PRECISIONS.index(entry[1]["precision"])):
            if t["workload"] == "large" and t["layout"] == "forward" and t["precision"] in ("fp32", "fp16"):
                what = f"{t['precision']} matmul" if op == "matmul" else op
                title = f"{what}, {t['shape']}: % of {'cuBLAS' if op == 'matmul' else 'a copy'}"
                found.setdefault(title, []).append((name, t["percent"] or 0))
    return found


def chart(results: list[Result], device: str) -> str:
    """Bars in two columns, matmul on the left, with a line at the yardstick."""
    parts, bottoms = [], [28, 28]
    for title, bars in panels(results).items():
        column = 0 if "matmul" in title else 1
        x, y = 10 + column * PANEL + LABEL, bottoms[column] + 26
        parts.append(f'<text x="{x - LABEL}" y="{y - 8}" font-weight="bold">{title}</text>')
        parts.append(f'<path d="M{x + FULL} {y}v{ROW * len(bars)}" stroke="#ccc"/>')
        for name, percent in bars:
            width = min(percent, 120) * FULL / 100
            colour = "#999" if name in (*tables.YARDSTICKS, "cub") else "#2f6fb3"
            parts.append(f'<text x="{x - 6}" y="{y + 12}" text-anchor="end">{name}</text>')
            parts.append(f'<rect x="{x}" y="{y + 2}" width="{width:.1f}" height="{ROW - 4}" fill="{colour}"/>')
            parts.append(f'<text x="{x + width + 4:.1f}" y="{y + 12}">{number(percent)}</text>')
            y += ROW
        bottoms[column] = y + 8
    size = f'width="{2 * PANEL + 20}" height="{max(bottoms)}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    heading = f'<text x="10" y="20" font-size="14">Kernel ladders on an {device}</text>'
    return "\n".join([start, f'<rect {size} fill="white"/>', heading, *parts, "</svg>\n"])


def main(choices: Choices) -> int:
    try:
        run = json.loads(Path(choices.json).read_text())
        results, device = run["versions"], run["device"]
        large = {op for op in OPS for _, timing in tables.timed(results, op) if timing["workload"] == "large"}
        whole = run["ok"] and large == set(OPS)
    except (OSError, ValueError, KeyError, TypeError):
        whole = False
    if not whole:
        raise UsageError("JSON= must name the output of a whole run that passed; make one with `make bench JSON=file`")
    sections = [
        f"Measured on an {device}.",
        "![Each version's speed on its op's large shape](images/ladders.svg)",
        f"## matmul\n\n{tables.matmul_summary(results)}",
        *(f"## {op}\n\nShapes are {OPS[op].sizes}.\n\n{op_table(results, op)}" for op in OPS if op != "matmul"),
    ]
    PAGE.write_text("\n\n".join([PAGE.read_text().split(MARK)[0] + MARK, *sections]) + "\n")
    CHART.write_text(chart(results, device))
    print(f"Wrote {PAGE} and {CHART}")
    return 0
