"""`make ladder-docs`: docs/ladders.md's tables and its chart, from the JSON of a whole `make bench`."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

from tools.report import chart
from tools.report.tables import number, table

Result = dict[str, Any]
Timing = dict[str, Any]
LIBRARIES = ("cublas", "cublaslt", "cub")
PAGE, CHART = Path("docs/ladders.md"), Path("docs/images/ladders.svg")
MARK = "<!-- `make ladder-docs` writes everything below this line. -->"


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
    """One row a version: microseconds for each shape, then how the large one uses the GPU. A shape for which a
    version was too slow gets dashes."""
    large = ["large, GB/s", "% of copy", "registers", "spill bytes", "blocks/SM"]
    rows: dict[str, dict[str, str]] = {}
    shapes: dict[str, None] = {}
    layouts = {timing["layout"] for _, timing in timed(results, op)}
    for name, timing in timed(results, op):
        column = f"{timing['shape']}{' ' + timing['layout'] if len(layouts) > 1 else ''}, us"
        shapes[column] = None
        rows.setdefault(name, {"version": name})[column] = number(timing["us"])
        if timing["workload"] == "large" and timing["layout"] == "forward":
            rows[name].update(zip(large, [number(rate(timing)), number(timing["percent"]), *resources(timing)]))
    header = ["version", *shapes, *large]
    return table(header, [[row.get(column, "-") for column in header] for row in rows.values()])


def draw(results: list[Result], device: str) -> str:
    """Bars in two columns, matmul on the left, as shares of each op's yardstick."""
    columns: list[dict[str, list[chart.Bar]]] = [{}, {}]
    for op in ("matmul", "reduce", "relu"):
        for name, t in sorted(timed(results, op), key=lambda entry: entry[1]["precision"] != "fp32"):
            if t["workload"] == "large" and t["layout"] == "forward" and t["precision"] in ("fp32", "fp16"):
                what, yardstick = (f"{t['precision']} matmul", "cuBLAS") if op == "matmul" else (op, "a copy")
                bar = name, t["percent"] or 0, number(t["percent"]), "plain" if name in LIBRARIES else "blue"
                columns[op != "matmul"].setdefault(f"{what}, {t['shape']}: % of {yardstick}", []).append(bar)
    return chart.bars(
        f"Kernel ladders on an {device}", columns, chart.Axis("", {0: "", 100: "100"}, float), 135, 230
    ).svg()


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
    CHART.write_text(draw(results, device))
    print(f"Wrote {PAGE} and {CHART}")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
