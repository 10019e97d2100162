"""The commands that start from a problem or from run folders."""

import os
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from ._arguments import Arguments, Data, Problem
from ._command import Event
from ._result import Result
from ._run import Run


def train(
    problem: Problem, *, data: Data | None = None, progress: bool = True, **flags: Any
) -> Run:
    """Train a policy, or resume its training, as `torchmfc train` does.

    problem is a bundled name, a path, TOML text or a dict. data replaces the files of its
    [data] tables, by the tables' names. Flags are keywords, such as out="runs/a",
    iterations=500 or set={"rho": 0.7}. An interrupt saves, and the same call resumes.
    """
    with Arguments() as arguments, tqdm(disable=not progress, leave=False) as bar:

        def show(event: Event) -> None:
            if event.get("message") == "progress" and progress:
                bar.total = event.get("planned")
                bar.set_description(event.get("stage"), refresh=False)
                figure = "validation" if "validation" in event else "loss"
                bar.set_postfix({figure: event[figure]}, refresh=False)
                bar.update(event["iteration"] - bar.n)

        name = arguments.problem(problem, data)
        return Run(arguments.call("train", [name], {"verbose": True} | flags, show))


def load(run: str | os.PathLike[str]) -> Run:
    """Read a run folder. If training has not finished, the policy is the best so far."""
    with Arguments() as arguments:
        return Run(arguments.call("show", [run], {}))


def check(problem: Problem, *, data: Data | None = None, **flags: Any) -> Result:
    """Check a problem and the flags of train, and return what training would do."""
    with Arguments() as arguments:
        return Result(
            arguments.call("check", [arguments.problem(problem, data)], flags)
        )


def simulate(problem: Problem, *, data: Data | None = None, **flags: Any) -> Result:
    """Measure a feedback given as formulas, such as control={"u": "-2*x"}."""
    with Arguments() as arguments:
        name = arguments.problem(problem, data)
        return Result(arguments.call("simulate", [name], flags))


def compare(*runs: str | os.PathLike[str], **flags: Any) -> pd.DataFrame:
    """Measure runs on the same noise, and return a row for each. out names a page to write."""
    page = {} if flags.get("out") else {"no_report": True}
    with Arguments() as arguments:
        rows = arguments.call("compare", runs, page | flags)["runs"]
    return pd.DataFrame(rows).set_index("run")
