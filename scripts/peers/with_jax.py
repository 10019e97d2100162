"""The JAX peer: one jitted training iteration around lax.scan."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import control_jax
import jax
import jax.numpy as jnp
import stopping_jax
import timing
from sample import Array, Arrays, Sample


def scan(mode: str, body: Callable[..., Any], start: Any, inputs: Any) -> Any:
    body = jax.checkpoint(body) if mode == "remat" else body
    return jax.lax.scan(body, start, inputs, unroll=10 if mode == "unroll" else 1)


def adam(state: Any, grads: Arrays) -> Any:
    weights, m, v, count = state
    count += 1
    m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
    v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, grads)
    rate = 1e-3 * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
    weights = jax.tree.map(
        lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8), weights, m, v
    )
    return weights, m, v, count


def build(case: str, mode: str, device: str, sample: Sample) -> timing.Trainer:
    jax.config.update("jax_platforms", device)
    name, variant = case.split("/")[:2]
    loss: Callable[..., Array] = partial(control_jax.loss, name, variant, sample.scales)
    law = jax.random.normal
    if name == "drones":
        loss, law = partial(stopping_jax.loss, variant), jax.random.uniform
    differentiate = jax.value_and_grad(partial(loss, partial(scan, mode)))

    @jax.jit
    def draw(count: Array) -> Arrays:
        key = jax.random.fold_in(jax.random.key(0), count)
        keys = jax.random.split(key, len(sample.noise))
        return {
            name: law(key, like.shape)
            for key, (name, like) in zip(keys, sample.noise.items())
        }

    @partial(jax.jit, donate_argnums=0)
    def update(state: Any, noise: Arrays) -> Any:
        value, grads = differentiate(state[0], noise)
        return adam(state, grads), value

    zeros = partial(jax.tree.map, jnp.zeros_like, sample.weights)
    weights = jax.tree.map(jnp.array, sample.weights)
    noise = jax.tree.map(jnp.array, sample.noise)
    state, first = update((weights, zeros(), zeros(), jnp.int32(0)), noise)
    gradient = {name: 10 * m for name, m in jax.device_get(state[1]).items()}

    def iterate() -> Array:
        nonlocal state
        state, value = update(state, draw(state[3]))
        return value

    return timing.Trainer(float(first), gradient, iterate)


if __name__ == "__main__":
    timing.main("jax", ["scan", "unroll", "remat"], build)
