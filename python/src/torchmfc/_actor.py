"""A process that keeps a policy loaded, so that acting takes a millisecond."""

import contextlib
import json
import os
import subprocess
import threading
import weakref
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ._command import COMMAND, MACHINE_READABLE, environment, read_line, report
from ._errors import failure

Table = Mapping[str, Any] | pd.DataFrame | pd.Series


class Actor:
    """Talks to `torchmfc act --stream`, which it starts when it needs to."""

    def __init__(self, run: Path) -> None:
        self._run = run
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        self._owner = (
            0  # the process that started it, of which a fork must start its own
        )

    def __reduce__(self) -> tuple[type["Actor"], tuple[Path]]:
        return Actor, (self._run,)

    def ask(self, question: Mapping[str, Any]) -> dict[str, list[float]]:
        line, logged = json.dumps(question) + "\n", []
        with self._lock:
            try:
                process = self._started()
                assert process.stdin and process.stdout
                with contextlib.suppress(BrokenPipeError):  # its output says why
                    process.stdin.write(line)
                    process.stdin.flush()
                for text in process.stdout:
                    reply = read_line(text)
                    if reply and not isinstance(reply.get("level"), str):
                        break
                    logged.append(reply)
                else:
                    raise failure(f"torchmfc act ended with code {process.wait()}", 1)
            except BaseException:
                self.close()  # or the next question would get this one's answer
                raise
        for event in logged:
            report(event)
        if isinstance(reply.get("error"), str):
            raise failure(reply["error"], reply["exit_code"])
        return reply

    def _started(self) -> "subprocess.Popen[str]":
        if (
            not self._process
            or self._owner != os.getpid()
            or self._process.poll() is not None
        ):
            self.close()
            self._owner = os.getpid()
            self._process = subprocess.Popen(
                [COMMAND, *MACHINE_READABLE, "act", "--stream", str(self._run)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=environment(),
                encoding="utf-8",
                errors="replace",
                start_new_session=True,  # an interrupt elsewhere must not end it
            )
            self._end = weakref.finalize(self, _end, self._process, self._owner)
        return self._process

    def close(self) -> None:
        if self._process:
            self._process = None
            self._end()


def _end(process: "subprocess.Popen[str]", owner: int) -> None:
    if owner == os.getpid():
        with contextlib.suppress(BrokenPipeError), process:
            process.kill()


def columns(table: Table, inputs: Container[str]) -> dict[str, list[float | None]]:
    """Return the inputs that a table has, for JSON. What is no finite number is None."""
    result: dict[str, list[float | None]] = {}
    for name, column in table.items():
        if name in inputs:
            result[str(name)] = _numbers(column)
        elif f"{name}[0]" in inputs:  # a vector, as [dim] or [rows, dim]
            for i, component in enumerate(np.atleast_2d(list(column)).T):
                result[f"{name}[{i}]"] = _numbers(component)
    if not any(len(column) > 1 for column in result.values()):
        # This gives the number of rows to a policy that reads only common values.
        result[""] = [0] * (len(table) if isinstance(table, pd.DataFrame) else 1)
    return result


def _numbers(column: Any) -> list[float | None]:
    values = np.atleast_1d(np.asarray(column))
    if values.dtype.kind not in "biuf":
        values = np.asarray(pd.to_numeric(values.astype(object), errors="coerce"))
    values = values.astype(float)
    return list(np.where(np.isfinite(values), values, np.array(None)).tolist())
