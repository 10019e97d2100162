"""Mean field control and mean field optimal stopping.

The package carries the torchmfc command, calls it and reads its files. Every flag of
a command is a keyword, as in learning_rate=1e-3, and every field of its JSON an
attribute of the result.
"""

from ._api import check, compare, load, simulate, train
from ._errors import (
    DeviceError,
    DivergedError,
    Error,
    InputError,
    StorageError,
    TimeUpError,
    TorchmfcWarning,
)
from ._result import Result
from ._run import Run

__all__ = [
    "DeviceError",
    "DivergedError",
    "Error",
    "InputError",
    "Result",
    "Run",
    "StorageError",
    "TimeUpError",
    "TorchmfcWarning",
    "check",
    "compare",
    "load",
    "simulate",
    "train",
]
