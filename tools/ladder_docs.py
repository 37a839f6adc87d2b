"""`make ladder-docs`: docs/ladders.md's tables and its chart, from the JSON of a whole `make bench`."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

from tools.tables import number, table

Result = dict[str, Any]
Timing = dict[str, Any]
LIBRARIES = ("cublas", "cublaslt", "cub")
PAGE, CHART = Path("docs/ladders.md"), Path("docs/images/ladders.svg")
MARK = "<!-- `make ladder-docs` writes everything below this line. -->"
ROW, LABEL, FULL, PANEL = 17, 125, 230, 440  # pixels: a bar's pitch, its label, a bar of 100 %, a column of panels


def rate(timing: Timing) -> float:
    """GFLOP/s for a matmul, GB/s for the rest."""
    return float((timing["flops"] or timing["bytes"]) / timing["us"] / 1e3)


def resources(timing: Timing) -> list[str]:
    return [
        f"{timing[key]:.0f}" if timing["registers"] else "-" for key in ("registers", "local_bytes", "blocks_per_sm")
    ]


def timed(results: list[Result], op: str) -> list[tuple[str, Timing]]:
    """A wrong version's times mean nothing, and are left out."""
    passed = [result for result in results if result["op"] == op and result["result"] == "passed"]
    return [(result["name"], timing) for result in passed for timing in result["timings"]]


def op_table(results: list[Result], op: str) -> str:
    """One row a version: microseconds for each shape, then how the large one uses the GPU."""
    rows: dict[str, list[str]] = {}
    columns: dict[str, None] = {}
    ends = {}
    layouts = {timing["layout"] for _, timing in timed(results, op)}
    for name, timing in timed(results, op):
        columns[f"{timing['shape']}{' ' + timing['layout'] if len(layouts) > 1 else ''}, us"] = None
        rows.setdefault(name, [name]).append(number(timing["us"]))
        if timing["workload"] == "large" and timing["layout"] == "forward":
            ends[name] = [number(rate(timing)), number(timing["percent"]), *resources(timing)]
    header = ["version", *columns, "large, GB/s", "% of copy", "registers", "spill bytes", "blocks/SM"]
    return table(header, [row + ends[name] for name, row in rows.items()])


def panels(results: list[Result]) -> dict[str, list[tuple[str, float]]]:
    found: dict[str, list[tuple[str, float]]] = {}
    for op in ("matmul", "reduce", "relu"):
        for name, t in sorted(timed(results, op), key=lambda entry: entry[1]["precision"] != "fp32"):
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
            colour = "#999" if name in LIBRARIES else "#2f6fb3"
            parts.append(f'<text x="{x - 6}" y="{y + 12}" text-anchor="end">{name}</text>')
            parts.append(f'<rect x="{x}" y="{y + 2}" width="{width:.1f}" height="{ROW - 4}" fill="{colour}"/>')
            parts.append(f'<text x="{x + width + 4:.1f}" y="{y + 12}">{number(percent)}</text>')
            y += ROW
        bottoms[column] = y + 8
    size = f'width="{2 * PANEL + 20}" height="{max(bottoms)}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    heading = f'<text x="10" y="20" font-size="14">Kernel ladders on an {device}</text>'
    return "\n".join([start, f'<rect {size} fill="white"/>', heading, *parts, "</svg>\n"])


def main(path: str) -> int:
    try:
        run = json.loads(Path(path).expanduser().read_text())
        results, device = run["versions"], run["device"]
        # An op that the trainers do not know has a page of its own.
        sizes = {op: names for op, names in run["sizes"].items() if not Path("dev", op, "op.cuh").exists()}
        large = {op for op in sizes for _, timing in timed(results, op) if timing["workload"] == "large"}
        whole = run["ok"] and large == set(sizes)
    except (OSError, ValueError, KeyError, TypeError):
        whole = False
    if not whole:
        remedy = "make one with `make bench JSON=file`"
        print(f"error: JSON= must name the output of a whole run that passed; {remedy}", file=sys.stderr)
        return 2
    sections = [
        f"Measured on an {device}.",
        "![Each version's speed on its op's large shape](images/ladders.svg)",
        f"## matmul\n\n{run['matmul_summary']}",
        *(f"## {op}\n\nShapes are {sizes[op]}.\n\n{op_table(results, op)}" for op in sizes if op != "matmul"),
    ]
    PAGE.write_text("\n\n".join([PAGE.read_text().split(MARK)[0] + MARK, *sections]) + "\n")
    CHART.write_text(chart(results, device))
    print(f"Wrote {PAGE} and {CHART}")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
