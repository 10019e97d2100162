"""The three bundled control problems under the paper's or the tuned networks, for any array library."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import pi
from typing import Any

from sample import Array, Arrays, Layer, layers

STEPS, DT = 100, 0.01
# A case's variant is this, or an embedding for the paper's networks.
TUNED = "tuned"


@dataclass(frozen=True)
class Ops:
    """What a library must supply beyond array arithmetic."""

    xp: Any
    sigmoid: Callable[[Array], Array]
    silu: Callable[[Array], Array]
    linear: Callable[[Array, Array, Array], Array]
    conv: Callable[[Array, Array, Array], Array]
    # The share of the particles in each cell, given each one's cell as a whole float.
    shares: Callable[[Array, int], Array]


def mean(x: Array) -> Array:
    return x.mean(-2, keepdims=True)


def gap(x: Array) -> Array:
    return mean(x) - x


class Model:
    """States are [populations, particles, dim], and a noise has the steps before those, with 1 where it is shared.

    The paper's networks have one population, and no axis for it: see `shaped`.
    """

    dim: int
    bins: int
    cnn_bins: int
    box: list[tuple[float, float]]

    def __init__(self, vector: Callable[[list[float]], Array]) -> None:
        self.sigma = vector([0.7, 1.0])

    def start(self, noise: Arrays) -> Array:
        raise NotImplementedError

    def shocks(self, noise: Arrays) -> Array:
        return DT**0.5 * self.sigma * noise["W"]

    def drift(self, x: Array, u: Array) -> Array:
        return u

    def running(self, xp: Any, x: Array, u: Array) -> Array:
        raise NotImplementedError

    def terminal(self, x: Array) -> Array:
        raise NotImplementedError


class SystemicRisk(Model):
    dim, bins, cnn_bins, box = 1, 5, 32, [(-0.5, 2.5)]

    def start(self, noise: Arrays) -> Array:
        return 1 + 0.1 * noise["x.init"][0]

    def shocks(self, noise: Arrays) -> Array:
        return DT**0.5 * (0.99**0.5 * noise["W"] + 0.1 * noise["B"])

    def drift(self, x: Array, u: Array) -> Array:
        return gap(x) + u

    def running(self, xp: Any, x: Array, u: Array) -> Array:
        return (0.5 * u * u - 0.5 * u * gap(x) + 5.0 * gap(x) ** 2).mean()

    def terminal(self, x: Array) -> Array:
        return (0.5 * gap(x) ** 2).mean()


class PriceImpact(Model):
    dim, bins, cnn_bins, box = 2, 16, 16, [(-3.5, 6.5), (-3.0, 8.0)]

    def __init__(self, vector: Callable[[list[float]], Array]) -> None:
        super().__init__(vector)
        self.center, self.spread = vector([1.0, 2.0]), vector([0.3, 1.0])
        self.impact = vector([1.0, 0.8])

    def start(self, noise: Arrays) -> Array:
        return (self.center + self.spread * noise["x.init"] + noise["shift"])[0]

    def running(self, xp: Any, x: Array, u: Array) -> Array:
        return (u * u + 0.05 * x * x - self.impact * x * mean(u)).sum(-1).mean()

    def terminal(self, x: Array) -> Array:
        return (0.15 * x * x).sum(-1).mean()


class CrowdMotion(Model):
    dim, bins, cnn_bins, box = 2, 4, 16, [(-3.5, 4.5), (-3.5, 4.5)]
    width = 0.3

    def __init__(self, vector: Callable[[list[float]], Array]) -> None:
        super().__init__(vector)
        self.spread = vector([0.1, 0.2])

    def start(self, noise: Arrays) -> Array:
        return (self.spread * noise["x.init"] + noise["shift"])[0]

    def running(self, xp: Any, x: Array, u: Array) -> Array:
        across, along = (x[..., :, None, k] - x[..., None, :, k] for k in range(2))
        kernel = xp.exp((across**2 + along**2) * (-0.5 / self.width**2))
        crowding = 0.1 + kernel.mean(-1) / (2 * pi * self.width**2)
        return (crowding * (0.5 * (u * u).sum(-1) + 1.0)).mean()

    def terminal(self, x: Array) -> Array:
        return ((x - 2.0) ** 2).sum(-1).mean()


MODELS = {
    "systemic-risk": SystemicRisk,
    "price-impact": PriceImpact,
    "crowd-motion": CrowdMotion,
}


def hidden(ops: Ops, net: list[Layer], h: Array) -> Array:
    for weight, bias in net:
        h = ops.sigmoid(ops.linear(h, weight, bias))
    return h


def mlp(ops: Ops, net: list[Layer], h: Array) -> Array:
    return ops.linear(hidden(ops, net[:-1], h), *net[-1])


def histogram(ops: Ops, model: Model, x: Array, bins: int) -> Array:
    cell = 0
    for k, (low, high) in enumerate(model.box):
        place = ops.xp.floor((x[:, k] - low) * (bins / (high - low)))
        cell = cell * bins + ops.xp.clip(place, 0, bins - 1)
    return ops.shares(cell, bins**model.dim)


def embed(ops: Ops, model: Model, embedding: str, weights: Arrays, x: Array) -> Array:
    net = layers(weights, "embed")
    if embedding == "symmetric":
        return ops.linear(hidden(ops, net[:-1], x).mean(0)[None], *net[-1])
    if embedding == "moments":
        summary = x.mean(0)
    elif embedding == "empirical":
        summary = x
    elif embedding == "histogram":
        summary = histogram(ops, model, x, model.bins)
    else:
        summary = histogram(ops, model, x, model.cnn_bins)
        summary = summary.reshape(1, 1, *[model.cnn_bins] * model.dim)
        for weight, bias in layers(weights, "conv"):
            summary = ops.sigmoid(ops.conv(summary, weight, bias))
    return mlp(ops, net, summary.reshape(1, -1))


def paper_control(
    ops: Ops, model: Model, embedding: str, weights: Arrays, t: Array, x: Array
) -> Array:
    xp, n = ops.xp, x.shape[0]
    inputs = [xp.broadcast_to(t, (n, 1)), x]
    if embedding != "none":
        summary = embed(ops, model, embedding, weights, x)
        inputs.append(xp.broadcast_to(summary, (n, summary.shape[1])))
    features = xp.concatenate(inputs, 1)
    nets = [layers(weights, f"control{k}") for k in range(model.dim)]
    return xp.concatenate([mlp(ops, net, features) for net in nets], 1)


def tuned_control(
    ops: Ops, scales: Arrays, weights: Arrays, t: Array, x: Array
) -> Array:
    """SiLU networks with the symmetric embedding, in standard units.

    As in torchmfc, inputs that a population shares are multiplied once for all its particles.
    """
    xp, dim = ops.xp, x.shape[-1]
    center, spread, within = scales["x"]
    countdown = 1 + xp.log(1 - t)
    x, t = (x - center) / spread, (t - scales["t"][0]) / scales["t"][1]
    means = mean(x)
    deviations = (x - means) * (spread / within)

    ((weight, bias),) = layers(weights, "embed")
    offset = ops.linear(means, weight[:, dim:], bias)
    features = mean(ops.silu(deviations @ weight[:, :dim].T + offset))

    (weight, bias), *rest = layers(weights, "control")
    own, shared = xp.concatenate([x, deviations], -1), 1 + 2 * dim
    summary = xp.concatenate([means, features], -1)
    bias = bias + t * weight[:, 0] + countdown * weight[:, -1]
    offset = ops.linear(summary, weight[:, shared:-1], bias)
    h = (own @ weight[:, 1:shared].T + offset).reshape(-1, len(bias))
    for layer in rest:
        h = ops.linear(ops.silu(h), *layer)
    return scales["u"][1] * h.reshape(x.shape)


def shaped(variant: str, noise: Arrays) -> Arrays:
    return noise if variant == TUNED else {name: z[:, 0] for name, z in noise.items()}


def step(
    ops: Ops,
    model: Model,
    variant: str,
    scales: Arrays,
    weights: Arrays,
    t: Array,
    x: Array,
    shock: Array,
) -> tuple[Array, Array]:
    """One Euler step: the next states and this step's running cost."""
    if variant == TUNED:
        u = tuned_control(ops, scales, weights, t, x)
    else:
        u = paper_control(ops, model, variant, weights, t, x)
    return x + model.drift(x, u) * DT + shock, model.running(ops.xp, x, u) * DT
