"""From a label for each sample to class numbers, as `np.unique` gives them, with no long sort."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.binding import native
from . import blocks, inputs

#: Some labels, among which there may be repeats, and each sample's place in them.
Coded = tuple[NDArray[Any], NDArray[Any]]

_SAMPLED = 1 << 15
_SLOT_BITS = 20
_COUNTED_AT_ONCE = 1 << 20
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class Classes(NamedTuple):
    #: The labels, sorted.
    names: NDArray[Any]
    #: Each sample's place among them, in the narrowest type that fits.
    numbers: NDArray[Any]
    sizes: NDArray[np.int64]


def classes(labels: Any, what: str) -> Classes:
    found, codes = _coded(labels, what)
    if found.dtype.kind == "f" and not np.isfinite(found.astype(np.float64)).all():
        inputs.finite(found[codes], what)
    try:
        names, places = np.unique(found, return_inverse=True)
    except TypeError as error:
        raise TypeError(f"{what} must be all numbers or all strings: {error}") from error
    places = places.astype(_type_for(len(names)))
    numbers = blocks.computed(len(codes), places.dtype, lambda part: places.take(codes[part]))
    sizes = np.zeros(len(names), np.int64)
    for start in range(0, len(numbers), _COUNTED_AT_ONCE):
        sizes += np.bincount(numbers[start : start + _COUNTED_AT_ONCE], minlength=len(names))
    return Classes(names, numbers, sizes)


def _coded(labels: Any, what: str) -> Coded:
    labels = list(labels) if isinstance(labels, Iterator) else labels
    if isinstance(labels, (list, tuple)) and labels and (coded := _of_texts(labels)):
        return coded[0].astype(str), coded[1]
    # An array of a pandas column's text would have an object for each sample.
    if hasattr(labels, "factorize") and labels.dtype.kind in "OU":
        with suppress(TypeError):  # Lists can be sorted, but not hashed.
            codes, found = labels.factorize()
            if len(codes) and codes.min() >= 0:
                return inputs.vector(found, what), codes
    array = inputs.vector(labels, what)
    if array.dtype.kind not in "biufSU":
        if coded := _of_texts(array):
            return coded
        _require_none_missing(array, what)
        return array, np.arange(len(array))
    if array.dtype.kind in "SU" and isinstance(labels, (list, tuple)):
        _require_none_missing(labels, what)
    return _of_bytes(array)


def _require_none_missing(labels: Any, what: str) -> None:
    """Among texts, NumPy would make a class called "nan" of them."""
    for at, one in enumerate(labels):
        if one is None or (isinstance(one, (float, np.floating)) and np.isnan(one)):
            raise TypeError(
                f"{what} must be all numbers or all strings, but entry {at} is {one}; give that "
                "sample a label"
            )


def _of_texts(labels: Any) -> Coded | None:
    """None unless all are strings."""
    found = native.number_texts(labels, codes := np.empty(len(labels), np.uint32))
    return (np.array(found, object), codes) if found else None


def _of_bytes(array: NDArray[Any]) -> Coded:
    """A hash table has the labels of a few samples. Only those that it lacks are sorted."""
    spread = np.arange(min(len(array), _SAMPLED), dtype=np.uint64) * _GOLDEN_RATIO
    common = np.unique(array[spread % np.uint64(len(array))])
    known = _words(common)
    factors = np.cumprod(np.full(known.shape[1], _GOLDEN_RATIO))
    factors = factors.astype(np.promote_types(known.dtype, np.uint32))
    table = np.zeros(1 << _SLOT_BITS, np.uint16)

    def slots(words: NDArray[Any]) -> Any:
        return np.einsum("ij,j->i", words, factors) >> 8 * factors.itemsize - _SLOT_BITS

    table[slots(known)] = np.arange(len(common))
    missed = [np.zeros(0, np.intp)]

    def look_up(part: slice) -> Any:
        words = _words(array[part])
        codes = table.take(slots(words).astype(np.intp))
        if (differ := known.take(codes, axis=0) != words).any():
            missed.append(part.start + np.flatnonzero(differ.any(axis=1)))
        return codes

    codes = blocks.computed(len(array), table.dtype, look_up)
    rare, places = np.unique(array[where := np.concatenate(missed)], return_inverse=True)
    codes = codes.astype(
        np.promote_types(table.dtype, _type_for(len(common) + len(rare))), copy=False
    )
    codes[where] = len(common) + places
    return np.concatenate([common, rare]), codes


def _words(array: NDArray[Any]) -> NDArray[Any]:
    """A row of integers for each entry's bytes."""
    width = min(array.itemsize & -array.itemsize, 8)
    return np.ascontiguousarray(array).view(f"u{width}").reshape(len(array), -1)


def _type_for(count: int) -> np.dtype[Any]:
    return np.min_scalar_type(count - 1)
