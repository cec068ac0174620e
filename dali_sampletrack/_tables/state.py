"""A table's contents on the host, and their form in a checkpoint."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.mistakes import describe

FORMAT = "dali_sampletrack.table"
VERSION = 1

_HEADER_TYPES = {
    "kind": str,
    "size": int,
    "commits": int,
    "fingerprint": str,
    "settings": Mapping,
    "non_finite": int,
}


@dataclass(frozen=True)
class Layout:
    """The arrays of one kind of table."""

    kind: str
    #: The little-endian dtype and the initial value of each committed array.
    columns: dict[str, tuple[str, float]]
    #: Staged float64 rows that merge by addition. The first counts the sightings.
    sums: tuple[str, ...]
    #: Staged float64 rows, never negative, that merge by taking the largest.
    maxima: tuple[str, ...] = ()

    @property
    def rows(self) -> tuple[str, ...]:
        return self.sums + self.maxima


@dataclass
class Snapshot:
    """Everything that a table holds, merged over the ranks. `staged` is empty between epochs."""

    kind: str
    size: int
    commits: int
    fingerprint: str
    settings: dict[str, float]
    non_finite: int
    columns: dict[str, NDArray[Any]]
    staged: dict[str, NDArray[Any]]

    def header(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in _HEADER_TYPES}
        return {"format": FORMAT, "version": VERSION, **fields}

    def check(self, layout: Layout) -> None:
        """Raises `ValueError` unless the arrays are exactly those of `layout`."""
        _check_kind(self.kind, layout)
        dtypes = {name: dtype for name, (dtype, _) in layout.columns.items()}
        _check_arrays(self.columns, dtypes, self.size)
        if self.staged:
            _check_arrays(self.staged, dict.fromkeys(layout.rows, "<f8"), self.size)


def parse_header(header: Any) -> dict[str, Any]:
    """Returns the fields of a `Snapshot` other than its arrays, or raises `ValueError`."""
    if not isinstance(header, Mapping) or header.get("format") != FORMAT:
        raise ValueError(
            f"it was not written by a dali_sampletrack table, but is {describe(header)}"
        )
    if header.get("version") != VERSION:
        raise ValueError(
            f"it has format version {header.get('version')!r}, and this release reads version "
            f"{VERSION}; upgrade dali-sampletrack"
        )
    for name, expected in _HEADER_TYPES.items():
        value = header.get(name)
        if not isinstance(value, expected) or (isinstance(value, int) and value < 0):
            raise ValueError(f"it is damaged: {name!r} is {value!r}")
    return {name: header[name] for name in _HEADER_TYPES}


def to_state(snapshot: Snapshot) -> dict[str, Any]:
    """Uses only the types that `torch.load(weights_only=True)` accepts."""
    return {
        **snapshot.header(),
        "columns": {name: bytearray(array.data) for name, array in snapshot.columns.items()},
        "staged": {name: bytearray(array.data) for name, array in snapshot.staged.items()},
    }


def from_state(state: Any, layout: Layout) -> Snapshot:
    """Returns views of the state's buffers, or raises `ValueError`."""
    fields = parse_header(state)
    _check_kind(fields["kind"], layout)
    dtypes = {name: dtype for name, (dtype, _) in layout.columns.items()}
    snapshot = Snapshot(
        **fields, columns=_view(state, "columns", dtypes), staged=_view(state, "staged", {})
    )
    snapshot.check(layout)
    return snapshot


def _view(state: Mapping[str, Any], part: str, dtypes: dict[str, str]) -> dict[str, NDArray[Any]]:
    try:
        return {
            name: np.frombuffer(data, dtypes.get(name, "<f8")) for name, data in state[part].items()
        }
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"it is damaged: {part!r} cannot be read ({error})") from None


def _check_kind(kind: str, layout: Layout) -> None:
    if kind != layout.kind:
        raise ValueError(f"it holds a {kind} table, not a {layout.kind} table")


def _check_arrays(arrays: dict[str, NDArray[Any]], dtypes: dict[str, str], size: int) -> None:
    if arrays.keys() != dtypes.keys():
        raise ValueError(f"it is damaged: it has the arrays {list(arrays)}, not {list(dtypes)}")
    for name, array in arrays.items():
        if array.shape != (size,) or array.dtype != dtypes[name]:
            raise ValueError(
                f"it is damaged: {name!r} is {array.dtype} of shape {array.shape}, "
                f"not {np.dtype(dtypes[name])} of shape {(size,)}"
            )
