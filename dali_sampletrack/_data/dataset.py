"""Random access to what the reader reads."""

from __future__ import annotations

import bisect
import itertools
import operator
import os
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import PathLike, Paths
from .._base.audience import Sources
from .._base.binding import native
from .._base.mistakes import constructor, spell_checked
from . import pack_extras
from .array_types import RowShape
from .audit import current_audit
from .concatenation import common_classes, warn_of_other_numbering
from .kinds import files_spec, recordio_spec, webdataset_spec
from .labels import Columns, Labels
from .pack_names import StoredNames
from .spec import DatasetSpec


class Dataset:
    """Which samples exist, and where their bytes are. `fn.sampletrack.reader` reads one.

    It needs neither DALI nor a GPU. `dataset[i]` is the sample that the reader gives index `i`.
    The constructor takes NumPy data, with the arguments of `fn.sampletrack.numpy_reader`.
    """

    @spell_checked
    def __init__(
        self,
        file_root: PathLike | None = None,
        *,
        files: Paths | None = None,
        file_list: PathLike | None = None,
        file_filter: str | None = None,
        fields: Paths | None = None,
        rows: bool = False,
        window: int | None = None,
        stride: int | None = None,
        dtype: Any = None,
        row_shape: RowShape = (),
        labels: Labels | None = None,
        columns: Columns | None = None,
    ) -> None:
        self._open(
            DatasetSpec.of(
                file_root=file_root,
                files=files,
                file_list=file_list,
                file_filter=file_filter,
                fields=fields,
                rows=rows,
                window=window,
                stride=stride,
                dtype=dtype,
                row_shape=row_shape,
                labels=labels,
                columns=columns,
            )
        )

    @constructor
    def from_files(
        cls,
        file_root: PathLike | None = None,
        *,
        files: Paths | None = None,
        labels: Labels | None = None,
        file_list: PathLike | None = None,
        columns: Columns | None = None,
        file_filters: Paths | None = None,
        dir_filters: Paths | None = None,
        case_sensitive_filter: bool = False,
    ) -> Dataset:
        """Each file's bytes and an int32 label, in the order and numbering of `fn.readers.file`.

        Args:
            file_root: A folder with a folder for each class; or what the names given start from.
            files: The files, in index order.
            labels: One for each of `files`, or "folder". By default, each file's position.
            file_list: A list or a CSV file with a name and a label on each line.
            columns: The headings or positions of those two, where the list has others.
            file_filters: Patterns for each class's files; images and audio by default.
            dir_filters: Patterns for the folders that are classes; all by default.
            case_sensitive_filter: Whether case matters in the filters.
        """
        spec = files_spec(
            file_root=file_root,
            files=files,
            labels=labels,
            file_list=file_list,
            columns=columns,
            file_filters=file_filters,
            dir_filters=dir_filters,
            case_sensitive_filter=case_sensitive_filter,
        )
        return open_dataset(spec, cls)

    @constructor
    def from_webdataset(
        cls,
        paths: Paths,
        ext: Paths,
        *,
        index_paths: Paths | None = None,
        dtypes: Any = None,
        missing_component_behavior: Literal["empty", "skip", "error"] = "empty",
        case_sensitive_extensions: bool = True,
    ) -> Dataset:
        """The members of tar archives, read in place, as the outputs of `fn.readers.webdataset`.

        Args:
            paths: The archives. One may be a folder, a pattern, or "train-{000..127}.tar".
            ext: The extensions of each field, such as ["jpg;png", "cls"].
            index_paths: What `wds2idx` wrote. By default, those beside the archives are used.
            dtypes: A type of DALI's or NumPy's for each field; uint8 by default.
            missing_component_behavior: What becomes of a sample that lacks a field.
            case_sensitive_extensions: Whether case matters in `ext`.
        """
        spec = webdataset_spec(
            paths,
            ext,
            index_paths=index_paths,
            dtypes=dtypes,
            missing_component_behavior=missing_component_behavior,
            case_sensitive_extensions=case_sensitive_extensions,
        )
        return open_dataset(spec, cls)

    @constructor
    def from_recordio(cls, paths: Paths, *, index_paths: Paths | None = None) -> Dataset:
        """MXNet's records, read in place: bytes and float32 labels, as `fn.readers.mxnet` gives.

        Args:
            paths: The .rec files. One may be a folder, a pattern, or "train-{000..127}.rec".
            index_paths: One for each file, or one for all. By default, those beside the files.
        """
        return open_dataset(recordio_spec(paths, index_paths=index_paths), cls)

    @constructor
    def concat(cls, datasets: Iterable[Dataset]) -> Dataset:
        """One after the other, with indices running on. `MixtureSampler` takes them as its groups.

        Args:
            datasets: Their fields must agree in number, dtype and number of dimensions.
        """
        is_list = isinstance(datasets, Iterable) and not isinstance(
            datasets, (set, frozenset, Dataset)
        )
        parts = list(datasets) if is_list else []
        if not is_list or not all(isinstance(part, Dataset) for part in parts):
            raise TypeError(f"concat takes a list of datasets, not {datasets!r:.80}")
        if not parts:
            raise ValueError("concat needs at least one dataset")
        dataset = open_dataset(DatasetSpec(parts=[spec_of(part) for part in parts]), cls, parts)
        warn_of_other_numbering([part.classes for part in parts])
        return dataset

    def _open(self, spec: DatasetSpec, parts: list[Dataset] | None = None) -> None:
        self._spec = spec
        self._parts = parts or [open_dataset(part) for part in spec.parts or []]
        listed = " ".join(native_of(part).catalog for part in self._parts)
        self._native = spec.open(catalog=listed or None)
        then = [size for part in self._parts for size in native_of(part).part_sizes]
        if then and then != self._native.part_sizes:
            raise RuntimeError(
                f"the datasets have changed since they were opened: they had {then} samples and "
                f"now have {self._native.part_sizes}"
            )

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

    @cached_property
    def labels(self) -> NDArray[np.int64] | None:
        """Each sample's label, if it has one from a folder, a list or `labels=`. Read-only."""
        own = self._native
        labels = own.labels() if own.has_labels else pack_extras.labels(self._spec, own)
        each = [part.labels for part in self._parts if labels is None]
        if each and all(one is not None for one in each):
            labels = np.concatenate([one for one in each if one is not None])
        if labels is not None:
            labels.flags.writeable = False
        return labels

    @cached_property
    def classes(self) -> list[str] | None:
        """The name of each label number, if the labels were folders or text."""
        if self._parts:
            return common_classes([part.classes for part in self._parts])
        if (names := self._native.classes()) is not None:
            return [os.fsdecode(name) for name in names]
        return pack_extras.classes(self._spec, self._native)

    def shapes(self, field: int = 0) -> NDArray[np.int64]:
        """Returns a row with each sample's shape in that field. It may open every file."""
        count = self._native.field_count
        if not -count <= operator.index(field) < count:
            raise IndexError(f"field {field} is out of range for {count} field(s)")
        return self._native.shapes(field % count)

    @property
    def fingerprint(self) -> str:
        """A hash of the samples' names and order. Moving the dataset does not change it."""
        return self._native.fingerprint

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} samples, fingerprint {self.fingerprint}>"

    def __getstate__(self) -> tuple[Any, ...]:
        return self._spec.members(), self.fingerprint

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        *_, given, fingerprint = state
        if isinstance(given, tuple):  # An earlier release listed the arguments in this order.
            names = "file_root", "files", "file_list", "file_filter", "fields", "rows"
            self._open(DatasetSpec.of(**dict(zip(names, given, strict=True))))
        else:
            self._open(DatasetSpec.restored(given))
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


