"""From an array's chunks, as they are stored, to units of values that a tensor can hold."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..units import Codec, Decoded, Kind, Units, as_bytes
from .array import Chunks, grid_of, part_of, region_of
from .cf import CfDecoder, conventions_in, meaning_in
from .hdf5 import run_of_rows

_ITEM_SIZES = {"b": (1,), "f": (2, 4, 8), "c": (8, 16), **dict.fromkeys("iuMm", (1, 2, 4, 8))}


class Values(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    chunk: tuple[int, ...]
    units: Units
    is_compressed: bool
    #: If so, each item is a run of `dtype` with a length of its own, and the units are a table's.
    is_ragged: bool = False
    is_text: bool = False
    #: What its numbers mean, which they do not show.
    meaning: str = ""


def fault_of(dtype: np.dtype[Any], shape: tuple[int, ...] | None) -> str | None:
    """Why such an array, or column of one, cannot be a field."""
    if shape is None:
        return "it holds nothing"
    base = dtype.base
    if base.kind in "OSU" and not _is_letters(base, shape):
        is_flat = len(shape) + dtype.ndim <= 1 and not dtype.ndim
        return None if is_flat else "it is a table of texts or of arrays, which no tensor holds"
    is_bits = base.kind in "VS" and not base.names and base.itemsize in (1, 2)
    is_number = base.itemsize in _ITEM_SIZES.get(base.kind, ())
    return None if is_bits or is_number else f"its dtype is {base}, which no tensor has"


def _is_letters(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bool:
    """Those are read as their bytes."""
    return dtype == "S1" and len(shape) > 1


def values_of(array: Chunks, column: str | None, decode_cf: bool) -> Values:
    if array.dtype.names and column not in array.dtype.names:
        raise ValueError(
            f"it is compound, so add one of its columns, {array.dtype.names}, after a :"
        )
    stored = array.dtype[column] if column else array.dtype
    if cause := fault_of(stored, array.shape):
        raise ValueError(cause)
    if stored.kind in "OSU" and not _is_letters(stored, array.shape):
        return _ragged(_in_runs(array), column, stored)
    conventions = conventions_in(array.attributes, stored.base) if decode_cf and not column else {}
    apply = CfDecoder(conventions, stored.base) if conventions else None

    def plain(values: NDArray[Any]) -> NDArray[Any]:
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
        if values.dtype.kind in "VS":  # Such as bfloat16, which is read as its bits.
            return values.view(f"u{values.itemsize}")
        return apply(values) if apply else values

    dtype = apply.dtype if apply else plain(np.zeros(1, stored.base)).dtype
    is_as_stored = stored.base.isnative and not (column or conventions)
    array = array if is_as_stored else _in_runs(array)

    def decode(number: int, data: Any) -> Decoded:
        values = plain(_read(array, column, number, data))
        if values.dtype != dtype:
            raise ValueError(f"its values are {values.dtype}, and the array's others are {dtype}")
        return Decoded(as_bytes(values))

    inner = (*stored.shape, *[2] * (dtype.kind == "c"))
    size = math.prod(array.chunk) * math.prod(stored.shape) * dtype.itemsize
    units = _units(array, size, decode, f"{column} {sorted(conventions.items())}")
    if is_as_stored and array.codec:
        units = units._replace(codec=np.where(_are_whole(array), array.codec, Codec.OTHER))
    shape, chunk = (*array.shape, *inner), (*array.chunk, *inner)
    chunk, meaning = tuple(max(1, one) for one in chunk), meaning_in(array.attributes, conventions)
    return Values(dtype, shape, chunk, units, array.is_compressed, meaning=meaning)


def _read(array: Chunks, column: str | None, number: int, data: Any) -> NDArray[Any]:
    region = region_of(number, array.shape, array.chunk)
    values = part_of(array.read(number, data), (slice(one.stop - one.start) for one in region))
    return values[column] if column else values


def _are_whole(array: Chunks) -> NDArray[np.bool_]:
    """A chunk that reaches past the array's end has to be cut."""
    whole = np.zeros(grid_of(array.shape, array.chunk, array.dtype.itemsize), bool)
    inside = (slice(extent // each) for extent, each in zip(array.shape, array.chunk, strict=True))
    part_of(whole, inside)[...] = True
    return whole.reshape(-1)


def _units(array: Chunks, size: int, decode: Any, settings: str) -> Units:
    def title(number: int) -> str:
        region = region_of(number, array.shape, array.chunk)
        return f"its chunk [{', '.join(f'{one.start}:{one.stop}' for one in region)}]"

    table = np.column_stack([array.places, np.full(len(array.places), size)])
    return Units(array.files, table, decode, f"{array.settings} {settings}", title)


def _in_runs(array: Chunks) -> Chunks:
    """With no RAW chunk. One that is a whole array is cut up, since it may be of any size."""
    places, item = array.places.copy(), array.dtype.itemsize
    is_raw = places[:, 0] == Kind.RAW
    places[is_raw, 0] = Kind.CODED
    if is_raw.tolist() != [True] or array.chunk != array.shape or not array.shape:
        return array._replace(places=places)
    shape, dtype, chunk = array.shape, array.dtype, run_of_rows(array.shape, item)
    grid = grid_of(shape, chunk, item)
    starts = np.indices(grid).reshape(len(grid), -1).T * chunk
    places = np.repeat(places, len(starts), axis=0)
    places[:, 2] += np.ravel_multi_index(tuple(starts.T), shape) * item
    places[:, 3] = np.minimum(chunk, shape - starts).prod(axis=1) * item

    def read(number: int, data: Any) -> NDArray[Any]:
        extents = [one.stop - one.start for one in region_of(number, shape, chunk)]
        return np.asarray(data.view(dtype.base).reshape((*extents, *dtype.shape)))

    return array._replace(chunk=chunk, places=places, read=read)


def _ragged(array: Chunks, column: str | None, stored: np.dtype[Any]) -> Values:
    inner: Any = stored.metadata.get("vlen") if stored.metadata else None
    is_numbers = isinstance(inner, np.dtype)
    if is_numbers and (inner.kind not in "biuf" or fault_of(inner, ())):
        raise ValueError(f"its rows are lists of {inner}, which no tensor has")
    dtype = inner.newbyteorder("=") if is_numbers else np.dtype("u1")

    def run_of(item: Any) -> NDArray[np.uint8]:
        if is_numbers:
            return as_bytes(np.asarray(item, dtype))
        if not isinstance(item, (str, bytes)):
            raise ValueError(f"it holds a {type(item).__name__}, and only text is read")
        return as_bytes(item.encode() if isinstance(item, str) else item)

    def decode(number: int, data: Any) -> Decoded:
        runs = [*map(run_of, _read(array, column, number, data).reshape(-1).tolist())]
        sizes = np.array([*map(len, runs)], np.int64)
        places = np.column_stack([np.cumsum(sizes) - sizes, sizes // dtype.itemsize])
        return Decoded(np.concatenate(runs), places)

    item = array.object_bytes if stored.hasobject else stored.itemsize
    units = _units(array, math.prod(array.chunk) * item, decode, str(column))
    return Values(dtype, array.shape, array.chunk, units, array.is_compressed, True, not is_numbers)
