"""List a source folder's files, and account for those that were not read."""

from __future__ import annotations

from pathlib import Path

from .dataset import natural
from .messages import warn

LITTER = ("._", ".DS_Store", "__MACOSX", "Thumbs.db", "desktop.ini")  # what desktops leave, which is never data


def entries(folder: Path) -> list[Path]:
    kept = (path for path in folder.iterdir() if not path.name.startswith(LITTER))
    return sorted(kept, key=lambda path: (natural(path.name), path.name))


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> list[Path]:
    """The files at any depth; a hidden folder counts as a file. Links are followed, unless they lead back up."""
    real = folder.resolve()
    if real in above:
        return []
    found = []
    for path in entries(folder):
        found += walk(path, above | {real}) if path.is_dir() and not path.name.startswith(".") else [path]
    return found


def report_left_out(folder: Path, files: list[Path], used: set[Path]) -> None:
    """Name each file that is not among the `used`, or its folder where nothing in that was used."""
    visited = {folder}.union(*(path.parents for path in used))
    groups: dict[Path, list[Path]] = {}
    for path in files:
        if path not in used:
            highest = next(step for step in (path, *path.parents) if step.parent in visited)
            groups.setdefault(highest, []).append(path)
    names = (
        f"{top.relative_to(folder)}/ ({len(paths):,} files)" if len(paths) > 1 else str(paths[0].relative_to(folder))
        for top, paths in groups.items()
    )
    if count := sum(map(len, groups.values())):
        warn(f"left out {count:,} of the {len(files):,} files in {folder}: {', '.join(names)}")