def open_dataset(
    spec: DatasetSpec, kind: type[Dataset] = Dataset, parts: list[Dataset] | None = None
) -> Dataset:
    """`parts` are a concatenation's, if they are open already."""
    dataset = kind.__new__(kind)
    dataset._open(spec, parts)  # noqa: SLF001
    return dataset


def spec_of(dataset: Dataset) -> DatasetSpec:
    return dataset._spec  # noqa: SLF001


def parts_of(dataset: Dataset) -> list[Dataset]:
    """Empty unless it is a concatenation."""
    return dataset._parts  # noqa: SLF001


def native_of(dataset: Dataset) -> native.Dataset:
    return dataset._native  # noqa: SLF001


def identity_of(dataset: Dataset) -> dict[str, Any]:
    """The operator's arguments by which it finds this very dataset, or checks one that it lists."""
    own = native_of(dataset)
    return {
        "_catalog": own.catalog,
        "_fingerprint": own.fingerprint,
        "_field_count": own.field_count,
    }


def namer_of(dataset: Dataset) -> Callable[[int], str]:
    """From an index to the name that a person knows: in a pack, the one that it came with."""
    if not (parts := parts_of(dataset)):
        kept = kept_names(dataset)
        return dataset.source_info if kept is None else kept.__getitem__
    starts = list(itertools.accumulate(map(len, parts), initial=0))
    namers = [namer_of(part) for part in parts]

    def name_of(index: int) -> str:
        part = bisect.bisect_right(starts, index) - 1
        is_kept = namers[part] != parts[part].source_info
        return namers[part](index - starts[part]) if is_kept else dataset.source_info(index)

    return name_of


def kept_names(dataset: Dataset) -> StoredNames | None:
    return pack_extras.sample_names(spec_of(dataset), native_of(dataset))


def files_of(dataset: Dataset) -> Sources:
    """For whatever is made from its samples or their names."""
    files = native_of(dataset).local_files()
    return [None] if files is None else files
