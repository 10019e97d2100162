"""Reads what `torchmfc bench --sample` writes: one iteration's weights, noise, loss and gradient."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Array = Any
Arrays = dict[str, Array]
Layer = tuple[Array, Array]


@dataclass(frozen=True)
class Sample:
    weights: Arrays
    # Each is [steps, populations, particles, components], with 1 where it does not vary.
    noise: Arrays
    # Each is [3, components]: the center, the spread, and the spread within a population.
    scales: Arrays
    loss: float
    gradient: Arrays

    def errors(self, loss: float, gradient: Arrays) -> dict[str, float]:
        """The relative errors of a peer's loss and gradient, the latter in the L2 norm."""
        ours, theirs = (
            np.concatenate([np.ravel(g[name]) for name in self.weights])
            for g in (self.gradient, gradient)
        )
        return {
            "loss_error": abs(loss / self.loss - 1),
            "gradient_error": float(
                np.linalg.norm(theirs - ours) / np.linalg.norm(ours)
            ),
        }


def joined(arrays: Arrays) -> Arrays:
    """Puts the components of each vector, such as x[0] and x[1], side by side."""
    components: dict[str, list[Array]] = {}
    for name, array in arrays.items():
        components.setdefault(name.partition("[")[0], []).append(array)
    return {name: np.concatenate(each, -1) for name, each in components.items()}


def read(path: Path) -> Sample:
    """The file is in the safetensors format, with float32 arrays only."""
    content = memoryview(path.read_bytes())
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(bytes(content[8:start]))
    header.pop("__metadata__")
    parts: dict[str, Arrays] = {}
    for key, entry in sorted(header.items()):
        part, _, name = key.partition("/")
        data = content[start:][slice(*entry["data_offsets"])]
        array = np.frombuffer(data, "<f4").reshape(entry["shape"])
        parts.setdefault(part, {})[name] = array.copy()
    noise, scales = joined(parts["noise"]), joined(parts.get("scale", {}))
    loss = parts["loss"][""].item()
    return Sample(parts["weight"], noise, scales, loss, parts["gradient"])


def layers(weights: Arrays, net: str) -> list[Layer]:
    """The weight, as [outputs, inputs, ...], and the bias of each layer of a network."""
    found: list[Layer] = []
    while (name := f"{net}.{len(found)}") + ".weight" in weights:
        found.append((weights[name + ".weight"], weights[name + ".bias"]))
    return found
