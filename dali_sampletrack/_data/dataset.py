"""Random access to what the reader reads."""

from __future__ import annotations

import operator
import os
from typing import Any

from .._base.arguments import PathLike, Paths
from .audit import current_audit
from .spec import DatasetSpec


class Dataset:
    """The samples that `fn.sampletrack.numpy_reader` sees with the same data arguments.

    It needs neither DALI nor a GPU. `dataset[i]` is the sample that the reader gives index `i`.
    """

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
        self._open(
            DatasetSpec.of(
                file_root=file_root,
                files=files,
                file_list=file_list,
                file_filter=file_filter,
                fields=fields,
                rows=rows,
            )
        )

    def _open(self, spec: DatasetSpec) -> None:
        self._spec = spec
        self._native = spec.open()

    def __len__(self) -> int:
        return self._native.size

    def __getitem__(self, index: int) -> Any:
        """Returns the sample's array, or a tuple of arrays if there are several fields."""
        index = self._position(index)
        fields = range(self._native.field_count)
        if audit := current_audit.get():
            for field in fields:
                audit.inspect(self._native, field, index)
        if len(fields) == 1:
            return self._native.read(0, index)
        return tuple(self._native.read(field, index) for field in fields)

    def source_info(self, index: int) -> str:
        """Returns the name that the reader gives the sample's first field."""
        return os.fsdecode(self._native.source_info(self._position(index)))

    def index_of(self, source_info: PathLike) -> int:
        """Returns the index of the sample that has this name in any field."""
        index = self._native.index_of(os.fsencode(source_info))
        if index is None:
            raise ValueError(
                f"no sample is called {os.fspath(source_info)!r}; names look like "
                f"{self.source_info(0)!r}"
            )
        return index

    @property
    def fingerprint(self) -> str:
        """A hash of the samples' names and order. Moving the dataset does not change it."""
        return self._native.fingerprint

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} samples, fingerprint {self.fingerprint}>"

    def __getstate__(self) -> tuple[Any, ...]:
        return vars(self._spec), self.fingerprint

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        *_, given, fingerprint = state
        if isinstance(given, tuple):  # An earlier release listed the arguments in this order.
            names = "file_root", "files", "file_list", "file_filter", "fields", "rows"
            self._open(DatasetSpec.of(**dict(zip(names, given, strict=True))))
        else:
            self._open(DatasetSpec(**given))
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


def open_dataset(spec: DatasetSpec) -> Dataset:
    dataset = Dataset.__new__(Dataset)
    dataset._open(spec)  # noqa: SLF001
    return dataset
