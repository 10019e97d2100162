"""What a command printed."""

from collections.abc import Iterator, Mapping
from typing import Any


class Result(Mapping[str, Any]):
    """The fields of a command's JSON, as keys and as attributes.

    A field that does not apply is absent, so use result.get("gap") where it may be.
    """

    cost: float
    stderr: float

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self._fields = dict(fields)

    def __getitem__(self, name: str) -> Any:
        value = self._fields[name]
        return Result(value) if isinstance(value, dict) else value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._fields:
            raise AttributeError(f"there is no {name}; there are {', '.join(self)}")
        return self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __repr__(self) -> str:
        return f"Result({self._fields!r})"
