"""Read CIFAR-10's binary batches. A record is a label, then the red, green and blue planes of 32x32 bytes."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from . import arrays, store
from .dataset import Hints, Images
from .messages import DataError

RECORD = 1 + 3 * 32 * 32
CLASSES = "batches.meta.txt"


def read(files: list[Path], hints: Hints) -> Images:
    batches = []
    for path in files:
        raw = np.fromfile(path, np.uint8)
        if raw.size % RECORD or (raw[::RECORD] > 9).any():
            raise DataError(f"{path} is cut short, or is not a batch of CIFAR-10; download it again")
        batches.append(raw.reshape(-1, RECORD))
    records = np.concatenate(batches)
    images = arrays.read_images(
        files[0], "CIFAR-10", records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0].tolist(), hints
    )
    images.files = [*files, files[0].with_name(CLASSES)]
    images.classes = store.read_text(images.files[-1]).split()
    return images
