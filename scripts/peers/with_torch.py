"""The PyTorch peer for the control problems: eager, as a CUDA graph, or compiled (under that graph on a GPU)."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import timing
import torch
import torch.nn.functional as F
from control_models import DT, MODELS, STEPS, Ops, shaped, step
from sample import Array, Arrays, Sample


def conv(h: Array, weight: Array, bias: Array) -> Array:
    return (F.conv1d if h.ndim == 3 else F.conv2d)(h, weight, bias)


def shares(cell: Array, cells: int) -> Array:
    mass = torch.full(cell.shape, 1 / len(cell), device=cell.device)
    return mass.new_zeros(cells).index_add(0, cell.detach().long(), mass)


OPS = Ops(torch, torch.sigmoid, F.silu, F.linear, conv, shares)


def captured(iterate: Callable[[], Array]) -> Callable[[], Array]:
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        iterate()
        iterate()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        value = iterate()

    def replay() -> Array:
        graph.replay()
        return value

    return replay


def build(case: str, mode: str, device: str, sample: Sample) -> timing.Trainer:
    cuda = device == "cuda"
    # On a GPU that is TF32, which JAX has by default.
    torch.set_float32_matmul_precision("high" if cuda else "highest")
    tensor = partial(torch.tensor, device=device)
    name, variant = case.split("/")[:2]
    model = MODELS[name](tensor)
    weights = {k: tensor(w, requires_grad=True) for k, w in sample.weights.items()}
    scales = {k: tensor(scale) for k, scale in sample.scales.items()}
    times = torch.arange(STEPS, device=device) * DT
    advance: Callable[..., Array] = partial(step, OPS, model, variant, scales)
    if mode == "compile":
        advance = torch.compile(advance, dynamic=False)
    optimizer = torch.optim.Adam(weights.values(), 1e-3, fused=True, capturable=cuda)

    def differentiate(noise: Arrays) -> Array:
        optimizer.zero_grad()
        noise = shaped(variant, noise)
        # Otherwise the first step, whose states need no gradient, would be compiled separately.
        x, costs = model.start(noise).requires_grad_(mode == "compile"), []
        for t, shock in zip(times, model.shocks(noise)):
            x, cost = advance(weights, t, x, shock)
            costs.append(cost)
        value = torch.stack(costs).sum() + model.terminal(x)
        value.backward()
        return value.detach()

    def iterate() -> Array:
        shapes = {k: like.shape for k, like in sample.noise.items()}
        value = differentiate(
            {k: torch.randn(shape, device=device) for k, shape in shapes.items()}
        )
        optimizer.step()
        return value

    first = float(differentiate({k: tensor(z) for k, z in sample.noise.items()}))
    gradient = {k: w.grad.cpu().numpy() for k, w in weights.items()}
    replayed = cuda and mode != "eager"
    return timing.Trainer(first, gradient, captured(iterate) if replayed else iterate)


if __name__ == "__main__":
    timing.main("torch", ["eager", "graph", "compile"], build)
