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
from .report import Result
from .torch_distort import blur_matrix, distort
from .torch_mlp import Network, compiled, graphed, synchronize

BETA1, BETA2, EPSILON, WEIGHT_DECAY = 0.9, 0.99, 1e-8, 0.05


def schedule(peak: float, steps: int) -> problem.Array:
    """(steps, 4): what AdamW needs at each step. Four floats, since compiled kernels want 16-byte alignment."""
    t = np.arange(1, steps + 1)
    rate = peak * np.minimum(t / (0.1 * steps), (steps + 1 - t) / (0.9 * steps))
    return np.stack([rate, 1 - rate * WEIGHT_DECAY, 1 / (1 - BETA1**t), 1 / (1 - BETA2**t)], 1).astype(np.float32)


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
    network = Network(recipe.hidden, "bf16" if native_bf16 else "fp16" if device == "cuda" else "fp32", device)
    first, second = ([torch.zeros_like(w) for w in network.weights] for _ in range(2))
    blur = (recipe.elastic * blur_matrix()).to(device, network.dtype)

    # The buffers that the graph reads: one epoch of inputs, targets and scalars.
    steps = len(pixels) // batch
    count = steps * batch
    x = torch.zeros(count, problem.PIXELS, dtype=network.dtype, device=device)
    target = targets[:count].clone()
    scalars = torch.zeros(steps, 4, device=device)

    def step(x: Tensor, target: Tensor, scalars: Tensor) -> None:
        for i, gradient in enumerate(network.gradients(x, target)):
            network.operands[i].copy_(adamw(network.weights[i], first[i], second[i], gradient / batch, scalars))

    def gather(order: Tensor, affine: Tensor | None, field: Tensor | None) -> None:
        x.copy_((pixels[order] if affine is None else distort(pixels, order, affine, field)) / 255 - mean)
        target.copy_(targets[order])

    fast_step, fast_gather = compiled(step, recipe.mode), compiled(gather, recipe.mode)

    def draw_epoch() -> None:
        affine = field = None
        if recipe.affine or recipe.elastic:
            affine = torch.empty(5, count, 1, device=device).uniform_(-recipe.affine, recipe.affine)
        if recipe.elastic:
            field = x.new_empty(2, count, problem.PIXELS).uniform_(-1, 1) @ blur
        fast_gather(torch.randperm(len(pixels), device=device)[:count], affine, field)

    def train_epoch() -> None:
        for sample in zip(torch.split(x, batch), torch.split(target, batch), scalars):
            fast_step(*sample)

    draw_epoch()
    replay = graphed(train_epoch, device)

    def train(seed: int, epochs: int) -> Result:
        torch.manual_seed(seed)
        network.reset(seed)
        for moment in first + second:
            moment.zero_()
        table = torch.from_numpy(schedule(recipe.rate, epochs * steps)).to(device)
        synchronize(device)
        start = time.perf_counter()
        for rows in torch.split(table, steps):
            scalars.copy_(rows)
            draw_epoch()
            replay()
        synchronize(device)
        milliseconds = (time.perf_counter() - start) * 1e3
        logits = network.forward((test_pixels / 255 - mean).to(network.dtype))[-1]
        accuracy = int((logits.argmax(1) == test_labels).sum()) / len(test_labels)
        return {"seed": seed, "test_accuracy": accuracy, "train_ms": milliseconds}

    def measure() -> Result:
        train(0, 1)  # a warm-up: the first launch of a graph uploads it
        return {"runs": [train(seed, recipe.epochs) for seed in recipe.seeds]}

    return measure
