"""What every reader produces, whatever the source's form."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .messages import DataError

MAX_CLASSES = 256  # a label is one byte


class Hints(NamedTuple):
    """What the user said about the source on the command line."""

    label_column: str | None = None
    size: tuple[int, int] | None = None  # (height, width)
    drawings: bool = False


@dataclass
class Images:
    origin: Path
    size: tuple[int, int]  # (height, width)
    pixels: bytes | bytearray  # (count, height, width)
    labels: list[int] | list[str] | None  # (count,): class numbers, or class names
    notes: list[str] = field(default_factory=list)  # what the reader decided, for the user to see

    @property
    def area(self) -> int:
        return self.size[0] * self.size[1]

    @property
    def count(self) -> int:
        return len(self.pixels) // self.area

    def image(self, index: int) -> bytes:
        area = self.area
        return bytes(self.pixels[index * area : (index + 1) * area])

    def __post_init__(self) -> None:
        if not self.pixels:
            raise DataError(f"{self.origin} holds no images")
        if self.labels is not None and len(self.labels) != self.count:
            raise DataError(
                f"{self.origin} has {self.count:,} images but {len(self.labels):,} labels; use files of the same set"
            )


def role(name: str) -> str | None:
    """'train' or 'test' where a word in a file's or folder's name says so."""
    words = set(re.split(r"[^a-z]+", name.lower().replace("t10k", "test")))
    return "train" if words & {"train", "training"} else "test" if words & {"test", "testing"} else None


def visible(paths: Iterable[Path]) -> list[Path]:
    """The paths in natural order (2 before 10), without the hidden files that desktops and notebooks leave."""
    kept = (path for path in paths if not path.name.startswith((".", "__MACOSX")))
    return sorted(kept, key=lambda path: natural(str(path)))


def natural(name: str) -> list[str | int]:
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", name))]
