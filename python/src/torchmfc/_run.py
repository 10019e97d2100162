"""A trained policy."""

import html
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from ._actor import Actor, Table, columns
from ._arguments import Arguments
from ._result import Result


class Run(Result):
    """A run folder, with the fields that `torchmfc train --json` prints, such as cost.

    The keywords of its methods are the flags of their commands.
    """

    def __init__(self, fields: Mapping[str, Any]) -> None:
        super().__init__(fields)
        self.path = Path(fields["run"]).absolute()
        self._actor = Actor(self.path)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        cost = (
            f"cost {self.cost:.6g} ± {self.stderr:.2g}"
            if "cost" in self
            else "unfinished"
        )
        return f"<Run {self['run']}: {cost}>"

    def _repr_html_(self) -> str | None:
        """Show the report in a notebook, in a frame that keeps its styles and scripts apart."""
        page = self.path / "report.html"
        if not page.exists():
            return None
        text = html.escape(page.read_text(encoding="utf-8"))
        style = "width:100%;height:700px;border:0"
        return (
            f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{text}"></iframe>'
        )

    def _call(self, command: str, flags: Mapping[str, Any]) -> Any:
        with Arguments() as arguments:
            return arguments.call(command, [self], flags)

    @property
    def metrics(self) -> pd.DataFrame:
        """The loss, the validation cost and the rest, by iteration."""
        return pd.read_csv(self.path / "metrics.csv", index_col="iteration")

    def evaluate(self, **flags: Any) -> Result:
        """Measure the policy on fresh noise, for example with particles=50 or set={"rho": 0.5}."""
        return Result(self._call("eval", flags))

    def sensitivity(self, **flags: Any) -> pd.DataFrame:
        """Return the cost's derivative for each parameter, or for those in param=[...]."""
        rows = pd.DataFrame(self._call("sensitivity", flags)["parameters"])
        return rows.set_index("name").astype({"derivative": float, "stderr": float})

    def export(self, out: str | os.PathLike[str], **flags: Any) -> Path:
        """Write a file whose ending is .onnx, .safetensors, .npz or .csv."""
        return Path(self._call("export", {"out": out, **flags})["file"])

    def report(self, **flags: Any) -> Path:
        """Write the report again, and return its path."""
        return Path(self._call("report", flags)["reports"][0])

    def series(self, **flags: Any) -> pd.DataFrame:
        """Return the means and quantiles of states, controls and [report] series, by time."""
        with Arguments() as scratch:
            file = self.export(scratch.folder / "series.csv", **flags)
            return pd.read_csv(file, index_col=0)

    def paths(self, **flags: Any) -> pd.DataFrame:
        """Return simulated paths, with a row for each time, population and particle or cell."""
        with Arguments() as scratch:
            file = self.export(scratch.folder / "paths.npz", **flags)
            with np.load(file) as archive:
                # Each entry's comment names its axes.
                axes = {
                    e.filename[:-4]: e.comment.decode().split()
                    for e in archive.zip.infolist()
                }
                arrays = {
                    name: archive[name] for name in axes if not name.startswith("cost.")
                }
        clock = next(name for name in arrays if axes[name] == ["time"])
        times = arrays.pop(clock)
        sizes = {"time": len(times), "population": 1, "particle": 1}
        for name, array in arrays.items():
            for axis, length in zip(axes[name], array.shape, strict=True):
                if axis in sizes:
                    sizes[axis] = max(sizes[axis], length)
        table = {}
        for name, array in arrays.items():
            if "time" in axes[name] and len(array) < len(
                times
            ):  # it has no value at the horizon
                array = np.concatenate([array, np.full_like(array[:1], np.nan)])
            shape = [size if axis in axes[name] else 1 for axis, size in sizes.items()]
            for i, part in enumerate(np.moveaxis(array.reshape(*shape, -1), -1, 0)):
                column = (
                    f"{name}[{i}]"
                    if "component" in axes[name]
                    else name.removeprefix("space.")
                )
                table[column] = np.broadcast_to(part, tuple(sizes.values())).ravel()
        levels = [times, np.arange(sizes["population"]), np.arange(sizes["particle"])]
        names = [clock, "population", "particle"]
        return pd.DataFrame(table, pd.MultiIndex.from_product(levels, names=names))

    def act(
        self,
        agents: Table,
        *,
        time: float | None = None,
        population: Table | Literal["typical"] | None = None,
        extrapolate: bool = False,
    ) -> pd.DataFrame:
        """Return what the policy does at a time, for each row of agents.

        The rows are the whole population, unless that is given apart. For one agent or a
        grid of states, give the observed one, or "typical" for a simulated one.
        With no horizon the time may be left out. If all controls are common, there is one row.
        """
        apart = (
            population
            if population is None or isinstance(population, str)
            else columns(population, self.inputs)
        )
        reply = self._actor.ask(
            {
                "time": None if time is None else float(time),
                "agents": columns(agents, self.inputs),
                "population": apart,
                "extrapolate": bool(extrapolate),
            }
        )
        actions = pd.DataFrame({name: reply[name] for name in self.outputs})
        if isinstance(agents, pd.DataFrame) and len(agents) == len(actions):
            actions.index = agents.index
        return actions

    def close(self) -> None:
        """End the process behind act, which otherwise lasts as long as this object."""
        self._actor.close()
