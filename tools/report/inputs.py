"""What a report is made from: a model file, its answers on a data set, and a training log."""

from __future__ import annotations

import csv
import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tools.prepro import from_idx, sources, store
from tools.prepro.dataset import role
from tools.prepro.messages import DataError, warn

BATCH = 4096
CURVES = ("train_loss", "test_loss", "test_accuracy")

Log = dict[str, list[tuple[float, float]]]  # column -> (epoch, value)


class Layer(NamedTuple):
    weight: NDArray[np.float32]  # (outputs, inputs)
    bias: NDArray[np.float32]  # (outputs,)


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


def read_model(path: Path) -> list[Layer]:
    """safetensors: a 64-bit length, that many bytes of JSON that place each tensor, then the tensors."""
    raw = path.read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    try:
        entries = json.loads(raw[8:start])
        if entries.pop("__metadata__", {}).get("mlpc_kind") == "checkpoint":
            raise DataError(f"{path} is a checkpoint; make a model of it with `--resume {path} --save MODEL`")
        tensors = {}
        for name, entry in entries.items():
            if entry["dtype"] != "F32":
                raise DataError(f"{path} holds {entry['dtype']} tensors; save the model as float32")
            begin, end = entry["data_offsets"]
            tensors[name] = np.frombuffer(raw[start + begin : start + end], "<f4").reshape(entry["shape"])
        numbers = sorted({int(name.partition(".")[0]) for name in tensors})
        layers = [Layer(tensors[f"{k}.weight"], tensors[f"{k}.bias"]) for k in numbers]
        widths = [layers[0].weight.shape[1], *(bias.size for _, bias in layers)]
        shapes = [((outputs, inputs), (outputs,)) for inputs, outputs in zip(widths, widths[1:])]
        if shapes != [(w.shape, b.shape) for w, b in layers] or len(tensors) != 2 * len(layers) or 0 in widths:
            raise ValueError("the layers do not fit together")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise DataError(f"{path} is damaged or is not a plain MLP's safetensors; use a file from --save") from error
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise DataError(f"{path} holds NaN or infinity; train the model again")
    return layers


def forward(layers: list[Layer], images: NDArray[np.uint8]) -> NDArray[np.float32]:
    """The probabilities (count, classes)."""
    x: NDArray[Any] = images.reshape(len(images), -1).astype(np.float32) / 255
    for k, (weight, bias) in enumerate(layers):
        x = (np.maximum(x, 0) if k else x) @ weight.T + bias
    x = np.exp(x - x.max(axis=1, keepdims=True))
    return np.asarray(x / x.sum(axis=1, keepdims=True), np.float32)


def score(layers: list[Layer], folder: Path) -> Scored:
    files = [path for path in sources.walk(folder) if from_idx.NAME.fullmatch(path.name)] if folder.is_dir() else []
    found = from_idx.read_folder(folder, files)[-1] if files else None
    if not found or not found.labels:
        raise DataError(f"{folder} holds no labelled IDX files; run prepro_mnist.py, or name the model's data folder")
    labels = np.array(found.labels, np.intp)
    inputs, classes = layers[0].weight.shape[1], len(layers[-1].bias)
    if found.area != inputs or labels.max() >= classes:
        raise DataError(
            f"the model takes {inputs} pixels and has {classes} classes, but {folder} has {found.area} and "
            f"{labels.max() + 1}; name the data it was trained on (DATA= for make, or --data)"
        )
    images = np.frombuffer(found.pixels, np.uint8).reshape(-1, *found.size)
    answers = np.concatenate([forward(layers, images[k : k + BATCH]) for k in range(0, len(images), BATCH)])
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
