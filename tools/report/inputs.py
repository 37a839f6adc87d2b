"""What a report is made from: a model's answers on a data set, and a training log."""

from __future__ import annotations

import csv
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tools.prepro import from_idx, sources, store
from tools.prepro.dataset import role
from tools.prepro.messages import DataError, warn

from .network import Network

BATCH = 4096
CURVES = ("train_loss", "test_loss", "test_accuracy")

Log = dict[str, list[tuple[float, float]]]  # column -> (epoch, value)


class Scored(NamedTuple):
    kind: str  # "test", or "training" where there is no test set
    images: NDArray[np.uint8]  # (count, height, width)
    labels: NDArray[np.intp]  # (count,)
    guesses: NDArray[np.intp]  # (count,)
    probabilities: NDArray[np.float32]  # (count,), of the guesses
    names: list[str]  # (classes,)

    def summary(self) -> str:
        correct, total = int((self.labels == self.guesses).sum()), len(self.labels)
        return f"{correct:,} of {total:,} {self.kind} images correct ({100 * correct / total:.2f} %)"


def score(network: Network, folder: Path) -> Scored:
    files = [path for path in sources.walk(folder) if from_idx.NAME.fullmatch(path.name)] if folder.is_dir() else []
    found = from_idx.read_folder(folder, files)[-1] if files else None
    if not found or not found.labels:
        raise DataError(f"{folder} holds no labelled IDX files; run prepro_mnist.py, or name the model's data folder")
    labels = np.array(found.labels, np.intp)
    inputs, classes = network.widths[0], network.widths[-1]
    if found.area != inputs or labels.max() >= classes:
        raise DataError(
            f"the model takes {inputs} pixels and has {classes} classes, but {folder} has {found.area} and "
            f"{labels.max() + 1}; name the data it was trained on (DATA= for make, or --data)"
        )
    images = np.frombuffer(found.pixels, np.uint8).reshape(-1, *found.size)
    answers = np.concatenate([network.forward(images[k : k + BATCH]) for k in range(0, len(images), BATCH)])
    kind = "test" if role(found.origin.name) == "test" else "training"
    return Scored(kind, images, labels, answers.argmax(1), answers.max(1), store.read_classes(folder, classes))


def read_log(named: Path | None, model: Path) -> Log:
    """The log that the user named, or else the one beside the model, if there is one."""
    path = named or model.with_suffix(".csv")
    if not named and not path.exists():
        return {}
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            # A resumed run repeats an epoch, and the later row counts.
            rows = sorted({float(row["epoch"]): row for row in csv.DictReader(file)}.items())
        log = {name: [(epoch, float(row[name])) for epoch, row in rows if row[name]] for name in CURVES}
    except (KeyError, ValueError, TypeError, csv.Error) as error:
        if named:
            raise DataError(f"{path} is not a training log; use a file from --log") from error
        warn(f"{path} is not a training log, so the page has no curves")
        return {}
    return {name: [point for point in points if math.isfinite(sum(point))] for name, points in log.items()}
