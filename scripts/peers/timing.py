"""The command line and the timing loop of every peer. It prints a JSON line for each mode."""

from __future__ import annotations

import argparse
import json
import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import sample
from sample import Array, Arrays, Sample

# As in `torchmfc bench`.
ROUND_ITERATIONS, FEWEST_ROUNDS = {"cpu": 1, "cuda": 3}, 3


@dataclass(frozen=True)
class Trainer:
    # From the sample's weights and noise, by the very code that is timed.
    loss: float
    gradient: Arrays
    # Queues one iteration, which is noise, rollout, gradient and Adam's update, and returns its loss.
    iterate: Callable[[], Array]


Build = Callable[[str, str, str, Sample], Trainer]


def measure(peer: str, mode: str, build: Build, args: argparse.Namespace) -> None:
    given = sample.read(args.sample)
    start = time.perf_counter()
    trainer = build(args.case, mode, args.device, given)
    float(trainer.iterate())
    row: dict[str, object] = {"peer": peer}
    row["startup_s"] = round(time.perf_counter() - start, 1)
    row |= given.errors(trainer.loss, trainer.gradient)
    rounds: list[float] = []
    length = ROUND_ITERATIONS[args.device]
    while len(rounds) < FEWEST_ROUNDS or sum(rounds) < args.seconds:
        start = time.perf_counter()
        float([trainer.iterate() for _ in range(length)][-1])
        rounds.append(time.perf_counter() - start)
    row["ms"] = round(1e3 * statistics.median(rounds) / length, 3)
    row["peak_bytes"] = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps(row), flush=True)


def main(library: str, modes: list[str], build: Build) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("case", help="as given to scripts/bench.py")
    parser.add_argument("sample", type=Path, help="from torchmfc bench CASE --sample")
    parser.add_argument("--mode", nargs="+", choices=modes, default=modes[:1])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seconds", type=float, default=2.0, help="for each mode")
    args = parser.parse_args()
    for mode in args.mode:
        # In a process of its own, a mode has its own peak of memory and may run out of it.
        peer = f"{library}-{mode}"
        child = multiprocessing.get_context("fork").Process(
            target=measure, args=(peer, mode, build, args)
        )
        child.start()
        child.join()
        if child.exitcode:
            failure = {"peer": peer, "error": f"exit code {child.exitcode}"}
            print(json.dumps(failure), flush=True)
