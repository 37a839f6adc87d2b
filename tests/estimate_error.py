"""Holds the times that `make explain JSON=file` estimates against those measured in docs/ladders.md.

python3 -m tests.estimate_error file
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

PAGE = Path(__file__).parent.parent / "docs" / "ladders.md"


def measured():
    """{(op, version): microseconds on the large shape}"""
    times = {}
    for section in PAGE.read_text().partition("\n## The ops' timings")[2].split("\n## ")[1:]:
        op = section.split()[0]
        header, _, *rows = ([cell.strip() for cell in row.split("|")] for row in section.splitlines() if "|" in row)
        for row in rows:
            cells = {title: cell.replace(",", "") for title, cell in zip(header, row)}
            if op != "matmul":
                large = [title for title in header if title.endswith("us") and "backward" not in title][-1]
                if cells[large] != "-":
                    times[op, cells["version"]] = float(cells[large])
            elif cells["version"].endswith(" fp32") and cells["GFLOP/s"] != "-":
                times[op, cells["version"][:-5]] = 2 * 4096**3 / float(cells["GFLOP/s"]) / 1e3
    return times


def compare(kernels):
    """{op: {version: (estimated, measured)}}. A kernel that the large shape does not launch is left out."""
    times, estimates, ops = measured(), defaultdict(float), defaultdict(dict)
    for kernel in kernels:
        if kernel["estimate"]["us"] and kernel["estimate"]["shape"] != kernel["shape"]:
            estimates[kernel["op"], kernel["version"]] += kernel["estimate"]["us"]
    for (op, version), us in estimates.items():
        if (op, version) in times:
            ops[op][version] = us, times[op, version]
    return ops


def main(path):
    ops = compare(json.loads(Path(path).read_text())["kernels"])
    print("| ladder | versions | mean factor | worst | pairs in order |\n|---|--:|--:|--:|--:|")
    for op, versions in ops.items():
        factors = {name: max(a / b, b / a) for name, (a, b) in versions.items()}
        pairs = [a[0] > 1.02 * b[0] for a in versions.values() for b in versions.values() if a[1] > 1.15 * b[1]]
        worst = max(factors, key=factors.get)
        mean = geometric_mean(factors.values())
        print(
            f"| {op} | {len(factors)} | {mean:.2f} | {factors[worst]:.1f} (`{worst}`) | {sum(pairs)} of {len(pairs)} |"
        )


if __name__ == "__main__":
    main(sys.argv[1])
