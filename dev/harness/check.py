"""`make check` and `make bench`."""

from __future__ import annotations

import json
import os
import tempfile
import textwrap
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from . import tables
from .build import build_worker
from .cases import OPS, Case
from .choices import Choices, UsageError
from .sources import DID_NOT_COMPILE, PASSED, SKIPPED, WRONG, Version, chosen_versions, project_versions
from .worker import Worker

# The order of a reply to `bench` in worker.cu.
MEASURES = ("us", "spread", "flops", "bytes", "copy_us", "registers", "local_bytes", "blocks_per_sm")


def admit(versions: list[Version], worker: Worker, choices: Choices) -> None:
    """Notes what each version can run here, from the worker's own table."""
    for version in versions:
        if version.result:
            continue
        entries = [entry for entry in worker.linked if entry[1] == version.name and version.op in ("", entry[0])]
        if not entries:
            version.result = SKIPPED
            version.reason = "left out by #if" if choices.gpu else "needs a GPU: only nvcc compiles it"
            continue
        version.op, _, _, forward_only, precisions, refusal = entries[0]
        wanted = choices.precisions if version.op == "matmul" else []
        version.precisions = [precision for precision in precisions.split() if not wanted or precision in wanted]
        layouts = {case.layout for case in choices.cases(version.op, timed=False)}
        possible = OPS[version.op].layouts[: 1 if int(forward_only) else None]
        version.layouts = [layout for layout in possible if layout in layouts]
        if not version.precisions:
            version.result, version.reason = SKIPPED, refusal or f"takes only {precisions.strip()}"
        elif not version.layouts:
            version.result, version.reason = SKIPPED, "has no such layout or shape"


def attempt(worker: Worker, action: str, version: Version, precision: str, case: Case, choices: Choices) -> None:
    sizes = " ".join(map(str, case.shape))
    measured, reason = worker.ask(
        action, f"{version.op} {version.name} {precision} {case.layout} {case.variant} {sizes}"
    )
    where = {"shape": case.size, "layout": case.layout, "precision": precision}
    if measured is None:
        version.result, version.reason = WRONG, reason
        order = "" if choices.gpu else "reverse" if action == "again" else "forward"
        command = choices.command(version.op, version.name, precision, case)
        version.failure = {**where, "variant": case.variant, "thread_order": order, "command": command}
    elif action == "bench":
        version.timings.append({"workload": case.workload, **where, **dict(zip(MEASURES, measured))})
    else:
        version.cases_passed += 1


def run_cases(worker: Worker, versions: list[Version], choices: Choices, timed: bool) -> None:
    """Versions of one op take turns at each case, and each drops out at its first failure."""
    for number, case in enumerate(choices.cases(versions[0].op, timed)):
        # Again is in reverse order on the host. On a GPU it is from a graph, which is slow to make and seldom differs.
        again = not choices.gpu or choices.shapes or number % 8 == 0
        actions = ["bench"] if timed else ["check", "again"] if again else ["check"]
        turns = [(precision, version) for version in versions for precision in version.precisions]
        for precision, version in sorted(turns, key=lambda turn: turn[0]):
            for action in actions:
                if not version.result and case.layout in version.layouts:
                    attempt(worker, action, version, precision, case, choices)


def check_on_every_core(worker: Worker, versions: list[Version], choices: Choices) -> None:
    def check_share(share: list[Version]) -> None:
        own = Worker(worker.program, choices.timeout)
        run_cases(own, share, choices, timed=False)
        own.stop()

    cores = os.cpu_count() or 1
    shares = [versions[first::cores] for first in range(min(cores, len(versions)))]
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(check_share, shares))


def describe(version: Version) -> str:
    line = f"{version.op:<13}{version.name:<20} {version.result.replace('_', ' '):<9}"
    if version.result == PASSED:
        notes = [f"{version.cases_passed} cases"]
        notes += [" ".join(version.precisions)] if version.op == "matmul" else []
        notes += (
            [" and ".join(version.layouts) + " only"] if len(version.layouts) < len(OPS[version.op].layouts) else []
        )
        return line + ", ".join(notes)
    if version.result == SKIPPED:
        return line + version.reason
    details = version.reason
    if failure := version.failure:
        line += f"{OPS[version.op].sizes} = {failure['shape']}, "
        line += ", ".join(failure[key] for key in ("layout", "precision", "variant"))
        line += ", threads in reverse order (a missing barrier?)" if failure["thread_order"] == "reverse" else ""
        details += f"\nrepeat: {failure['command']}"
    return f"{line.rstrip()}\n{textwrap.indent(details, '    ')}"


def judge_op(worker: Worker, versions: list[Version], choices: Choices, timed: bool) -> list[tables.Result]:
    """Checks one op's versions, times those that pass, and prints how they did."""
    running = [version for version in versions if not version.result]
    if running and choices.gpu:  # in one process, since each takes half a second to start
        run_cases(worker, running, choices, timed=False)
    else:
        check_on_every_core(worker, running, choices)
    if running and timed:
        run_cases(worker, running, choices, timed=True)
    for version in versions:
        version.result = version.result or PASSED
        print(describe(version), flush=True)
    results = [asdict(version) for version in versions]
    if timed:
        tables.compare_with_yardsticks(results)
        print(tables.full_report(results), end="\n\n", flush=True)
    return results


def yardsticks(versions: list[Version]) -> list[Version]:
    """cuBLAS, unless it is chosen already or a user's version has taken its name."""
    names = {version.name for version in versions if version.op == "matmul"}
    missing = set(tables.YARDSTICKS) - names if names else set()
    return [version for version in project_versions() if version.op == "matmul" and version.name in missing]


def main(choices: Choices, timed: bool) -> int:
    if timed and not choices.gpu:
        raise UsageError("timing needs a GPU and nvcc; `make check` runs without them")
    if choices.json:
        Path(choices.json).write_text("")  # so that a grader never reads the run before
    chosen = chosen_versions(choices)
    for op in {version.op for version in chosen if version.op}:
        choices.cases(op, timed)  # a bad SHAPE is refused before anything is built
    versions = chosen + (yardsticks(chosen) if timed else [])

    with tempfile.TemporaryDirectory() as folder:
        worker = Worker(Path(folder, "worker"), choices.timeout)
        build_worker(worker.program, versions, choices.gpu)
        worker.start()
        admit(versions, worker, choices)
        where = worker.device if choices.gpu else "the host (no GPU), in both thread orders"
        print(f"Checking on {where}", flush=True)
        results = []
        for op in dict.fromkeys(version.op for version in versions):
            results += judge_op(worker, [version for version in versions if version.op == op], choices, timed)
        worker.stop()

    counts = Counter(version.result for version in chosen)
    print(", ".join(f"{counts[r]} {r.replace('_', ' ')}" for r in (PASSED, WRONG, DID_NOT_COMPILE, SKIPPED)))
    ok = choices.accepts(counts)
    if choices.json:
        Path(choices.json).write_text(json.dumps({"ok": ok, "device": worker.device, "versions": results}, indent=1))
    return 0 if ok else 1
