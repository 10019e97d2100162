"""Prints the optima that head the files in torchmfc/testdata/hard, without the trainer."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
PARTICLES = 1000


def riccati(
    a: Array,
    b: Array,
    q: Array,
    r: float,
    final: Array,
    noise: Array,
    start: Array,
    steps: int,
) -> float:
    """The optimum of x' = a x + b u + noise under the costs x q x + r u^2 and x final x, from the second moments start."""
    value, paid = final, 0.0
    for _ in range(steps):
        paid += float(np.trace(value @ noise))
        pull = a.T @ value @ b
        value = q + a.T @ value @ a - np.outer(pull, pull) / (r + b @ value @ b)
    return paid + float(np.trace(value @ start))


def scalar(
    a: float,
    b: float,
    q: float,
    r: float,
    final: float,
    noise: float,
    start: float,
    steps: int,
) -> float:
    one = np.ones((1, 1))
    return riccati(
        a * one, np.array([b]), q * one, r, final * one, noise * one, start * one, steps
    )


def ramp() -> float:
    demand = 3 * np.arange(20) / 20
    u = np.minimum(demand, (demand + 3e4) / (1 + 2e4))
    mean = float(np.sum(u**2 / 2 - demand * u + 1e4 * np.maximum(u - 1.5, 0) ** 2)) / 20
    return mean + (1 - 1 / PARTICLES) * scalar(
        1, 0.05, 0.05, 0.025, 0, 0.04 * 0.05, 0.25, 20
    )


def crane() -> float:
    dt = 0.2
    a = np.array(
        [[1, dt, 0, 0], [0, 1, 0, 0], [0, 0, 1 - 3 * dt * dt, dt], [0, 0, -3 * dt, 1]]
    )
    zero = np.zeros((4, 4))
    return riccati(
        a,
        np.array([0, dt, -dt * dt, -dt]),
        zero,
        dt,
        1e5 * np.eye(4),
        zero,
        np.diag([4.04, 0, 0, 0]),
        20,
    )


def cake() -> float:
    growth, value = math.exp(-4 * 0.03 + 8 * 0.01), 1.0
    for _ in range(12):
        value = (1 + (growth * value) ** 0.2) ** 5
    return value / 4 * (10.0**-3 - 20.0**-3) / 30


def markets() -> float:
    m = np.linspace(-4, 4, 80_001)
    return float(
        np.min(
            m**2 / 2
            - 0.5 * np.exp(-((m - 0.3) ** 2) / 0.1)
            - 4 * np.exp(-((m + 2) ** 2) / 0.5)
        )
    )


def whales() -> float:
    def each(distance: float) -> float:
        return scalar(1, 0.1, 0, 0.05, 2, 0.004, distance**2 + 0.09, 10)

    return 0.995 * each(1) + 0.005 * 300 * each(2)


def flood() -> float:
    running = 0.1 * np.array([[2, -1.5], [-1.5, 0]])  # in x and the constant 1
    return riccati(
        np.eye(2),
        np.array([0.1, 0]),
        running,
        0.05,
        np.zeros((2, 2)),
        np.diag([0.001, 0]),
        np.diag([0.01, 1]),
        20,
    )


GRID = np.arange(-1500, 2000) * 0.002 + 0.001  # so that no threshold lies on a point


def normal_weights(means: Array, deviation: float) -> Array:
    weights = np.exp(-((GRID - means[:, None]) ** 2) / (2 * deviation**2))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def sale() -> float:
    step, value = normal_weights(GRID + (1 - GRID) * 0.1, 0.6 * math.sqrt(0.1)), GRID
    for _ in range(20):
        value = np.maximum(GRID, step @ value)
    return -float(np.interp(1.2, GRID, value))


def shortfall() -> float:
    tail = NormalDist().pdf(NormalDist().inv_cdf(0.95)) / 0.05
    return -((3.25 - tail) ** 2 + 1.5**2 / 12) / 2


def steered(
    terminal: Callable[[Array], Array], volatility: float, start: float, steps: int
) -> float:
    """The optimum of dx = u dt + volatility dW over one unit of time, with the running cost u^2/2."""
    blur, effort = (
        normal_weights(GRID, volatility / math.sqrt(steps)),
        (GRID - GRID[:, None]) ** 2 * steps / 2,
    )
    value = terminal(GRID)
    for _ in range(steps):
        value = np.min(effort + blur @ value, axis=1)
    return float((normal_weights(np.zeros(1), start) @ value)[0])


if __name__ == "__main__":
    for name, optimum in {
        "ramp": ramp(),
        "crane": crane(),
        "runaway": scalar(1.3, 0.1, 0.1, 0.01, 1, 0.009, 1.25, 30),
        "cake": cake(),
        "markets": markets(),
        "whales": whales(),
        "flood": flood(),
        "sale": sale(),
        "shortfall": shortfall(),
        "window": steered(lambda x: -3.0 * (np.abs(x - 1) < 0.25), 0.4, 0.2, 10),
        "fine": steered(lambda x: np.where(x < 0, 10, 0.1 * x**2), 0.5, 0.3, 20),
    }.items():
        print(f"{name} {optimum:.5g}")
