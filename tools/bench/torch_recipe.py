"""A recipe in PyTorch: bf16 operands, a compiled AdamW step, and each epoch's steps in one CUDA graph.

As with `train_ms`, the clock runs from raw bytes and initial weights on the device to final weights.
"""

from __future__ import annotations

import time
from pathlib import Path
from typing import Callable

import numpy as np
import torch
from torch import Tensor

from . import problem
from .plan import Recipe
from .report import Result, if_trained
from .torch_distort import blur_matrix, distort
from .torch_mlp import Network, compiled, graphed, synchronize

BETA1, BETA2, EPSILON = 0.9, 0.99, 1e-8
SAMPLE = 1024  # images for a basis's statistics


def schedule(peak: float, weight_decay: float, steps: int) -> problem.Array:
    """(steps, 4): what AdamW needs at each step. Four floats, since compiled kernels want 16-byte alignment."""
    t = np.arange(1, steps + 1)
    rate = peak * np.minimum(t / (0.1 * steps), (steps + 1 - t) / (0.9 * steps))
    return np.stack([rate, 1 - rate * weight_decay, 1 / (1 - BETA1**t), 1 / (1 - BETA2**t)], 1).astype(np.float32)


def adamw(weight: Tensor, first: Tensor, second: Tensor, gradient: Tensor, scalars: Tensor) -> Tensor:
    """Updates a weight and its two moments in place. `scalars` is a row of `schedule`."""
    rate, decay, unbias_first, unbias_second = scalars.unbind()
    first.lerp_(gradient, 1 - BETA1)
    second.lerp_(gradient * gradient, 1 - BETA2)
    return weight.copy_(weight * decay - rate * unbias_first * first / ((second * unbias_second).sqrt() + EPSILON))


def prepare(recipe: Recipe, data: Path) -> Callable[[], Result]:
    device, batch = recipe.device, recipe.batch
    if device == "cuda" and not torch.cuda.is_available():
        return lambda: {"skipped": "installed without CUDA"}
    torch.set_num_threads(1)
    train_pixels, train_labels = problem.load(data, "train")
    mean = float(train_pixels.mean()) / 255
    pixels, targets, test_pixels, test_labels = (
        torch.from_numpy(array).to(device)
        for array in (train_pixels, problem.targets(train_labels), *problem.load(data, "t10k"))
    )
    native_bf16 = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    precision = "bf16" if native_bf16 else "fp16" if device == "cuda" else "fp32"
    network = Network(recipe.hidden, precision, device, recipe.basis or problem.PIXELS)
    first, second = ([torch.zeros_like(w) for w in network.weights] for _ in range(2))
    blur = (recipe.elastic * blur_matrix()).to(device, network.dtype)

    # With a basis, the input is (pixel / 255 - mean) @ projection - offset.
    inputs = network.weights[0].shape[1]
    waves = torch.from_numpy(problem.cosine_basis(recipe.basis)).to(device)
    projection = torch.zeros(problem.PIXELS, inputs, dtype=network.dtype, device=device)
    offset = torch.zeros(inputs, dtype=network.dtype, device=device)

    def measure_basis() -> None:
        deviations, means = torch.std_mean((pixels[:SAMPLE] / 255 - mean) @ waves, 0)
        scales = (75 / (deviations.sum() * deviations)).sqrt()
        projection[:, : recipe.basis].copy_(waves * scales)
        offset[: recipe.basis].copy_(means * scales)

    def fold() -> tuple[Tensor, Tensor]:
        weight, bias = network.weights[:2]
        return (weight @ projection.T.float(), bias - weight @ offset.float()) if recipe.basis else (weight, bias)

    # The buffers that the graph reads: one epoch of inputs, targets and scalars.
    steps = len(pixels) // batch
    count = steps * batch
    x = torch.zeros(count, inputs, dtype=network.dtype, device=device)
    target = targets[:count].clone()
    scalars = torch.zeros(steps, 4, device=device)

    def step(x: Tensor, target: Tensor, scalars: Tensor) -> None:
        for i, gradient in enumerate(network.gradients(x, target)):
            network.operands[i].copy_(adamw(network.weights[i], first[i], second[i], gradient / batch, scalars))

    def gather(order: Tensor, affine: Tensor | None, field: Tensor | None) -> None:
        images = (pixels[order] if affine is None else distort(pixels, order, affine, field)) / 255 - mean
        x.copy_(images.to(network.dtype) @ projection - offset if recipe.basis else images)
        target.copy_(targets[order])

    fast_step, fast_gather = compiled(step, recipe.mode), compiled(gather, recipe.mode)

    def draw_epoch(strength: float) -> None:
        affine = field = None
        if recipe.affine or recipe.elastic:
            affine = torch.empty(5, count, 1, device=device).uniform_(
                -strength * recipe.affine, strength * recipe.affine
            )
        if recipe.elastic:
            field = x.new_empty(2, count, problem.PIXELS).uniform_(-strength, strength) @ blur
        fast_gather(torch.randperm(len(pixels), device=device)[:count], affine, field)

    def train_epoch() -> None:
        for sample in zip(torch.split(x, batch), torch.split(target, batch), scalars):
            fast_step(*sample)

    draw_epoch(1)
    replay = graphed(train_epoch, device)
    replay_measure = graphed(measure_basis, device) if recipe.basis else None

    def train(seed: int, epochs: int) -> Result:
        torch.manual_seed(seed)
        network.reset(seed)
        for moment in first + second:
            moment.zero_()
        table = torch.from_numpy(schedule(recipe.rate, recipe.weight_decay, epochs * steps)).to(device)
        synchronize(device)
        start = time.perf_counter()
        if replay_measure:
            replay_measure()
        for epoch, rows in enumerate(torch.split(table, steps)):
            scalars.copy_(rows)
            draw_epoch(1 - recipe.fade * (epoch / epochs) ** 3)
            replay()
        layers = [*fold(), *network.weights[2:]]
        synchronize(device)
        milliseconds = (time.perf_counter() - start) * 1e3
        values = test_pixels / 255 - mean
        for weight, bias in zip(layers[::2], layers[1::2]):
            logits = values @ weight.T + bias
            values = logits.relu()
        accuracy = int((logits.argmax(1) == test_labels).sum()) / len(test_labels)
        return {"seed": seed, "test_accuracy": accuracy, "train_ms": milliseconds}

    def measure() -> Result:
        train(0, 1)  # a warm-up: the first launch of a graph uploads it
        return if_trained([train(seed, recipe.epochs) for seed in recipe.seeds])

    return measure
