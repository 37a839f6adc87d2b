"""Test accuracy and training time of each recipe over fresh seeds, beside PyTorch on its own best recipe."""

from __future__ import annotations

import statistics
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from tools.report import chart
from tools.report.tables import table

from . import ours, pool
from .arguments import Parser, positive
from .machine import describe
from .plan import RECIPES
from .report import Result, cell, finish, log, ratio, save_chart, times

FIRST_SEED = 401  # seeds below it are for tuning
SEEDS = {"98": 20, "99": 20, "99.5": 10, "best": 10}


def summary(result: Result) -> Result:
    """Adds the statistics of a result's runs. `spread` is the standard deviation, which one run does not have."""
    if "runs" not in result:
        return result
    accuracies = [run["test_accuracy"] for run in result["runs"]]
    return {
        "seeds": len(accuracies),
        "mean": statistics.mean(accuracies),
        "spread": statistics.stdev(accuracies) if len(accuracies) > 1 else None,
        "worst": min(accuracies),
        "train_ms": statistics.mean(run["train_ms"] for run in result["runs"]),
        **result,
    }


def columns(result: Result) -> list[str]:
    if "runs" not in result:
        return [cell(result, ""), "-", "-", "-", "-"]
    percentages = ["-" if result[key] is None else f"{100 * result[key]:.3f}" for key in ("mean", "spread", "worst")]
    return [str(result["seeds"]), *percentages, f"{result['train_ms']:.2f}"]


def markdown(report: Result) -> list[str]:
    lines, notes = [], []
    for row in report["recipes"]:
        lines.append([row["recipe"], "mlp.c", *columns(row["ours"]), times(row["speedup"])])
        for peer, result in row["peers"].items():
            lines.append([row["recipe"], peer, *columns(result), ""])
            notes.append(f"- {peer}'s {row['recipe']}: {result['how']}.")
    header = ["recipe", "trainer", "seeds", "mean %", "spread", "worst %", "mean ms", "PyTorch / mlp.c"]
    method = f"Test accuracy over seeds from {FIRST_SEED}; the spread is its standard deviation. "
    return [table(header, lines), "\n".join([method + "Times include shuffling and augmentation.", *notes])]


def draw(report: Result) -> str:
    """Accuracy against time. The error is on a logarithmic scale, since each halving of it is about as hard."""
    lines: chart.Lines = {}
    for row in report["recipes"]:
        for name, result in {"mlp.c": row["ours"], **row["peers"]}.items():
            if "runs" in result:
                label = row["recipe"] if name == "mlp.c" else ""
                lines.setdefault(name, []).append((result["train_ms"], 1 - result["mean"], label))
    x = chart.Axis("training time", {1: "1 ms", 10: "10 ms", 100: "0.1 s", 1000: "1 s", 10000: "10 s"})
    y = chart.Axis("mean test accuracy", {1 - percent / 100: f"{percent} %" for percent in (98, 99, 99.5, 99.75)})
    return chart.lines(f"Time to accuracy on MNIST, on an {report['machine']['gpu']}", {"": lines}, x, y).svg()


def main(argv: Sequence[str]) -> int:
    parser = Parser("bench-recipes", __doc__)
    parser.add_selection("--recipes", RECIPES)
    for name, count in SEEDS.items():
        parser.add_argument(f"--seeds-{name}", type=positive, default=count, metavar="N", help="(default: %(default)s)")
    parser.add_argument("--chart", type=Path, default=Path("build/recipes.svg"), help="(default: %(default)s)")
    options = parser.parse_args(argv)
    machine = describe()
    if not machine.gpu:
        log("error: nvidia-smi finds no GPU, and the recipes are timed on one; try `./train_mlp_cpu --recipe 98`")
        return 1

    seeds = {name: range(FIRST_SEED, FIRST_SEED + getattr(options, f"seeds_{name}")) for name in options.recipes}
    jobs = {name: replace(RECIPES[name], seeds=tuple(seeds[name])) for name in seeds if "torch" in options.peers}
    theirs = pool.run(list(jobs.values()), options.data, options.processes or machine.processes)
    outcomes = {job.title: result for job, result in theirs.items()}
    rows = []
    for name in seeds:
        log(f"mlp.c, recipe {name}: {len(seeds[name])} seeds")
        mine = summary(ours.sweep([options.trainer, "--recipe", name, "--jobs", "1"], options.data, seeds[name], {}))
        outcomes[f"mlp.c, recipe {name}"] = mine
        peers = {"PyTorch": {**summary(theirs[jobs[name]]), "how": str(jobs[name])}} if jobs else {}
        speedup = ratio(peers.get("PyTorch", {}), mine, "train_ms")
        rows.append({"recipe": name, "ours": mine, "peers": peers, "speedup": speedup})
    report = {"machine": asdict(machine), "recipes": rows}
    status = finish(report, outcomes, markdown, options.json)
    if not status:
        return save_chart(options.chart, draw(report))
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
