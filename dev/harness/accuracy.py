"""`make ladder-accuracy`: an epoch with each version must end where the default's does."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

from .choices import Choices, UsageError
from .sources import Version, chosen_versions

POINTS = 0.3
# A swap of these ops turns augmentation on, so the default that they are held against needs it too.
AUGMENT = {"blur": "elastic", "resample": "affine"}


def train(flags: list[str]) -> float | str:
    """The test accuracy in percent, or the trainer's complaint."""
    command = ["./train_mlp", "--engine", "layers", "--epochs", "1", "--json", *flags, *shlex.split(os.environ["ARGS"])]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        return done.stderr.strip().removeprefix("error: ") or f"the trainer ended with status {done.returncode}"
    accuracy = json.loads(done.stdout)["test_accuracy"]
    return "the data has no test set; add ARGS='--val 5000'" if accuracy is None else 100 * float(accuracy)


def main(choices: Choices) -> int:
    if not choices.gpu:
        raise UsageError("training with a kernel version needs a GPU; `make check` runs without one")
    versions = chosen_versions(choices)

    def augment(version: Version) -> str:
        return AUGMENT.get(version.op, "none")

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:  # starting CUDA is most of a run
        defaults = {kind: pool.submit(train, ["--augment", kind]) for kind in set(map(augment, versions))}
        runs = [pool.submit(train, ["--augment", augment(v), "--kernel", f"{v.op}={v.name}"]) for v in versions]
        verdicts = []
        for version, run in zip(versions, runs):
            accuracy, default = run.result(), defaults[augment(version)].result()
            if isinstance(accuracy, str) or isinstance(default, str):
                details = accuracy if isinstance(accuracy, str) else f"the default: {default}"
                verdict = "skipped" if "cannot run in" in details else "failed"
            else:
                details = f"{accuracy:.2f} % against {default:.2f} %"
                verdict = "passed" if round(abs(accuracy - default), 6) <= POINTS else "failed"
            print(f"{version.op:<13}{version.name:<20} {verdict:<9}{details}", flush=True)
            verdicts.append(verdict)
    print(", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in ("passed", "failed", "skipped")))
    return 0 if choices.accepts(verdicts) else 1
