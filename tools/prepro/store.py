"""A data folder: IDX files and the names of their classes, written so that a failure changes nothing."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from . import idx
from .messages import DataError

CLASSES = "classes.txt"  # line k names class k


def read_if_sound(path: Path) -> idx.Array | None:
    """The contents of an IDX file, or None where it is missing or damaged."""
    try:
        return idx.read(path)
    except (DataError, FileNotFoundError):
        return None


def read_classes(folder: Path, count: int) -> list[str]:
    """A name for each of `count` classes: the folder's own where it has one, otherwise the number."""
    path = folder / CLASSES
    names = path.read_text(encoding="utf-8-sig", errors="replace").splitlines() if path.exists() else []
    return names[:count] + [str(k) for k in range(len(names), count)]


def write_files(folder: Path, files: Mapping[str, Iterable[bytes | bytearray]]) -> None:
    """Write every file in full under a temporary name, and only then rename them all into place."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as staging:
            for name, parts in files.items():
                if (folder / name).is_dir():
                    raise DataError(f"{folder / name} is a folder; choose another place to write")
                with Path(staging, name).open("wb") as file:
                    file.writelines(parts)
                    file.flush()
                    os.fsync(file.fileno())
            for name in files:
                Path(staging, name).replace(folder / name)
    except OSError as error:
        raise DataError(f"cannot write to {folder}: {error.strerror}; make room, or choose another place") from error


def write(folder: Path, arrays: Mapping[str, idx.Array], classes: Sequence[str] = ()) -> None:
    files = {name: [array.header(), array.data] for name, array in arrays.items()}
    if classes:
        lines = (" ".join(name.split()) + "\n" for name in classes)
        files[CLASSES] = [line.encode(errors="replace") for line in lines]
    write_files(folder, files)
