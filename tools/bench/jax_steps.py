"""Plain SGD in JAX: an epoch, with its shuffle, is one jitted `lax.scan` over data on the device."""

from __future__ import annotations

from pathlib import Path
from typing import Callable

import jax
import jax.numpy as jnp
import numpy as np

from . import problem
from .plan import WORKLOADS, Variant
from .report import Result
from .stopwatch import PROBE, time_steps

Weights = list[jax.Array]

# JAX multiplies float32 operands as TF32 where the GPU can.
DTYPES = {"tf32": jnp.float32, "bf16": jnp.bfloat16, "fp16": jnp.float16}


def summed_loss(weights: Weights, x: jax.Array, target: jax.Array) -> jax.Array:
    """Summed, not averaged, so that fp16 gradients do not underflow; the update divides by the batch size."""
    for weight, bias in zip(weights[::2], weights[1::2]):
        logits = x @ weight.astype(x.dtype).T + bias.astype(x.dtype)
        x = jax.nn.relu(logits)
    return -jnp.sum(target * jax.nn.log_softmax(logits.astype(jnp.float32)))


def prepare(variant: Variant, data: Path) -> Callable[[], Result]:
    if variant.device == "cuda" and jax.default_backend() == "cpu":
        return lambda: {"skipped": "installed without CUDA"}
    hidden, batch = WORKLOADS[variant.workload]
    pixels, labels = problem.load(data, "train")
    mean = float(pixels.mean()) / 255
    steps = len(labels) // batch

    def step(weights: Weights, sample: tuple[jax.Array, jax.Array]) -> tuple[Weights, None]:
        grads = jax.grad(summed_loss)(weights, *sample)
        return [w - problem.SGD_RATE / batch * g for w, g in zip(weights, grads)], None

    def train(weights: Weights, key: jax.Array, x: jax.Array, target: jax.Array) -> tuple[Weights, jax.Array]:
        key, subkey = jax.random.split(key)
        order = jax.random.permutation(subkey, len(x))[: steps * batch].reshape(steps, batch)
        return jax.lax.scan(step, weights, (x[order], target[order]), unroll=variant.unroll)[0], key

    inputs = (np.arange(256) / 255 - mean).astype(DTYPES[variant.precision])[pixels]
    x, target, weights = jax.device_put((inputs, problem.targets(labels), problem.initial_weights(hidden, 1)))
    key = jax.random.key(1)
    compiled = jax.jit(train, donate_argnums=0).lower(weights, key, x, target).compile()

    def epoch() -> None:
        nonlocal weights, key
        weights, key = compiled(weights, key, x, target)
        weights[0].block_until_ready()

    def loss() -> float:
        return problem.loss([np.array(w) for w in weights], pixels[:PROBE], labels[:PROBE], mean)

    return lambda: time_steps(epoch, steps, loss)
