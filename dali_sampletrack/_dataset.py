"""Random access to what the reader reads."""

from __future__ import annotations

import operator
import os
from typing import Any

from . import _arguments
from ._arguments import PathLike, Paths
from ._audit import current_audit
from ._binding import native


class Dataset:
    """The samples that `fn.sampletrack.numpy_reader` sees with the same data arguments.

    It needs neither DALI nor a GPU. `dataset[i]` is the sample that the reader gives index `i`.
    """

    _collects_problems = False

    def __init__(
        self,
        file_root: PathLike | None = None,
        *,
        files: Paths | None = None,
        file_list: PathLike | None = None,
        file_filter: str | None = None,
        fields: Paths | None = None,
        rows: bool = False,
    ) -> None:
        entries = _arguments.paths("fields", fields)
        self._fields = entries or []
        self._options = (
            _encode(_arguments.path("file_root", file_root)),
            _encode(_arguments.paths("files", files)),
            _encode(_arguments.path("file_list", file_list)),
            _encode(_arguments.path("file_filter", file_filter)),
            _encode(entries),
            bool(rows),
        )
        self._open()

    def _open(self) -> None:
        self._native = native().Dataset(self._native_options(), self._collects_problems)

    def _native_options(self) -> Any:
        return native().data_options(*self._options)

    def __len__(self) -> int:
        return int(self._native.size)

    def __getitem__(self, index: int) -> Any:
        """Returns the sample's array, or a tuple of arrays if there are several fields."""
        index = self._position(index)
        if audit := current_audit.get():
            for field in range(len(self._fields) or 1):
                audit.inspect(self._native, field, index)
        if len(self._fields) <= 1:
            return self._native.read(0, index)
        return tuple(self._native.read(field, index) for field in range(len(self._fields)))

    def source_info(self, index: int) -> str:
        """Returns the name that the reader gives the sample's first field."""
        return os.fsdecode(self._native.source_info(self._position(index)))

    def index_of(self, source_info: PathLike) -> int:
        """Returns the index of the sample that has this name in any field."""
        index: int | None = self._native.index_of(os.fsencode(source_info))
        if index is None:
            raise ValueError(
                f"no sample is called {os.fspath(source_info)!r}; names look like "
                f"{self.source_info(0)!r}"
            )
        return index

    @property
    def fingerprint(self) -> str:
        """A hash of the samples' names and order. Moving the dataset does not change it."""
        return str(self._native.fingerprint)

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} samples, fingerprint {self.fingerprint}>"

    def __getstate__(self) -> tuple[Any, ...]:
        return self._fields, self._options, self.fingerprint

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._fields, self._options, fingerprint = state
        self._open()
        if self.fingerprint != fingerprint:
            raise RuntimeError(
                f"the dataset has changed since it was pickled: its fingerprint was {fingerprint} "
                f"and is now {self.fingerprint}"
            )

    def _position(self, index: int) -> int:
        index = operator.index(index)
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} samples")
        return index % len(self)


def _encode(value: str | list[str] | None) -> bytes | list[bytes] | None:
    if isinstance(value, list):
        return [os.fsencode(item) for item in value]
    return None if value is None else os.fsencode(value)
