"""Talks to worker.cu's process, and outlives it: a version that crashes or hangs costs only its own result."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from .build import BuildError

# Leaks are no fault here, and a stack frame that is moved to the heap would defeat the fibers.
SANITIZER_OPTIONS = {"ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0:print_legend=0"}


class Worker:
    def __init__(self, program: Path, timeout: int) -> None:
        self.program, self.timeout = program, timeout
        self.process: subprocess.Popen[str] | None = None
        self.device = ""
        self.linked: list[list[str]] = []  # the fields of each line of list_versions()

    def start(self) -> None:
        self.log = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115 (it lives as long as the process)
        self.process = subprocess.Popen(
            [self.program],
            env={**os.environ, **SANITIZER_OPTIONS},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
            errors="replace",
        )
        self.device = self.read()
        self.linked = [line.split("\t") for line in iter(self.read, "")]
        if not self.device:
            raise BuildError(self.stop().removeprefix("error: "))

    def read(self) -> str:
        assert self.process and self.process.stdout
        return str(self.process.stdout.readline()).rstrip("\n")

    def stop(self) -> str:
        """Ends the process, and returns what it said about its last request."""
        if not self.process:
            return ""
        with suppress(BrokenPipeError):
            self.process.communicate()
        status, self.process = self.process.returncode, None
        with self.log:
            self.log.seek(0)
            said = shorten(self.log.read())
        if status == -signal.SIGALRM:
            return f"{said}\nno answer in {self.timeout} s: an endless loop? TIMEOUT= allows more".strip()
        return f"{said}\ncrashed: {signal.strsignal(-status)}".strip() if status < 0 else said

    def ask(self, action: str, request: str) -> tuple[list[float] | None, str]:
        """Returns the measurements, or None and the reason for a failure."""
        if not self.process:
            self.start()
        assert self.process and self.process.stdin
        self.log.truncate(0)
        with suppress(BrokenPipeError):
            print(action, self.timeout, request, file=self.process.stdin, flush=True)
        words = self.read().split()
        if words[:1] == ["ok"]:
            return [float(word) for word in words[1:]], ""
        return None, self.stop()  # even a wrong answer may have damaged the process


def shorten(log: str) -> str:
    """Keeps the end of what was printed, and of a sanitizer's report only the place in the version's own source."""
    report = re.search(r"^==\d+==ERROR", log, re.MULTILINE)
    if report:
        place = re.search(r"^ +#\d+ .* (\S+\.cuh?:\d+)", log[report.start() :], re.MULTILINE)
        log = "\n".join(re.findall(r"^error: .*", log, re.MULTILINE)) + (f"\nat {place[1]}" if place else "")
    return "\n".join(line.removeprefix("error: ") for line in log.strip().splitlines()[-40:])
