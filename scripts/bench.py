"""Times torchmfc and its peers in one run, and checks that they compute the same loss and gradient.

The Python that runs this needs numpy, and jax or torch or both. It exits with 1 if a peer disagrees,
or if a case could not be timed or compared.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib.metadata
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Row = dict[str, Any]

PEERS = Path(__file__).parent / "peers"
PROBLEMS = ["systemic-risk", "price-impact", "crowd-motion"]
EMBEDDINGS = ["none", "moments", "empirical", "symmetric", "histogram", "histogram-cnn"]
PAIRS = [f"{problem}/{embedding}" for problem in PROBLEMS for embedding in EMBEDDINGS]
# The default networks with the symmetric embedding, on populations x particles.
BATCHES = ["16x16", "4x64", "64x128"]
TUNED = [f"{problem}/tuned/{batch}" for problem in PROBLEMS for batch in BATCHES]
QUICK = ["systemic-risk/moments", "crowd-motion/symmetric", TUNED[0], "drones/mlp/128"]
FULL = [*PAIRS, *TUNED, "drones/mlp/128"]
# The full form has these too on a GPU.
LARGE = [
    "systemic-risk/moments/100000",
    "crowd-motion/moments/8000",
    "drones/residual/128",
]
MODES = {
    "cpu": {"jax": ["scan", "unroll", "remat"], "torch": ["eager", "compile"]},
    "cuda": {
        "jax": ["scan", "unroll", "remat"],
        "torch": ["eager", "graph", "compile"],
    },
}
# The most relative error in the loss and in the gradient. A GPU multiplies in TF32.
TOLERANCES = {"cpu": (2e-5, 2e-4), "cuda": (2e-3, 1e-2)}
ENVIRONMENT = {
    # JAX would otherwise claim most of a GPU at once.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    # torchmfc has malloc keep freed memory, which spares page faults. The peers get that too.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TOP_PAD_": str(64 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(16 << 30),
}


class GPUMemory:
    """Watches the memory in use on the first visible GPU, so nothing else should run there."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        self.readings: list[int] = []
        self.idle = 0
        if not shutil.which("nvidia-smi"):
            return
        gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        query = ["--query-gpu=memory.used", "--format=csv,noheader,nounits"]
        command = ["nvidia-smi", f"--id={gpu}", "--loop-ms=100", *query]
        watcher = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        stack.enter_context(watcher)
        stack.callback(watcher.terminate)
        assert watcher.stdout
        lines = (line for line in watcher.stdout if line.strip().isdigit())
        self.idle = int(next(lines, "0"))
        threading.Thread(target=self.listen, args=[lines], daemon=True).start()

    def listen(self, lines: Iterator[str]) -> None:
        for line in lines:
            self.readings.append(int(line))

    def take(self) -> int | None:
        """The peak in bytes since the last call, above what was in use at first."""
        readings, self.readings = self.readings, []
        return (max(readings) - self.idle) << 20 if readings else None


class Bench:
    def __init__(self, args: argparse.Namespace, stack: contextlib.ExitStack) -> None:
        self.args = args
        self.sample = Path(stack.enter_context(tempfile.TemporaryDirectory()), "sample")
        self.gpu = GPUMemory(stack) if args.device != "cpu" else None

    def rows(self, command: list[str]) -> Iterator[Row]:
        """Runs a command that prints JSON lines."""
        env = ENVIRONMENT | dict(os.environ)
        command = [*command, "--seconds", str(self.args.seconds)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=env) as process:
            assert process.stdout
            for line in process.stdout:
                row = json.loads(line)
                if self.gpu:
                    row["peak_gpu_bytes"] = self.gpu.take()
                yield row
        if process.returncode:
            yield {"peer": command[1], "error": f"exit code {process.returncode}"}

    def measure(self, case: str) -> Row:
        command = [self.args.binary, "bench", *selection(case), "--json", "--quiet"]
        command += ["--device", self.args.device, "--sample", str(self.sample)]
        ours, *_ = self.rows(command)
        if "error" in ours:
            return {"case": case, "faults": ["torchmfc failed"], "peers": []}
        ours["case"] = case
        device = ours["device"].partition(":")[0]
        peers: list[Row] = []
        for library, modes in MODES[device].items():
            modes = [m for m in modes if f"{library}-{m}" in self.args.peers]
            if modes and (library == "jax" or not case.startswith("drones/")):
                script = str(PEERS / f"with_{library}.py")
                command = [sys.executable, script, case, str(self.sample)]
                peers += self.rows([*command, "--device", device, "--mode", *modes])
        return compared(ours, peers, *TOLERANCES[device])


def selection(case: str) -> list[str]:
    """The arguments that give `torchmfc bench` a case."""
    if found := re.fullmatch(r"(.+)/tuned/(\d+)x(\d+)", case):
        problem, populations, particles = found.groups()
        case = f"{problem}/symmetric/{particles}"
        return [case, "--preset", "tuned", "--populations", populations]
    return [case]


