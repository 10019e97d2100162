"""Turns Python's values into the command's arguments and files."""

import json
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import pandas as pd
import tomli_w
import tomllib

from ._command import Event, call
from ._errors import Error, InputError

Problem = str | os.PathLike[str] | Mapping[str, Any]
Data = Mapping[str, "pd.DataFrame | pd.Series[Any] | str | os.PathLike[str]"]

# The keys of a [data.NAME] table that name a file.
FILE_KEYS = ("series", "rows", "picture")


class Arguments:
    """One call's arguments. The files that they name last until the with block ends."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="torchmfc-")
        self.folder = Path(self._folder.name)
        self._flags: list[str] = []
        self._tables = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._folder.cleanup()
        if isinstance(error, Error):
            error.args = (str(error).replace(f"{self.folder}/", ""),)

    def call(
        self,
        command: str,
        positional: Iterable[str | os.PathLike[str]],
        flags: Mapping[str, Any],
        watch: Callable[[Event], None] = lambda _: None,
    ) -> Any:
        """Run a command. A keyword such as learning_rate or from_ stands for its flag."""
        for keyword, value in flags.items():
            self._add("--" + keyword.rstrip("_").replace("_", "-"), value)
        paths = [os.fspath(path) for path in positional]
        return call(command, *self._flags, "--", *paths, watch=watch)

    def _add(self, flag: str, value: Any) -> None:
        if value is None:
            return
        if isinstance(value, Mapping) and not isinstance(value, os.PathLike):
            for name, item in value.items():
                self._flags.append(f"{flag}={name}={self._text(item, name)}")
            return
        value = self._plain(value, flag.lstrip("-"))
        for item in value if isinstance(value, list) else [value]:
            self._flags.append(f"{flag}={self._text(item, flag)}")

    def _text(self, value: Any, name: str) -> str:
        value = self._plain(value, name)
        return value if isinstance(value, str) else json.dumps(value)

    def _plain(self, value: Any, name: str) -> Any:
        """Return a value as TOML and JSON can hold it. A table becomes a file's path."""
        if isinstance(value, pd.DataFrame | pd.Series):
            return self._table(value, name)
        if isinstance(value, os.PathLike):
            return os.path.abspath(value)
        if isinstance(value, timedelta):
            return f"{value.total_seconds():f}s"
        if isinstance(value, Mapping):
            return {k: self._plain(v, f"{name}.{k}") for k, v in value.items()}
        if isinstance(value, list | tuple):
            return [self._plain(item, name) for item in value]
        return value.tolist() if hasattr(value, "tolist") else value

    def _table(self, table: "pd.DataFrame | pd.Series[Any]", name: str) -> str:
        frame = (
            table.to_frame(table.name or "value")
            if isinstance(table, pd.Series)
            else table
        )
        frame = frame.astype(dict.fromkeys(frame.select_dtypes(bool), int))
        if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
            frame = frame.rename_axis("time")
        indexed = any(
            n is not None and n not in frame.columns for n in frame.index.names
        )
        self._tables += 1
        path = self.folder / f"{self._tables}-{Path(name).name}.csv"
        frame.to_csv(path, index=indexed)
        return str(path)

    def problem(self, problem: Problem, data: Data | None) -> str:
        """Return a problem's name or path, and make its [data] tables read the given data."""
        if isinstance(problem, Mapping):
            tables = self._plain(problem, "problem")
            try:
                problem = tomli_w.dumps(tables) + "\n"
            except TypeError as error:
                raise InputError(
                    f"the problem cannot be written as TOML: {error}"
                ) from None
        files: dict[str, Any] = {}
        if isinstance(problem, str) and "\n" in problem:
            path = self.folder / "problem.toml"
            path.write_text(problem, encoding="utf-8")
            # Its data lies in the working folder, and not beside this copy.
            files = {name: file for name, (_, file) in _data_files(path).items()}
            problem = path
        name = problem if isinstance(problem, str) else os.path.abspath(problem)
        if files := files | dict(data or {}):
            keys = _data_files(self._readable(name))
            for table, file in files.items():
                if keys and table not in keys:
                    raise InputError(
                        f"data has {table!r}, and the problem's data are {', '.join(keys)}"
                    )
                key = keys[table][0] if keys else FILE_KEYS[0]
                written = json.dumps(self._plain(file, table), ensure_ascii=False)
                self._flags.append(f"--set=data.{table}.{key}={written}")
        return name

    def _readable(self, problem: str) -> Path:
        """Return a problem's file, which for a bundled one is a copy."""
        if problem.endswith(".toml") or "/" in problem:
            return Path(problem)
        call("init", str(self.folder / "bundled"), f"--from={problem}")
        return self.folder / "bundled.toml"


def _data_files(problem: Path) -> dict[str, tuple[str, str]]:
    """Return the key and the file of each [data] table. Faults are left for the command to name."""
    try:
        tables = tomllib.loads(problem.read_text(encoding="utf-8-sig")).get("data", {})
        return {
            name: (key, table[key])
            for name, table in tables.items()
            for key in FILE_KEYS
            if isinstance(table.get(key), str)
            and (key != "picture" or table[key].endswith(".txt"))
        }
    except (OSError, ValueError, AttributeError):
        return {}
