"""Streams samples into one array file per field. docs/stored-formats.md describes the format."""

import os
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.arguments import PathLike
from .._base.mistakes import spell_checked
from .._base.notices import warn
from .._base.output import local_path, naming, new_folder, sync
from .._data.audit import Audit
from .._data.dataset import Dataset, parts_of
from .._formats import pack_names, packs
from .pack_files import NpyFile, PackFile
from .pack_source import Block, default_names, names_worth_keeping, samples_of

_MAX_RANK = 32
_ITEM_SIZES = {"b": (1,), "i": (1, 2, 4, 8), "u": (1, 2, 4, 8), "f": (2, 4, 8), "c": (8, 16)}

Sample = Mapping[str, ArrayLike | bytes]


@spell_checked
def pack(
    samples: Iterable[Sample] | Dataset,
    out_dir: str | os.PathLike[str],
    *,
    names: Iterable[PathLike] | None = None,
) -> None:
    """Streams samples into `out_dir/<field>.npy`, holding one at a time.

    A pack has no checksums, so any `Dataset` that `samples` reads on this thread is verified on the
    way. What `sampletrack check` calls a problem is a `RuntimeError` from `dataset[i]`, which
    `samples` may catch to skip that sample. An archive's member is read whole for this, once. Bytes
    that the pack will lack, such as those beyond a header's, are warned of.

    Args:
        samples: A `Dataset`, whose samples' and classes' names are kept; or dicts that all have the
            same fields. A field's name has 1 to 60 letters, digits, `_` or `-`, and does not start
            with `-`. A value is `bytes`, which become uint8, or anything that `np.asarray` takes. A
            field keeps one dtype, which is bool, an integer, a float or complex, and one rank of at
            most 32. Sizes may vary, and may be 0. An HDF5 or Zarr array that is one sample may take
            4 GiB.
        out_dir: A new or empty folder that is neither a mount point nor the working directory. It
            appears whole or not at all.
        names: A name for each sample, which `index_of` finds and reports show.
    """
    if isinstance(names, (str, bytes, os.PathLike, set, frozenset)):
        raise TypeError(f"names must have one name for each sample, in order, not {names!r:.60}")
    classes = None
    # A subclass may well give dicts of its own.
    if isinstance(samples, Dataset) and type(samples).__getitem__ is Dataset.__getitem__:
        dataset, classes = samples, samples.classes
        samples = samples_of(
            dataset, default_names(parts_of(dataset).parts[0].recipe.field_titles())
        )
        names = names_worth_keeping(dataset) if names is None else names
    write(samples, out_dir, lambda index: f"sample {index}", Audit(), names, classes)


def write(
    samples: Any,
    out_dir: str | os.PathLike[str],
    describe: Callable[[int], str],
    audit: Audit,
    names: Iterable[PathLike] | None = None,
    classes: Sequence[str] | None = None,
    progress: Callable[[int], object] = int,
) -> int:
    """Like `pack`, with `describe(index)` naming a sample in errors. Returns the sample count."""
    if isinstance(samples, Mapping | str | os.PathLike):
        raise TypeError(
            f"samples must be an iterable with one {{field: array}} dict per sample, "
            f"not a {type(samples).__name__}"
        )
    out = local_path(out_dir)
    with new_folder(out, audit.sources) as folder, ExitStack() as files, audit.active():
        fields: dict[str, _Field] = {}
        kept = None if names is None else _Names(folder / pack_names.SAMPLE_NAMES, names, files)
        count = 0
        for sample in samples:
            try:
                arrays = _arrays(sample)
                rows = len(next(iter(arrays.values()))) if isinstance(sample, Block) else 1
                whole = arrays
                if isinstance(sample, Block):
                    arrays = {name: array[0, ...] for name, array in whole.items()}
                if count == 0:
                    fields = {name: _Field(folder, name, a, files) for name, a in arrays.items()}
                if arrays.keys() != fields.keys():
                    raise ValueError(
                        f"it has the fields {list(arrays)}, but the first sample has {list(fields)}"
                    )
                for name, array in arrays.items():
                    fields[name].append(array, rows, whole[name])
                if kept:
                    kept.append_next(rows)
            except ValueError as error:
                raise ValueError(f"{describe(count)}: {error}") from error
            except TypeError as error:
                raise TypeError(f"{describe(count)}: {error}") from error
            count += rows
            progress(rows)
        if count == 0:
            cause = (
                f"; the first one refused was in {audit.first_fault}" if audit.first_fault else ""
            )
            raise ValueError(f"{out_dir}: there are no samples to pack{cause}")
        if warning := audit.warning():
            warn(warning)
        for field in fields.values():
            field.finish()
        if kept:
            kept.finish(count)
        if classes:
            named = _Names(folder / pack_names.CLASS_NAMES, classes, files)
            named.append_next(len(classes))
            named.finish(len(classes))
        manifest = folder / packs.MANIFEST
        with naming(manifest):
            manifest.write_text(packs.manifest_text(list(fields)), encoding="utf-8")
        sync(manifest)
    return count


