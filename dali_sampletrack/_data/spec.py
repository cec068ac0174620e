"""The description of a dataset, which `Dataset`, the reader and the commands all go through."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping
from typing import Any

from .._base.arguments import path, paths
from .._base.binding import native

# How each argument that users give is checked. The operator hides the others behind an underscore.
_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "file_root": path,
    "files": paths,
    "file_list": path,
    "file_filter": path,
    "fields": paths,
    "rows": lambda _, value: bool(value),
}


@dataclasses.dataclass(frozen=True)
class DatasetSpec:
    """The twin of `DatasetSpec` in native/dataset/, which checks the values. This checks types."""

    file_root: str | None = None
    files: list[str] | None = None
    file_list: str | None = None
    file_filter: str | None = None
    fields: list[str] | None = None
    rows: bool = False
    format: str = "npy"

    @classmethod
    def of(cls, **given: Any) -> DatasetSpec:
        """Takes the arguments as users give them, such as a `Path` or a single field."""
        return cls(**{name: _CHECKS[name](name, value) for name, value in given.items()})

    @classmethod
    def among(cls, given: Mapping[str, Any]) -> DatasetSpec:
        """Returns what a reader's arguments say of its dataset."""
        return cls.of(**{name: value for name, value in given.items() if name in _CHECKS})

    def arguments(self, encode: Callable[[str], Any] = os.fsencode) -> dict[str, Any]:
        """Returns those that differ from the defaults, by the operator's names."""
        found = {}
        for field in dataclasses.fields(self):
            if (value := getattr(self, field.name)) == field.default:
                continue
            if isinstance(value, list):
                value = [encode(item) for item in value]
            elif isinstance(value, str):
                value = encode(value)
            found[field.name if field.name in _CHECKS else f"_{field.name}"] = value
        return found

    def open(self, *, collect_problems: bool = False) -> native.Dataset:
        """With `collect_problems`, files that are unpaired or unusable are listed and left out."""
        return native.Dataset(self.arguments(), collect_problems)
