"""Read picture files: in one folder a class, or all in one folder and unlabelled."""

from __future__ import annotations

from pathlib import Path

from . import pictures
from .dataset import MAX_CLASSES, Hints, Images, role
from .messages import DataError, warn

MAX_PIXELS = 65536  # the trainers' limit


def read_set(folder: Path, files: list[Path], hints: Hints) -> Images:
    pixels, size = bytearray(), (pictures.SIDE,) * 2 if hints.drawings else hints.size
    for path in files:
        if hints.drawings:
            pixels += pictures.prepare(path)
            continue
        grey = pictures.load(path)
        size = size or (grey.height, grey.width)
        if size[0] * size[1] > MAX_PIXELS:
            raise DataError(f"{path}: {size[1]}x{size[0]} is over {MAX_PIXELS:,} pixels; resize with --size 28x28")
        if not hints.size and size != (grey.height, grey.width):
            raise DataError(
                f"{path} is {grey.width}x{grey.height} but {files[0]} is {size[1]}x{size[0]}; "
                "resize them all with --size 28x28, or with --drawings"
            )
        pixels += grey.resize((size[1], size[0])).tobytes()
    assert size

    names = [path.relative_to(folder).parts[0] for path in files if path.parent != folder]
    labels: list[int] | list[str] | None = names or None
    if names and all(name.isdecimal() and int(name) < MAX_CLASSES for name in names):
        labels = [int(name) for name in names]
    notes = ["pictures", "one folder a class" if names else "in the order of their names"]
    return Images(folder, size, pixels, labels, notes + ["prepared as MNIST's were"] * hints.drawings)


def read(folder: Path, files: list[Path], hints: Hints) -> list[Images]:
    """`files` are the pictures anywhere under `folder`."""
    children: dict[str, list[Path]] = {}
    for path in files:
        if path.parent != folder:
            children.setdefault(path.relative_to(folder).parts[0], []).append(path)
    if not children:
        return [read_set(folder, files, hints)]
    nested = [path for paths in children.values() for path in paths]
    if len(nested) < len(files):
        warn(f"{folder}: skipped {len(files) - len(nested)} pictures that are in no class's folder")

    # A folder of folders is a split or an archive's wrapper; a folder of pictures called "train" may be a class.
    deep = {name for name, paths in children.items() if any(path.parent != folder / name for path in paths)}
    splits = {role(name): name for name in children}
    if splits.get("train") in deep:
        chosen = [splits[key] for key in ("train", "test") if key in splits]
        if skipped := [name for name in children if name not in chosen]:
            warn(f"{folder}: skipped {', '.join(skipped)}; only the train and test folders are read")
        return [images for name in chosen for images in read(folder / name, children[name], hints)]
    if len(children) == 1 and deep:
        return read(folder / deep.pop(), nested, hints)
    return [read_set(folder, nested, hints)]
