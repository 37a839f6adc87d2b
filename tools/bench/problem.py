"""The data and the initial weights that every peer starts from, and the loss that shows whether it trained."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

SIDE = 28
PIXELS = SIDE * SIDE
CLASSES = 10
# Tensor cores want rows in multiples of 16 bytes, so the peers get 16 logits. The six extra ones have a bias so low
# that their probability and gradient are exactly 0: the model is still the one with 10.
OUTPUTS = 16
NEVER = -1e4
SMOOTHING = 0.1
SGD_RATE = 0.1  # small enough for every workload; the rate does not change the time of a step


def load(folder: Path, split: str) -> tuple[Array, Array]:
    """Pixels (N, 784) and labels (N), as bytes, of "train" or "t10k", from the files that `make data` writes."""
    pixels = np.fromfile(folder / f"{split}-images-idx3-ubyte", np.uint8, offset=16)
    labels = np.fromfile(folder / f"{split}-labels-idx1-ubyte", np.uint8, offset=8)
    if not labels.size or pixels.size != labels.size * PIXELS or labels.max() >= CLASSES:
        raise ValueError(f"{folder} does not hold 28 x 28 images of 10 classes; run `make data`")
    return pixels.reshape(-1, PIXELS), labels


def targets(labels: Array) -> Array:
    """The smoothed probabilities (N, 16) that the softmax should give."""
    rows = np.zeros((CLASSES, OUTPUTS), np.float32)
    rows[:, :CLASSES] = np.eye(CLASSES) * (1 - SMOOTHING) + SMOOTHING / CLASSES
    return rows.take(labels, axis=0)


def initial_weights(hidden: Sequence[int], seed: int) -> list[Array]:
    """Weight (out, in), bias (out), weight, bias, ...: uniform in +-sqrt(3 / fan_in), as in the trainers."""
    random = np.random.default_rng(seed)
    tensors: list[Array] = []
    for fan_in, fan_out in zip((PIXELS, *hidden), (*hidden, OUTPUTS)):
        weight = random.uniform(-1, 1, (fan_out, fan_in)) * (3 / fan_in) ** 0.5
        tensors += [weight.astype(np.float32), np.zeros(fan_out, np.float32)]
    tensors[-1][CLASSES:] = NEVER
    return tensors


def loss(weights: Sequence[Array], pixels: Array, labels: Array, mean: float) -> float:
    """Mean cross-entropy, in NumPy, so that no peer vouches for itself."""
    x = pixels.astype(np.float32) / 255 - mean
    for weight, bias in zip(weights[::2], weights[1::2]):
        logits = x @ weight.T + bias
        x = np.maximum(logits, 0)
    return float(np.mean(np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(labels)), labels]))
