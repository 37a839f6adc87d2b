"""A saved model's layers, and its forward pass in NumPy."""

from __future__ import annotations

import math
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tools.prepro import model_card
from tools.prepro.messages import DataError

# PyTorch's definitions. pad.js has the same table.
ACTIVATIONS: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.maximum(x, 0.01 * x),
    "tanh": np.tanh,
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,  # 1 / (1 + exp(-x)), without the overflow
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
}


class Layer(NamedTuple):
    weight: NDArray[np.float32]  # (outputs, inputs)
    bias: NDArray[np.float32]  # (outputs,)


class Network(NamedTuple):
    layers: list[Layer]
    activation: str
    last_epoch: str  # "steps,train_loss", as in the last row of its log; empty if the file does not say

    @property
    def widths(self) -> list[int]:
        return [self.layers[0].weight.shape[1], *(bias.size for _, bias in self.layers)]

    def forward(self, images: NDArray[np.uint8]) -> NDArray[np.float32]:
        """The probabilities (count, classes)."""
        x: NDArray[Any] = images.reshape(len(images), -1).astype(np.float32) / 255
        for k, (weight, bias) in enumerate(self.layers):
            x = (ACTIVATIONS[self.activation](x) if k else x) @ weight.T + bias
        x = np.exp(x - x.max(axis=1, keepdims=True))
        return np.asarray(x / x.sum(axis=1, keepdims=True), np.float32)


def read(path: Path) -> Network:
    metadata, entries, start = model_card.read_header(path)
    raw = path.read_bytes()
    try:
        tensors = {}
        for name, entry in entries.items():
            if entry["dtype"] != "F32":
                raise ValueError("not float32")
            begin, end = entry["data_offsets"]
            tensors[name] = np.frombuffer(raw[start + begin : start + end], "<f4").reshape(entry["shape"])
        numbers = sorted({int(name.partition(".")[0]) for name in tensors})
        layers = [Layer(tensors[f"{k}.weight"], tensors[f"{k}.bias"]) for k in numbers]
        network = Network(layers, metadata.get("activation", "relu"), metadata.get("last_epoch", ""))
        widths = network.widths
        shapes = [((outputs, inputs), (outputs,)) for inputs, outputs in zip(widths, widths[1:])]
        if shapes != [(w.shape, b.shape) for w, b in layers] or len(tensors) != 2 * len(layers) or 0 in widths:
            raise ValueError("the layers do not fit together")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise DataError(
            f"{path} is damaged, or is not laid out as --save writes; convert another program's model with "
            f"./train_mlp_cpu --load {shlex.quote(str(path))} --epochs 0 --save NEW"
        ) from error
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise DataError(f"{path} holds NaN or infinity; train the model again")
    if network.activation not in ACTIVATIONS:
        raise DataError(
            f"{path} uses the activation {network.activation!r}, which the report does not know; "
            "add it to ACTIVATIONS in tools/report/network.py and tools/report/pad.js"
        )
    return network
