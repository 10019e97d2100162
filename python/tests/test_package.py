"""Tests of the installed package, on problems that train in a moment."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest

import torchmfc

QUICK: dict[str, Any] = {"iterations": 20, "particles": 8, "width": 8, "threads": 1}

# Without control, each particle pays the price for x[0] = 1, which it keeps.
PROBLEM: dict[str, Any] = {
    "kind": "control",
    "params": {"fee": np.float64(2), "count": 2},
    "time": {"horizon": 2, "steps": "count"},
    "data": {"price": {"series": "prices.csv", "time": "hour", "column": "eur"}},
    "noise": {"size": "uniform(1, 2)"},
    "state": {
        "x": {"dim": 2, "init": "[1, normal(0, 1)]", "next": "x + u"},
        "y": {"dim": 2, "common": True, "init": [3, 4], "next": "y + 1"},
    },
    "control": {"u": {"dim": 2}},
    "cost": {"running": "price*x[0] + size*sumsq(u) + fee"},
    "report": {"spent": "price*x[0]"},
}
PRICES = pd.DataFrame({"hour": [0, 1], "eur": [0.5, 3.0]})


@pytest.fixture(autouse=True)
def elsewhere(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def run(tmp_path_factory: pytest.TempPathFactory) -> torchmfc.Run:
    out = tmp_path_factory.mktemp("runs") / "a"
    return torchmfc.train(PROBLEM, data={"price": PRICES}, out=out, **QUICK)


def test_every_form_of_a_problem_and_its_data_costs_the_same() -> None:
    text = """kind = "control"
        time = { horizon = 2, steps = 2 }
        data.price = { series = "prices.csv", time = 1, column = 2, unit = "hour" }
        state.x = { init = 1, next = "x + u" }
        control.u = {}
        cost.running = "price*x + u^2"
    """
    PRICES.to_csv("prices.csv", index=False)
    Path("a=b.toml").write_text(text)
    dated = pd.Series(
        [0.5, 3.0], pd.date_range("2031-05-06", periods=2, freq="h", tz="UTC")
    )
    inline = {"price": {"series": PRICES.set_index("hour"), "time": 1, "column": "eur"}}
    for result in (
        torchmfc.simulate(text),
        torchmfc.simulate("a=b.toml"),
        torchmfc.simulate(Path("a=b.toml"), data={"price": dated}),
        torchmfc.simulate(PROBLEM | {"data": inline}, set={"fee": 0}, particles=4),
    ):
        assert result.cost == pytest.approx(3.5)
    assert torchmfc.simulate(text, control={"u": "-x"}).cost == pytest.approx(1.5)


def test_a_bundled_problem_takes_a_frame() -> None:
    free = pd.DataFrame({"hour": range(24), "eur_per_kwh": 0.0})
    result = torchmfc.simulate(
        "ev-fleet", data={"price": free}, control={"u": 1}, particles=4, populations=4
    )
    assert {term["name"]: term["mean"] for term in result.terms}["energy"] == 0


def test_a_run_has_the_fields_of_the_command(run: torchmfc.Run) -> None:
    loaded = torchmfc.load(run.path)
    assert (loaded.cost, loaded.settings.width) == (run.cost, 8)
    assert run.evaluate(set={"fee": 3}, threads=1).cost == pytest.approx(
        run.cost + 2, rel=1e-4
    )
    assert list(run.metrics.index) == list(range(1, run.iterations + 1))
    assert "&lt;svg" in str(run._repr_html_())
    assert pickle.loads(pickle.dumps(run)).cost == run.cost
    with pytest.raises(AttributeError, match="cost"):
        _ = run.price


def test_the_same_call_finds_its_run(run: torchmfc.Run) -> None:
    again = torchmfc.train(PROBLEM, data={"price": PRICES}, out=run, **QUICK)
    assert again.train_seconds == run.train_seconds
    other = torchmfc.train(
        PROBLEM, data={"price": PRICES}, from_=run, no_report=True, **QUICK
    )
    assert other.settings["from"] == str(run.path)
    assert set(torchmfc.compare(run, other, populations=20).index) == {
        str(run.path),
        str(other.path),
    }


def test_paths_series_and_act_agree(run: torchmfc.Run) -> None:
    paths, series = run.paths(populations=2), run.series(populations=2)
    assert len(paths) == 3 * 2 * 8 and list(paths["y[1]"].unique()) == [4, 5, 6]
    means = paths.groupby("t").mean()
    for name in "x[0]", "u[1]", "report.spent":
        np.testing.assert_allclose(
            means[name], series[f"{name}.mean"], rtol=1e-5, atol=1e-6
        )
    everyone = paths.query("t == 1 and population == 1").assign(label="a")
    want = everyone[["u[0]", "u[1]"]].astype(float)
    pd.testing.assert_frame_equal(run.act(everyone, time=1), want, atol=1e-5)
    run.close()
    one = run.act(everyone.iloc[3], time=1, population=everyone)
    np.testing.assert_allclose(one.iloc[0], want.iloc[3], atol=1e-5)
    with pytest.raises(torchmfc.InputError, match="population typical"):
        run.act(everyone.head(1), time=1)
    with pytest.raises(torchmfc.InputError, match="row 1: size is NaN"):
        run.act(everyone.assign(size=None), time=1)
    assert run.act(everyone.head(1), time=1, population="typical").shape == (1, 2)
    whole = {"x": everyone[["x[0]", "x[1]"]].to_numpy(), "y": [4, 5]}
    np.testing.assert_allclose(
        run.act(whole | {"size": everyone["size"]}, time=1), want, atol=1e-5
    )
    assert run.export("one.onnx", population=everyone).stat().st_size > 0


def test_a_stopping_problem_has_a_row_for_each_cell() -> None:
    paths = torchmfc.train("die", iterations=5, threads=1, no_report=True).paths()
    first = paths.query("n == 0")
    assert list(first["x"]) == [1, 2, 3, 4, 5, 6]
    assert first["mass_active"].sum() == pytest.approx(1)


def test_sensitivity(run: torchmfc.Run) -> None:
    derivative = run.sensitivity(param=["fee", "count"], populations=8)["derivative"]
    assert derivative["fee"] == pytest.approx(2, rel=1e-3) and np.isnan(
        derivative["count"]
    )


def test_errors_and_warnings_carry_the_message() -> None:
    with pytest.raises(torchmfc.InputError, match=r"^problem.toml:.*unknown name"):
        torchmfc.check(PROBLEM | {"cost": {"running": "z"}}, data={"price": PRICES})
    with pytest.raises(torchmfc.InputError, match="unknown flag: --speed"):
        torchmfc.train("die", speed=2)
    with pytest.raises(torchmfc.InputError, match="data are price"):
        torchmfc.train(PROBLEM, data={"prices": PRICES})
    with pytest.warns(torchmfc.TorchmfcWarning, match="no standard error"):
        torchmfc.simulate(PROBLEM, data={"price": PRICES}, populations=1)


def test_an_interrupt_saves() -> None:
    def interrupt() -> None:
        metrics = Path("long/metrics.csv")
        while not metrics.exists() or metrics.read_text().count("\n") < 3:
            time.sleep(0.02)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        torchmfc.train("die", iterations=10**6, out="long", threads=1)
    with pytest.warns(torchmfc.TorchmfcWarning, match="not finished"):
        run = torchmfc.load("long")
    saved = max(int(file.stem) for file in Path("long/checkpoints").iterdir())
    assert "cost" not in run and saved == len(run.metrics)


def test_the_installed_pytorch_is_offered_to_the_command(tmp_path: Path) -> None:
    for folder in "torch/lib", "torch/include/ATen", "torch-2.9.dist-info":
        Path(folder).mkdir(parents=True)
    Path("torch/lib/libtorch_cpu.so").touch()
    code = "from torchmfc._command import environment as e; print(e().get('LIBTORCH'))"
    environment = {k: v for k, v in os.environ.items() if k != "LIBTORCH"}
    for version, want in ("2.10.0+cpu", tmp_path / "torch"), ("2.7.1", "None"):
        Path("torch-2.9.dist-info/METADATA").write_text(
            f"Name: torch\nVersion: {version}\n"
        )
        got = subprocess.check_output(
            [sys.executable, "-c", code], env=environment, text=True
        )
        assert Path(got.strip()).absolute() == Path(want).absolute()


def test_the_example_notebook_ends_in_a_plot(tmp_path: Path) -> None:
    notebook = nbformat.read(Path(__file__).parents[2] / "examples/prices.ipynb", 4)
    nbclient.NotebookClient(
        notebook, resources={"metadata": {"path": tmp_path}}
    ).execute()
    assert any(
        "image/png" in output.get("data", {}) for output in notebook.cells[-1].outputs
    )
