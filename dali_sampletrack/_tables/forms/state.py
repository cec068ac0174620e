"""A table's contents on the host, and their form in a checkpoint."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ..._base.mistakes import describe
from .buffers import bytes_of

FORMAT = "dali_sampletrack.table"
# Version 2 adds "contents". Its state always has the staged arrays, which may be empty.
VERSION = 2

_HEADER_TYPES = {
    "kind": str,
    "size": int,
    "commits": int,
    "fingerprint": str,
    "contents": str,
    "settings": Mapping,
    "non_finite": int,
}


#: The dtype of each array, and its shape for one entry.
Forms = dict[str, tuple[str, tuple[int, ...]]]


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
    #: Whether its arrays lie in `LargeBuffer`s, which its states share.
    is_large: ClassVar[bool] = False

    @property
    def rows(self) -> tuple[str, ...]:
        return self.sums + self.maxima

    def column_forms(self) -> Forms:
        return {name: (dtype, ()) for name, (dtype, _) in self.columns.items()}

    def staged_forms(self) -> Forms:
        return dict.fromkeys(self.rows, ("<f8", ()))

    def check_staged(self, staged: dict[str, NDArray[Any]], size: int) -> None:
        check_arrays(staged, self.staged_forms(), size)


@dataclass
class Snapshot:
    """Everything that a table holds, merged over the ranks. `staged` is empty between epochs."""

    kind: str
    size: int
    commits: int
    fingerprint: str
    #: The sketch of the dataset, or empty.
    contents: str
    settings: dict[str, Any]
    non_finite: int
    #: Arrays, which may be the table's own. To or from a file, they may be `Pieces`.
    columns: dict[str, Any]
    staged: dict[str, Any]

    def header(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in _HEADER_TYPES}
        return {"format": FORMAT, "version": VERSION, **fields}

    def check(self, layout: Layout) -> None:
        """Raises `ValueError` unless the arrays are exactly those of `layout`."""
        check_kind(self.kind, layout.kind)
        check_arrays(self.columns, layout.column_forms(), self.size)
        if self.staged:
            layout.check_staged(self.staged, self.size)


def parse_header(header: Any) -> dict[str, Any]:
    """Returns the fields of a `Snapshot` other than its arrays, or raises `ValueError`."""
    if not isinstance(header, Mapping) or header.get("format") != FORMAT:
        raise ValueError(
            f"it was not written by a dali_sampletrack table, but is {describe(header)}"
        )
    if header.get("version") not in (1, VERSION):
        raise ValueError(
            f"it has format version {header.get('version')!r}, and this release reads up to "
            f"version {VERSION}; upgrade dali-sampletrack"
        )
    if header["version"] == 1:
        header = {**header, "contents": ""}
    for name, expected in _HEADER_TYPES.items():
        value = header.get(name)
        if not isinstance(value, expected) or (isinstance(value, int) and value < 0):
            raise ValueError(f"it is damaged: {name!r} is {value!r}")
    return {name: header[name] for name in _HEADER_TYPES}


def to_state(snapshot: Snapshot, layout: Layout) -> dict[str, Any]:
    """Uses only the types that `torch.load(weights_only=True)` accepts.

    It always has the same keys, since `torch.distributed.checkpoint` loads only those that the
    state of a new table has.
    """
    staged = {name: _buffer_of(array) for name, array in snapshot.staged.items()}
    return {
        **snapshot.header(),
        "columns": {name: _buffer_of(array) for name, array in snapshot.columns.items()},
        "staged": staged or {name: bytearray() for name in layout.staged_forms()},
    }


def _buffer_of(array: NDArray[Any]) -> bytearray:
    """A snapshot's array may lie in one already."""
    return array.base if isinstance(array.base, bytearray) else bytearray(array.data)


def from_state(state: Any, layout: Layout) -> Snapshot:
    """Returns views of the state's buffers, or raises `ValueError`."""
    fields = parse_header(state)
    check_kind(fields["kind"], layout.kind)
    columns = _view(state, "columns", layout.column_forms())
    staged = _view(state, "staged", layout.staged_forms())
    snapshot = Snapshot(
        **fields, columns=columns, staged=staged if any(map(len, staged.values())) else {}
    )
    snapshot.check(layout)
    return snapshot


def _view(state: Mapping[str, Any], part: str, forms: Forms) -> dict[str, NDArray[Any]]:
    def view(name: str, data: Any) -> NDArray[Any]:
        dtype, shape = forms.get(name, ("<f8", ()))
        return np.frombuffer(bytes_of(data), dtype).reshape(-1, *shape)

    try:
        return {name: view(name, data) for name, data in state[part].items()}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"it is damaged: {part!r} cannot be read ({error})") from None


def check_kind(found: str, expected: str) -> None:
    if found != expected:
        raise ValueError(f"it holds a {found} table, not a {expected} table")


def check_arrays(arrays: dict[str, NDArray[Any]], forms: Forms, size: int) -> None:
    if arrays.keys() != forms.keys():
        raise ValueError(f"it is damaged: it has the arrays {list(arrays)}, not {list(forms)}")
    for name, array in arrays.items():
        dtype, shape = forms[name]
        if array.shape != (size, *shape) or array.dtype != dtype:
            raise ValueError(
                f"it is damaged: {name!r} is {array.dtype} of shape {array.shape}, "
                f"not {np.dtype(dtype)} of shape {(size, *shape)}"
            )
