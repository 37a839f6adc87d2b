"""Read IDX files under the names that people have them: dotted, packed, nested, EMNIST's and QMNIST's."""

from __future__ import annotations

import re
from pathlib import Path

from . import idx
from .dataset import Images, role, visible
from .messages import DataError

# The stem tells the sets apart: train, t10k, emnist-letters-test, qmnist-train...
NAME = re.compile(
    r"(?P<stem>.*?)[-_.]?(?P<part>images|labels)[-_.]idx\d[-_.](?:ubyte|int)(?:\.gz|\.xz)?", re.IGNORECASE
)
SPLIT_WORD = re.compile(r"[-_.]?(train|test|t10k)$", re.IGNORECASE)


def group(paths: list[Path]) -> dict[str, dict[str, Path]]:
    """stem -> {'images': path, 'labels': path}. Of a file and its packed copy, the plain one is taken."""
    sets: dict[str, dict[str, Path]] = {}
    for path in paths:
        if match := NAME.fullmatch(path.name):
            first = sets.setdefault(match["stem"], {}).setdefault(match["part"].lower(), path)
            if len({first.parent, path.parent}) == 2 and first.name == path.name and idx.read(first) != idx.read(path):
                raise DataError(f"{first} and {path} differ; point --from at the folder that you want")
    return sets


def read_set(files: dict[str, Path]) -> Images:
    if "images" not in files:
        idx.read(files["labels"])  # a fault in the file itself is the more useful message
        raise DataError(f"{files['labels']} holds labels only; put the images file of the same name beside it")
    shape, pixels = idx.read(files["images"])
    if len(shape) < 3 or shape[3:] > (1,):
        raise DataError(f"{files['images']} has the shape {shape}; grey images of (count, height, width) are needed")
    labels = None
    if "labels" in files:
        table = idx.read(files["labels"])
        if len(table.data) != table.shape[0]:
            raise DataError(f"{files['labels']} has the shape {table.shape}; one label an image is needed")
        labels = list(table.data)
    return Images(files["images"], (shape[1], shape[2]), pixels, labels, ["IDX"])


def read_folder(folder: Path, files: list[Path]) -> list[Images]:
    """The one data set among a folder's files, training set first."""
    sets = group(files)
    sets = {stem: parts for stem, parts in sets.items() if role(stem)} or sets
    if len({SPLIT_WORD.sub("", stem) for stem in sets}) > 1 or len(sets) > 2:
        raise DataError(f"{folder} holds several data sets ({', '.join(sets)}); point --from at one images file")
    return read_sets(sets)


def read_file(path: Path) -> list[Images]:
    """An images file with its labels; a training file brings its test set too."""
    match = NAME.fullmatch(path.name)
    if not match:
        return [read_set({"images": path})]
    stem = match["stem"]
    sets = group([path, *visible(filter(Path.is_file, path.parent.iterdir()))])
    tests = [other for other in sets if role(other) == "test" and SPLIT_WORD.sub("", other) == SPLIT_WORD.sub("", stem)]
    return read_sets({name: sets[name] for name in [stem, *(tests[:1] if role(stem) == "train" else [])]})


def read_sets(sets: dict[str, dict[str, Path]]) -> list[Images]:
    stems = sorted(sets, key=lambda stem: role(stem) == "test")
    found = [read_set(sets[stem]) for stem in stems]
    if role(stems[0]) == "train" and found[0].labels is None:
        raise DataError(f"{found[0].origin} has no labels file; put {stems[0]}-labels-idx1-ubyte beside it")
    return found
