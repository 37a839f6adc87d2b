"""The benchmark's results as tables. A result is a Version as it is in the JSON output."""

from __future__ import annotations

from statistics import geometric_mean
from typing import Any

from .cases import NETWORKS, OPS, PRECISIONS, training_matmuls

Result = dict[str, Any]
Timing = dict[str, Any]
YARDSTICKS = ("cublas", "cublaslt")


def case_of(timing: Timing) -> tuple[str, ...]:
    return timing["workload"], timing["shape"], timing["layout"], timing["precision"]


def compare_with_yardsticks(results: list[Result]) -> None:
    """Gives each timing its `percent`: its speed against the faster cuBLAS, or against a copy of as many bytes."""
    fastest: dict[tuple[str, ...], float] = {}
    for result in results:
        for timing in result["timings"] if result["name"] in YARDSTICKS else []:
            fastest[case_of(timing)] = min(timing["us"], fastest.get(case_of(timing), timing["us"]))
    for result in results:
        for timing in result["timings"]:
            yardstick = fastest.get(case_of(timing)) if result["op"] == "matmul" else timing["copy_us"]
            timing["percent"] = 100 * yardstick / timing["us"] if yardstick else None


def number(value: float | None) -> str:
    """Three figures, or a whole number."""
    return "-" if value is None else f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def rate(timing: Timing) -> float:
    """GFLOP/s for a matmul, GB/s for the rest."""
    return float((timing["flops"] or timing["bytes"]) / timing["us"] / 1e3)


def resources(timing: Timing) -> list[str]:
    return [
        f"{timing[key]:.0f}" if timing["registers"] else "-" for key in ("registers", "local_bytes", "blocks_per_sm")
    ]


def table(header: list[str], rows: list[list[str]]) -> str:
    """Markdown, aligned so that it reads as plain text too."""
    widths = [max(3, *(len(row[i]) for row in [header, *rows])) for i in range(len(header))]
    rule = ["-" * widths[0]] + ["-" * (width - 1) + ":" for width in widths[1:]]
    lines = [
        [row[0].ljust(widths[0])] + [cell.rjust(width) for cell, width in zip(row[1:], widths[1:])]
        for row in [header, rule, *rows]
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def timed(results: list[Result], op: str) -> list[tuple[str, Timing]]:
    """A wrong version's times mean nothing, and are left out."""
    passed = [result for result in results if result["op"] == op and result["result"] == "passed"]
    return [(result["name"], timing) for result in passed for timing in result["timings"]]


def case_tables(results: list[Result], op: str) -> list[str]:
    """One table a shape and layout."""
    units = ["GFLOP/s", "% of cuBLAS"] if op == "matmul" else ["GB/s", "% of copy"]
    header = ["version", "us", "spread %", *units, "registers", "spill bytes", "blocks/SM"]
    cases: dict[str, list[list[str]]] = {}
    for name, t in sorted(timed(results, op), key=lambda entry: PRECISIONS.index(entry[1]["precision"])):
        title = f"{op}, {t['workload']}: {OPS[op].sizes} = {t['shape']}"
        title += f", {t['layout']}" if len(OPS[op].layouts) > 1 else ""
        label = f"{name} {t['precision']}" if op == "matmul" else name
        speed = [number(t["us"]), f"{100 * t['spread']:.1f}", number(rate(t)), number(t["percent"])]
        cases.setdefault(title, []).append([label, *speed, *resources(t)])
    return [f"{title}\n{table(header, rows)}" for title, rows in cases.items()]


def mean_percent(timings: list[Timing], workloads: list[str]) -> float | None:
    """The geometric mean over the matmuls of these networks' steps, or None unless all of them were timed."""
    percents = [timing["percent"] for timing in timings if timing["workload"] in workloads and timing["percent"]]
    complete = len(percents) == sum(len(training_matmuls(workload)) for workload in workloads)
    return geometric_mean(percents) if complete else None


def matmul_summary(results: list[Result]) -> str:
    """One row a version and precision; then, for each precision, the best version of each shape taken together."""
    rows = []
    for precision in PRECISIONS:
        versions: dict[str, list[Timing]] = {}
        best: dict[tuple[str, ...], Timing] = {}
        for name, timing in timed(results, "matmul"):
            if timing["precision"] == precision:
                versions.setdefault(name, []).append(timing)
                if name not in YARDSTICKS and timing["us"] <= best.get(case_of(timing), timing)["us"]:
                    best[case_of(timing)] = timing
        if len(set(versions) - set(YARDSTICKS)) > 1:
            versions["(best of each shape)"] = list(best.values())
        for name, timings in versions.items():
            means = [mean_percent(timings, workloads) for workloads in (["classic"], ["wide"], list(NETWORKS))]
            large = [timing for timing in timings if timing["workload"] == "large"]
            at_large = [number(large[0]["percent"]), number(rate(large[0])), *resources(large[0])] if large else []
            if large or any(means):
                rows.append([f"{name} {precision}", *map(number, means), *(at_large or ["-"] * 5)])
    header = ["version", "classic %", "wide %", "both %", "large %", "GFLOP/s", "registers", "spill bytes", "blocks/SM"]
    return table(header, rows) if rows else ""


def full_report(results: list[Result]) -> str:
    parts = [part for op in OPS for part in case_tables(results, op)]
    if summary := matmul_summary(results):
        parts.append(f"matmul: % of cuBLAS, as geometric means over a step's shapes, then the large shape\n{summary}")
    return "\n" + "\n\n".join(parts)