def check_field_name(name: object) -> None:
    if not packs.is_field_name(name):
        raise ValueError(
            f"{name!r} can't be a field name; use 1 to 60 letters, digits, '_' and '-', "
            "and don't start with '-'"
        )


def _arrays(sample: Sample) -> dict[str, NDArray[Any]]:
    if not isinstance(sample, Mapping):
        raise TypeError(f"expected a {{field: array}} dict, not {type(sample).__name__}")
    if not sample:
        raise ValueError("it has no fields")
    return {name: _array(name, value) for name, value in sample.items()}


def _array(name: str, value: ArrayLike | bytes) -> NDArray[Any]:
    """The value as it is stored: little-endian and in C order."""
    if isinstance(value, bytes):
        return np.frombuffer(value, np.uint8)
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ValueError(f"field {name!r} is not an array: {error}") from error
    if array.itemsize not in _ITEM_SIZES.get(array.dtype.kind, ()):
        raise ValueError(
            f"field {name!r} has dtype {array.dtype}; only bytes, bool, integers, float16, "
            "float32, float64, complex64 and complex128 can be packed"
        )
    if array.ndim > _MAX_RANK:
        raise ValueError(f"field {name!r} has rank {array.ndim}, and the limit is {_MAX_RANK}")
    return np.asarray(array, dtype=array.dtype.newbyteorder("<"), order="C")


class _Field:
    """A stack and a variable-shape field hold the same bytes, so the choice waits for the end."""

    def __init__(self, folder: Path, name: str, first: NDArray[Any], files: ExitStack) -> None:
        check_field_name(name)
        self._name, self._dtype, self._first_shape = name, first.dtype, first.shape
        self._folder, self._files = folder, files
        self._values = NpyFile(folder / f"{name}.npy", files)
        self._shapes: NpyFile | None = None
        self._shape_row = struct.Struct(f"<{first.ndim}q")
        self._count = 0
        self._elements = 0

    def append(self, array: NDArray[Any], count: int, values: NDArray[Any]) -> None:
        """`values` are those of `count` samples that are like `array`."""
        if array.dtype != self._dtype:
            raise ValueError(
                f"field {self._name!r} is {array.dtype}, but {self._dtype} in the first sample; "
                "convert all samples to one dtype"
            )
        if array.ndim != len(self._first_shape):
            raise ValueError(
                f"field {self._name!r} has shape {array.shape}, but {self._first_shape} in the "
                "first sample; sizes may vary, but the rank may not"
            )
        # A stack adds an axis, which a sample at the rank limit has no room for.
        if self._shapes is None and (array.shape != self._first_shape or array.ndim == _MAX_RANK):
            self._shapes = NpyFile(self._folder / f"{self._name}.shapes.npy", self._files)
            row = self._shape_row.pack(*self._first_shape)
            for start in range(0, self._count, 4096):
                self._shapes.write(row * min(4096, self._count - start))
        if self._shapes is not None:
            self._shapes.write(self._shape_row.pack(*array.shape) * count)
        self._values.write(values.data)
        self._count += count
        self._elements += values.size

    def finish(self) -> None:
        if self._shapes is None:
            self._values.finish_as(self._dtype.str, (self._count, *self._first_shape))
        else:
            self._shapes.finish_as("<i8", (self._count, len(self._first_shape)))
            self._values.finish_as(self._dtype.str, (self._elements,))


class _Names:
    def __init__(self, path: Path, names: Iterable[PathLike], files: ExitStack) -> None:
        self._left = iter(names)
        self._file = PackFile(path, len(pack_names.HEADER), files)

    def append_next(self, count: int) -> None:
        encoded = [*map(pack_names.encoded, islice(self._left, count))]
        if len(encoded) < count:
            raise ValueError("names has run out; it takes one for each sample")
        self._file.write(b"".join(encoded))

    def finish(self, count: int) -> None:
        if next(self._left, None) is not None:
            raise ValueError(f"names has more entries than the {count} samples")
        self._file.finish(pack_names.HEADER)
