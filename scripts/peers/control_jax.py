"""The control problems' loss in JAX."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from control_models import DT, MODELS, STEPS, Ops, shaped, step
from sample import Array, Arrays


def conv(h: Array, weight: Array, bias: Array) -> Array:
    rank = h.ndim - 2
    return jax.lax.conv(h, weight, (1,) * rank, "VALID") + bias.reshape(-1, *[1] * rank)


def shares(cell: Array, cells: int) -> Array:
    return jnp.zeros(cells).at[cell.astype(jnp.int32)].add(1 / len(cell))


OPS = Ops(jnp, jax.nn.sigmoid, jax.nn.silu, lambda h, w, b: h @ w.T + b, conv, shares)


def loss(
    name: str,
    variant: str,
    scales: Arrays,
    scan: Callable[..., Any],
    weights: Arrays,
    noise: Arrays,
) -> Array:
    model, noise = MODELS[name](jnp.array), shaped(variant, noise)

    def body(x: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        return step(OPS, model, variant, scales, weights, inputs[0], x, inputs[1])

    inputs = jnp.arange(STEPS) * DT, model.shocks(noise)
    x, costs = scan(body, model.start(noise), inputs)
    return costs.sum() + model.terminal(x)
