"""Read NumPy's .npz, with the keys of Keras's mnist.npz."""

from __future__ import annotations

import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import idx
from .dataset import MAX_CLASSES, Hints, Images
from .messages import DataError

KEYS = (
    ("x_train", "y_train"),
    ("train_images", "train_labels"),
    ("x", "y"),
    ("images", "labels"),
    ("x_test", "y_test"),
    ("test_images", "test_labels"),
)


def read_labels(where: str, y: NDArray[Any]) -> list[int] | list[str]:
    if y.ndim == 2 and y.shape[1] > 1 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
        y = y.argmax(axis=1)  # one-hot
    if y.ndim == 0 or y.size != len(y):
        raise DataError(f"{where} has the shape {y.shape}; one label an image is needed")
    if y.dtype.kind == "U" and not np.char.isdecimal(y).all():
        return [str(name) for name in y.ravel()]
    if y.dtype.kind not in "biufU" or not np.isin(y.astype(float), range(MAX_CLASSES)).all():
        raise DataError(f"{where} has labels that are not whole numbers from 0 to {MAX_CLASSES - 1}; renumber them")
    return [int(label) for label in y.ravel()]


def read_set(path: Path, key: str, x: NDArray[Any], labels: list[int] | list[str] | None, hints: Hints) -> Images:
    size = tuple(side for side in x.shape[1:] if side != 1)  # without a channel axis
    if len(size) == 1:
        size = hints.size or (math.isqrt(size[0]),) * 2
    if len(size) != 2 or x.size != len(x) * math.prod(size) or x.size == 0:
        raise DataError(f"{path}: {key} has the shape {x.shape}; save grey images as (count, height, width)")
    if x.dtype.kind not in "biuf" or not (x.min() >= 0 and x.max() <= 255):
        raise DataError(
            f"{path}: {key} has values outside 0..255; save pixels as 0..255 or 0..1, without standardising"
        )
    notes = [f"array {key}"]
    if x.max() < 1.002:
        x = x.astype(np.float32) * 255
        notes.append("pixels 0..1, scaled to 0..255")
    pixels = (x.round() if x.dtype.kind == "f" else x).astype(np.uint8).tobytes()
    return Images(path, (size[0], size[1]), pixels, labels, notes)


def read(path: Path, hints: Hints) -> list[Images]:
    found = []
    try:
        with np.load(path, allow_pickle=False) as archive:
            keys = {key.lower(): key for key in archive.files}
            for x, y in KEYS:
                if x in keys:
                    labels = read_labels(f"{path}: {y}", archive[keys[y]]) if y in keys else None
                    found.append(read_set(path, x, archive[keys[x]], labels, hints))
    except (ValueError, MemoryError, zipfile.BadZipFile, *idx.UNPACK_ERRORS) as error:
        raise DataError(f"{path} cannot be read ({error}); save plain arrays with numpy.savez") from error
    if not 1 <= len(found) <= 2:
        raise DataError(f"{path} holds {', '.join(keys)}; name the arrays x_train, y_train, x_test and y_test")
    return found
