"""Prices the Bermudan call on the largest of several stocks by Longstaff and Schwartz's regression.

It is the peer for stopping in a continuous state (docs/exit.md). The rule is fitted on one set of paths and priced
on another, so its price is a lower bound, as torchmfc's is. Every basis has what torchmfc's network is given: the
stocks and the payoff. The basis `sorted` also knows that the stocks are interchangeable, which the network does not.
"""

from __future__ import annotations

import argparse
import itertools
import json
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating]
Basis = Callable[[Array], Array]

START = STRIKE = 100.0
RATE, DIVIDEND, VOLATILITY = 0.05, 0.1, 0.2
HORIZON, DATES = 3.0, 9
DT = HORIZON / DATES
BATCH = 20_000


def simulate(rng: np.random.Generator, paths: int, stocks: int) -> Array:
    """The stocks at each date after 0, as [dates, paths, stocks]."""
    moves = rng.standard_normal((DATES, paths, stocks), dtype=np.float32)
    moves *= VOLATILITY * math.sqrt(DT)
    moves += (RATE - DIVIDEND - VOLATILITY**2 / 2) * DT
    for date in range(1, DATES):
        moves[date] += moves[date - 1]
    return START * np.exp(moves)


def payoff(stocks: Array, date: int) -> Array:
    """What exercise pays, discounted to time 0."""
    discount = math.exp(-RATE * DT * (date + 1))
    return discount * np.maximum(stocks.max(axis=1) - STRIKE, 0)


def polynomial(stocks: Array) -> Array:
    """Powers of the payoff and of each stock up to the third, and each stock times the payoff."""
    x = stocks / STRIKE - 1
    best = x.max(axis=1, keepdims=True)
    return np.hstack([best**0, best, best**2, best**3, x, x * x, x * x * x, x * best])


def quadratic(stocks: Array) -> Array:
    """All products of two stocks as well."""
    x, (i, j) = stocks / STRIKE - 1, np.triu_indices(stocks.shape[1], 1)
    return np.hstack([polynomial(stocks), x[:, i] * x[:, j]])


def ranked(stocks: Array) -> Array:
    """All monomials up to degree 3 in the three largest stocks."""
    x = np.sort(stocks, axis=1)[:, -3:] / STRIKE - 1
    factors = [x[:, 0] ** 0, *x.T]
    triples = itertools.combinations_with_replacement(factors, 3)
    return np.column_stack([a * b * c for a, b, c in triples])


BASES = {"polynomial": polynomial, "quadratic": quadratic, "sorted": ranked}


def fit(paths: Array, basis: Basis) -> list[Array]:
    """The coefficients of the value of going on at each date but the last, from the paths in the money."""
    cash = payoff(paths[-1], DATES - 1)
    rule: list[Array] = []
    for date in reversed(range(DATES - 1)):
        now = payoff(paths[date], date)
        rows = np.flatnonzero(now > 0)
        blocks = np.array_split(rows, 1 + len(rows) // BATCH)
        gram, moment = np.zeros(()), np.zeros(())
        for block in blocks:
            design = basis(paths[date, block]).astype(np.float64)
            gram, moment = gram + design.T @ design, moment + design.T @ cash[block]
        rule.insert(0, np.linalg.lstsq(gram, moment)[0].astype(np.float32))
        for block in blocks:
            stopping = block[now[block] > basis(paths[date, block]) @ rule[0]]
            cash[stopping] = now[stopping]
    return rule


def follow(paths: Array, basis: Basis, rule: list[Array]) -> Array:
    """What each path is paid under the rule."""
    cash = payoff(paths[-1], DATES - 1)
    for date in reversed(range(DATES - 1)):
        now = payoff(paths[date], date)
        stops = (now > 0) & (now > basis(paths[date]) @ rule[date])
        cash = np.where(stops, now, cash)
    return cash


def european(stocks: int) -> float:
    """The exact price of waiting until the last date: the integral of the largest stock's tail above the strike."""
    levels = np.linspace(STRIKE, 30 * STRIKE, 200_001)
    drift = (RATE - DIVIDEND - VOLATILITY**2 / 2) * HORIZON
    z = (np.log(levels / START) - drift) / (VOLATILITY * math.sqrt(HORIZON))
    below = np.array([math.erfc(-v / math.sqrt(2)) / 2 for v in z])
    return math.exp(-RATE * HORIZON) * float(np.trapezoid(1 - below**stocks, levels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stocks", type=int, default=50)
    parser.add_argument("--basis", choices=BASES, default="polynomial")
    parser.add_argument("--fit", type=int, default=400_000, help="paths to fit on")
    parser.add_argument("--price", type=int, default=2_000_000, help="paths to price")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    rng, basis = np.random.default_rng(args.seed), BASES[args.basis]
    rule = fit(simulate(rng, args.fit, args.stocks), basis)
    # The payoff at the last date is a control variate.
    gains = []
    for _ in range(max(args.price // BATCH, 1)):
        paths = simulate(rng, BATCH, args.stocks)
        gains.append(follow(paths, basis, rule) - payoff(paths[-1], DATES - 1))
    gain = np.concatenate(gains).astype(np.float64)
    waiting, stderr = european(args.stocks), gain.std() / math.sqrt(len(gain))
    result = {"price": waiting + gain.mean(), "stderr": stderr, "european": waiting}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
