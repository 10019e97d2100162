"""Prints the relative error of the peers' loss for a case and its sample. It needs numpy alone, so the tests can run it."""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
import sample
from control_models import DT, MODELS, Ops, shaped, step
from sample import Array


def sigmoid(h: Array) -> Array:
    return (1 + np.tanh(h / 2)) / 2


def conv(h: Array, weight: Array, bias: Array) -> Array:
    kernel = weight.shape[2:]
    windows = np.lib.stride_tricks.sliding_window_view(
        h, weight.shape[1:], tuple(range(1, h.ndim))
    )
    out = np.tensordot(
        windows[:, 0], weight, (range(-1 - len(kernel), 0), range(1, weight.ndim))
    )
    return np.moveaxis(out + bias, -1, 1)


def shares(cell: Array, cells: int) -> Array:
    return np.bincount(cell.astype(int), minlength=cells) / len(cell)


OPS = Ops(
    np, sigmoid, lambda h: h * sigmoid(h), lambda h, w, b: h @ w.T + b, conv, shares
)


def main() -> None:
    name, variant, path = sys.argv[1:]
    given, model = sample.read(Path(path)), MODELS[name](np.array)
    noise = shaped(variant, given.noise)
    x, loss = model.start(noise), 0.0
    for n, shock in enumerate(model.shocks(noise)):
        x, cost = step(
            OPS, model, variant, given.scales, given.weights, n * DT, x, shock
        )
        loss += cost
    print(abs((loss + model.terminal(x)) / given.loss - 1))


if __name__ == "__main__":
    main()
