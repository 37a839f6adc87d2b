"""Runs the peers' jobs: many compile at once in processes of their own, and then one at a time is measured.

A job names a module of this package. Its `prepare(job, data)` does all the compiling, and returns the function that
measures.
"""

from __future__ import annotations

import importlib
import importlib.util
import multiprocessing
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Callable, Union

from .plan import PACKAGES, Recipe, Variant
from .report import Result, log, progress

Job = Union[Variant, Recipe]

WORKER_ENVIRONMENT = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # or the first JAX process takes 75 % of the GPU's memory
    "TORCHINDUCTOR_COMPILE_THREADS": "1",  # the other cores are compiling other jobs
    "OPENBLAS_NUM_THREADS": "1",  # NumPy's idle threads spin, and would slow whoever is measured next
}


def failure(error: Exception) -> Result:
    return {"error": f"{type(error).__name__}: {error}".splitlines()[0]}


def serve(jobs: Sequence[Job], data: Path, parent: Connection) -> None:
    """A worker's life. An exception, which can be of any kind inside a framework, fails only its own job."""
    os.dup2(2, 1)  # standard output belongs to the report
    os.environ.update(WORKER_ENVIRONMENT)
    measures: list[Callable[[], Result]] = []
    for job in jobs:
        try:
            measures.append(importlib.import_module(f".{job.module}", __package__).prepare(job, data))
        except Exception as error:
            measures.append(partial(failure, error))
    parent.send("compiled")
    for measure in measures:
        parent.recv()
        try:
            parent.send(measure())
        except Exception as error:
            parent.send(failure(error))
    parent.poll(None)  # freeing a CUDA context now would disturb the next measurement


class Worker:
    """The parent's end of a process that runs `serve`."""

    def __init__(self, jobs: Sequence[Job], data: Path) -> None:
        context = multiprocessing.get_context("spawn")
        self.jobs = jobs
        self.pipe, child = context.Pipe()
        self.process = context.Process(target=serve, args=(jobs, data, child))
        self.process.start()
        child.close()  # so that the worker's death ends a wait on the pipe

    def wait_until_compiled(self) -> None:
        with suppress(EOFError):  # `measure` reports a death
            self.pipe.recv()

    def measure(self) -> Result:
        """The result of the next job."""
        try:
            self.pipe.send("measure")
            result: Result = self.pipe.recv()
        except (EOFError, OSError):
            self.process.join()
            return {
                "error": f"its process died with status {self.process.exitcode}; if memory ran out, lower --processes"
            }
        return result


def run_wave(groups: Sequence[Sequence[Job]], data: Path) -> dict[Job, Result]:
    start = time.perf_counter()
    log(f"compiling in {len(groups)} processes")
    workers = [Worker(group, data) for group in groups]
    results = {}
    try:
        for worker in workers:
            worker.wait_until_compiled()
        log(f"compiled in {time.perf_counter() - start:.0f} s")
        for worker in workers:
            for job in worker.jobs:
                results[job] = worker.measure()
                progress(job.title, results[job])
        for worker in workers:
            worker.pipe.close()  # it ends by itself, so that its framework can clean up
        for worker in workers:
            worker.process.join(timeout=30)
    finally:
        for worker in workers:
            worker.process.kill()
        for worker in workers:
            worker.process.join()
    return results


def run(jobs: Sequence[Job], data: Path, processes: int) -> dict[Job, Result]:
    """A result for every job, from at most `processes` processes at a time."""
    results: dict[Job, Result] = {}
    by_process: dict[str, list[Job]] = {}
    for job in jobs:
        if importlib.util.find_spec(PACKAGES[job.peer]):
            by_process.setdefault(job.process, []).append(job)
        else:
            results[job] = {"skipped": "not installed"}
    groups = list(by_process.values())
    for first in range(0, len(groups), processes):
        results.update(run_wave(groups[first : first + processes], data))
    return results
