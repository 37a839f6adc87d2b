"""Read NumPy's .npz, with the keys of Keras's mnist.npz."""

from __future__ import annotations

import zipfile
from pathlib import Path

import numpy as np

from . import arrays, idx
from .dataset import Hints, Images
from .messages import DataError, warn

KEYS = (
    ("x_train", "y_train"),
    ("train_images", "train_labels"),
    ("train_x", "train_y"),
    ("x", "y"),
    ("images", "labels"),
    ("x_test", "y_test"),
    ("test_images", "test_labels"),
    ("test_x", "test_y"),
)


def read(path: Path, hints: Hints) -> list[Images]:
    found = []
    try:
        with np.load(path, allow_pickle=False) as archive:
            keys = {key.lower(): key for key in archive.files}
            pairs = [(x, y) for x, y in KEYS if x in keys]
            unused = [key for key in archive.files if not any(key in map(keys.get, pair) for pair in pairs)]
            # An array of an unknown name could be the missing labels.
            if not 1 <= len(pairs) <= 2 or (unused and any(y not in keys for _, y in pairs)):
                raise DataError(f"{path} holds {', '.join(keys)}; name the arrays x_train, y_train, x_test and y_test")
            for x, y in pairs:
                labels = arrays.read_labels(f"{path}: {y}", archive[keys[y]]) if y in keys else None
                found.append(arrays.read_images(path, f"array {x}", archive[keys[x]], labels, hints))
    except (ValueError, zipfile.BadZipFile, *idx.UNPACK_ERRORS) as error:
        raise DataError(f"{path} cannot be read ({error}); save plain arrays with numpy.savez") from error
    if unused:
        warn(f"{path}: left out the arrays {', '.join(unused)}")
    return found
