"""Read IDX files under the names that people have them: dotted, packed, nested, EMNIST's and QMNIST's."""

from __future__ import annotations

import re
from pathlib import Path

from . import folders, idx, store
from .dataset import BYTES, Hints, Images, role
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


def read_set(files: dict[str, Path], hints: Hints) -> Images:
    if "images" not in files:
        idx.read(files["labels"])  # a fault in the file itself is the more useful message
        raise DataError(f"{files['labels']} holds labels only; put the images file of the same name beside it")
    path = files["images"]
    shape, pixels, dtype = idx.read(path)
    if len(shape) < 3:
        raise DataError(f"{path} has the shape {shape}; colour or grey images of (count, height, width) are needed")
    labels = None
    if "labels" in files:
        table = idx.read(files["labels"])
        if len(table.data) != table.shape[0]:
            raise DataError(f"{files['labels']} has the shape {table.shape}; one label an image is needed")
        labels = list(table.data)
    if len(shape) == 3 and dtype == BYTES:
        images = Images(path, (shape[1], shape[2]), pixels, labels, ["IDX"])
    else:
        import numpy as np

        from . import arrays

        images = arrays.read_images(path, "IDX", np.frombuffer(pixels, dtype).reshape(shape), labels, hints)
    images.classes = store.read_classes(path.parent)
    images.files = [*files.values(), *(Path(f"{file}.gz") for file in files.values()), path.with_name(store.CLASSES)]
    return images


def read_folder(folder: Path, files: list[Path], hints: Hints) -> list[Images]:
    """The one data set among a folder's files, training set first."""
    sets = group(files)
    sets = {stem: parts for stem, parts in sets.items() if role(stem) in ("train", "test")} or sets
    if len({SPLIT_WORD.sub("", stem) for stem in sets}) > 1 or len(sets) > 2:
        raise DataError(f"{folder} holds several data sets ({', '.join(sets)}); point --from at one images file")
    return read_sets(sets, hints)


def read_file(path: Path, hints: Hints) -> list[Images]:
    """An images file with its labels; a training file brings its test set too."""
    match = NAME.fullmatch(path.name)
    if not match:
        return [read_set({"images": path}, hints)]
    stem = match["stem"]
    sets = group([path, *filter(Path.is_file, folders.entries(path.parent))])
    tests = [other for other in sets if role(other) == "test" and SPLIT_WORD.sub("", other) == SPLIT_WORD.sub("", stem)]
    return read_sets({name: sets[name] for name in [stem, *(tests[:1] if role(stem) == "train" else [])]}, hints)


def read_sets(sets: dict[str, dict[str, Path]], hints: Hints) -> list[Images]:
    stems = sorted(sets, key=lambda stem: role(stem) == "test")
    found = [read_set(sets[stem], hints) for stem in stems]
    if role(stems[0]) == "train" and found[0].labels is None:
        raise DataError(f"{found[0].origin} has no labels file; put {stems[0]}-labels-idx1-ubyte beside it")
    return found
