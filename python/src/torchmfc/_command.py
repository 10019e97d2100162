"""Calls the command that the package carries."""

import functools
import importlib.metadata
import json
import logging
import os
import re
import signal
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ._errors import TorchmfcWarning, failure

COMMAND = str(Path(__file__).parent / "bin" / "torchmfc")
MACHINE_READABLE = ["--json", "--log-format=json"]
OLDEST_TORCH = (2, 8)

Event = dict[str, Any]


@functools.cache
def installed_torch() -> str | None:
    """Return the folder of this Python's PyTorch, if it will do, without importing it."""
    try:
        torch = importlib.metadata.distribution("torch")
    except importlib.metadata.PackageNotFoundError:
        return None
    root = Path(str(torch.locate_file("torch")))
    version = tuple(int(part) for part in re.findall(r"\d+", torch.version)[:2])
    whole = (root / "lib/libtorch_cpu.so").exists() and (root / "include/ATen").exists()
    return str(root) if whole and version >= OLDEST_TORCH else None


def environment() -> dict[str, str]:
    torch = installed_torch()
    return ({"LIBTORCH": torch} if torch else {}) | dict(os.environ)


def read_line(line: str) -> Event:
    """Return a line of JSON. Any other, such as a download's progress, is passed on."""
    try:
        event = json.loads(line)
    except ValueError:
        event = None
    if isinstance(event, dict):
        return event
    sys.stderr.write(line)
    return {}


def report(event: Event) -> None:
    """Turn a line of the command's log into a warning, or a record of Python's log."""
    if event.get("level") == "warn":
        warnings.warn(event["message"], TorchmfcWarning, stacklevel=2)
    elif event:
        logging.getLogger("torchmfc").debug("%s", event)


def call(*arguments: str, watch: Callable[[Event], None] = lambda _: None) -> Any:
    """Run a command, and return its JSON. An interrupt lets it save, and is raised again."""
    logged, interrupt = [], None
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(
            [COMMAND, *MACHINE_READABLE, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            env=environment(),
            encoding="utf-8",
            errors="replace",
        ) as process,
    ):
        assert process.stderr
        while process.returncode is None:
            try:
                for line in process.stderr:
                    # A wrong flag is refused before the log begins, and again in the JSON.
                    if not line.startswith(("torchmfc: ", "Run 'torchmfc")):
                        logged.append(read_line(line))
                        watch(logged[-1])
                process.wait()
            except BaseException as caught:  # noqa: BLE001 - raised below
                interrupt = caught
                process.send_signal(signal.SIGINT)
        output.seek(0)
        printed = output.read()
    if interrupt:
        raise interrupt
    for (
        event
    ) in logged:  # only now, since a filter may turn a warning into an exception
        report(event)
    result = json.loads(printed) if printed else {}
    if process.returncode:
        errors = [event["message"] for event in logged if event.get("level") == "error"]
        errors = errors or [f"torchmfc ended with code {process.returncode}"]
        raise failure(result.get("error", errors[-1]), process.returncode)
    return result


def main() -> None:
    """Become the command itself."""
    os.execve(COMMAND, ["torchmfc", *sys.argv[1:]], environment())