def compared(ours: Row, peers: list[Row], loss: float, gradient: float) -> Row:
    timed = [peer for peer in peers if "error" not in peer]
    faults = [
        f"{peer['peer']} is off by {peer['loss_error']:.1e} in the loss "
        f"and {peer['gradient_error']:.1e} in the gradient"
        for peer in timed
        if not (peer["loss_error"] <= loss and peer["gradient_error"] <= gradient)
    ]
    if not timed:
        return ours | {"peers": peers, "faults": ["no peer ran"]}
    fastest = min(timed, key=lambda peer: peer["ms"])
    ratio = fastest["ms"] / ours["ms"]
    return ours | {"peers": peers, "faults": faults, "fastest": fastest, "ratio": ratio}


def megabytes(row: Row, device: str) -> str:
    peak = row.get("peak_bytes" if device == "cpu" else "peak_gpu_bytes")
    return "?" if peak is None else f"{peak / 1e6:.0f}"


def table(rows: list[Row]) -> str:
    """A Markdown table. Memory is the whole process's, ours and the fastest peer's."""
    rows = [row for row in rows if "ratio" in row]
    names = list(dict.fromkeys(peer["peer"] for row in rows for peer in row["peers"]))
    lines = [["case", "ours", *names, "ratio", "our MB", "peer's MB"]]
    for row in rows:
        times = {
            peer["peer"]: f"{peer['ms']:.2f}" if "ms" in peer else "failed"
            for peer in row["peers"]
        }
        line = [row["case"], f"{row['ms']:.2f}", *(times.get(n, "") for n in names)]
        memory = [megabytes(each, row["device"]) for each in (row, row["fastest"])]
        lines.append([*line, f"{row['ratio']:.2f}", *memory])
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(
        f"| {line[0].ljust(widths[0])} | {' | '.join(map(str.rjust, line[1:], widths[1:]))} |"
        for line in lines
    )


def overall(rows: list[Row], cases: list[str]) -> Row:
    ratios = [row["ratio"] for row in rows if "ratio" in row and row["case"] in cases]
    return {
        "timed": len(ratios),
        "of": len(cases),
        "geometric_mean": statistics.geometric_mean(ratios) if ratios else None,
        "lowest": min(ratios, default=None),
    }


def summary(rows: list[Row]) -> Row:
    peers = [peer for row in rows for peer in row["peers"] if "error" not in peer]
    return {
        "paper": overall(rows, PAIRS),
        "tuned": overall(rows, TUNED),
        "loss_error": max((peer["loss_error"] for peer in peers), default=None),
        "gradient_error": max((peer["gradient_error"] for peer in peers), default=None),
    }


def report(rows: list[Row], total: Row) -> None:
    if total["loss_error"] is None:
        return
    print("Milliseconds an iteration. The ratio is the fastest peer's time over ours.")
    print(f"\n{table(rows)}\n")
    for preset in ("paper", "tuned"):
        if (ratios := total[preset])["timed"]:
            print(
                f"Over {ratios['timed']} of the {ratios['of']} {preset} cases, the ratios' geometric "
                f"mean is {ratios['geometric_mean']:.2f} and the lowest is {ratios['lowest']:.2f}."
            )
    print(
        f"From the same weights and noise, no peer differs by over {total['loss_error']:.1e} "
        f"in the loss or {total['gradient_error']:.1e} in the gradient."
    )


def versions() -> dict[str, str]:
    found = {}
    for library in MODES["cpu"]:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[library] = importlib.metadata.version(library)
    return found


def arguments(libraries: dict[str, str]) -> argparse.Namespace:
    peers = [f"{name}-{mode}" for name in libraries for mode in MODES["cuda"][name]]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="in place of the form's")
    parser.add_argument("--binary", default="bin/torchmfc")
    parser.add_argument("--form", choices=["quick", "full"], default="quick")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
    parser.add_argument("--seconds", type=float, default=2, help="for each timing")
    parser.add_argument("--json", type=Path, help="a file for all the figures")
    args = parser.parse_args()
    if not libraries:
        parser.error(
            f"{sys.executable} has neither jax nor torch: give make a PYTHON that has, "
            "or run torchmfc bench for its own times alone"
        )
    if not shutil.which(args.binary):
        parser.error(f"--binary {args.binary} is not a program")
    for case in args.cases:
        if case.partition("/")[0] not in [*PROBLEMS, "drones"]:
            parser.error(f"{case}: the peers have {', '.join(PROBLEMS)} and drones")
        if "/tuned" in case and selection(case) == [case]:
            parser.error(f"{case}: write PROBLEM/tuned/POPULATIONSxPARTICLES")
    return args


def main() -> int:
    libraries = versions()
    args = arguments(libraries)
    cases, rows = list(args.cases or {"quick": QUICK, "full": FULL}[args.form]), []
    with contextlib.ExitStack() as stack:
        bench = Bench(args, stack)
        while cases:
            print(f"timing {cases[0]}", file=sys.stderr)
            rows.append(bench.measure(cases.pop(0)))
            on_gpu = rows[-1].get("device", "cpu") != "cpu"
            if on_gpu and len(rows) == len(FULL) and not args.cases:
                cases += LARGE
            if args.json:
                result = {"versions": libraries, "cases": rows} | summary(rows)
                args.json.parent.mkdir(parents=True, exist_ok=True)
                args.json.write_text(json.dumps(result, indent=1) + "\n")
    report(rows, summary(rows))
    for row in rows:
        for fault in row["faults"]:
            print(f"{row['case']}: {fault}", file=sys.stderr)
    return int(any(row["faults"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
