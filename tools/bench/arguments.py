"""The command line that both benchmarks share."""

from __future__ import annotations

import argparse
from collections.abc import Collection
from pathlib import Path
from typing import NoReturn

from .plan import PACKAGES


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"takes a whole number from 1 up, not '{text}'")
    return int(text)


class Parser(argparse.ArgumentParser):
    def __init__(self, target: str, description: str | None) -> None:
        super().__init__(f"make {target}", usage='%(prog)s ARGS="[flags]"', description=description)
        self.add_argument("--json", action="store_true", help="print one JSON object instead of tables")
        self.add_argument("--data", type=Path, default=Path("data/mnist"), help="MNIST's folder (default: %(default)s)")
        self.add_argument("--trainer", default="./train_mlp", help="the CUDA trainer (default: %(default)s)")
        self.add_argument("--processes", type=positive, help="peers that compile at once (default: as many as fit)")
        self.add_argument(
            "--peers",
            nargs="*",
            choices=list(PACKAGES.values()),
            default=list(PACKAGES.values()),
            help="(default: all; with no name, only mlp.c runs)",
        )

    def add_selection(self, flag: str, choices: Collection[str], default: Collection[str] = ()) -> None:
        usual = f"(default: {' '.join(default) or 'all'})"
        self.add_argument(flag, nargs="+", choices=list(choices), default=list(default or choices), help=usual)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}; ARGS=--help lists the flags\n")
