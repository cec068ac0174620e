"""From a source's items to fields of arrays."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

#: The keys and positions that lead to a value in an item.
Route = tuple[Any, ...]
_LOOSE = (int, float, bool, list, tuple)


class Unfit(Exception):
    """An item that is no sample of this dataset. Its text is the whole cause."""


class Misjudged(Exception):
    """An item that cannot be given though it is sound, and so must not be masked."""


class Kind(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    is_text: bool
    #: Whether Python's own numbers have given it that type, and so have not chosen it.
    is_loose: bool

    @property
    def is_empty(self) -> bool:
        return self.shape == (0,) or (self.is_loose and 0 in self.shape)


def name_of(route: Route) -> str:
    """A tuple's first two are the data and the label, unless their parts have names."""
    first, rest = route[0] if route else 0, list(route[1:])
    if isinstance(first, int) and not (rest and isinstance(rest[0], str)):
        rest.insert(0, ("data", "label", f"field_{first}")[min(first, 2)])
    return ".".join(map(str, rest if isinstance(first, int) else route))


def _leaves(item: Any, route: Route) -> Iterator[tuple[Route, Any]]:
    if isinstance(item, tuple):
        if route and all(isinstance(one, Number) for one in item):  # Such as a size.
            yield route, item
            return
        members: Any = zip(getattr(item, "_fields", range(len(item))), item, strict=True)
    elif isinstance(item, np.ndarray) or not isinstance(item, Mapping):
        yield route, item
        return
    else:
        members = ((str(key), value) for key, value in item.items())
    for key, value in members:
        yield from _leaves(value, (*route, key))


def _mixes_dtypes(value: Any) -> bool:
    if type(value) is not list or not value or not getattr(value[0], "ndim", 0):
        return False
    return len({str(getattr(one, "dtype", "")) for one in value}) > 1


def _array_of(route: Route, value: Any) -> NDArray[Any]:
    if isinstance(value, (str, bytes, bytearray, memoryview)):
        return np.frombuffer(value.encode() if isinstance(value, str) else value, np.uint8)
    if hasattr(value, "detach") and "bfloat16" in str(value.dtype):  # NumPy has none.
        value = value.float()
    try:
        array = np.asarray(value.detach().cpu().numpy() if hasattr(value, "detach") else value)
        cause = f"NumPy takes it for {array.dtype}"
        if _mixes_dtypes(value):
            cause = "its arrays differ in dtype"
        elif array.dtype.kind in "biuf" and array.dtype.itemsize <= 8:
            return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())
    except (ValueError, TypeError) as error:
        cause = str(error).partition(".")[0]
    raise Unfit(
        f"its {name_of(route)} is {value!r:.60}, and {cause}. An item is an array, a list of "
        "numbers, a number, text or bytes, or a tuple or a dict of those"
    )


def kinds_of(item: Any) -> dict[Route, Kind]:
    kinds = {}
    for route, value in _leaves(item, ()):
        array = _array_of(route, value)
        kinds[route] = Kind(
            array.dtype.name, array.shape, isinstance(value, str), type(value) in _LOOSE
        )
    return kinds


def widened(known: Kind, other: Kind) -> Kind:
    """An empty list tells nothing, and among Python's floats a 0 or a 1 is one too."""
    if known.is_empty:
        return other
    if not (known.is_loose and other.is_loose) or other.is_empty:
        return known
    is_wide = {known.dtype, other.dtype} == {"int64", "uint64"}
    return known._replace(
        dtype="uint64" if is_wide else np.result_type(known.dtype, other.dtype).name
    )


class Fields:
    """Takes items apart, and converts the values that cannot be copied as they are."""

    def __init__(self, kinds: dict[Route, Kind]) -> None:
        self._kinds, self._routes = kinds, [*kinds]
        self.forms = [(np.dtype(one.dtype), len(one.shape)) for one in kinds.values()]
        #: Of a value's place: its offset, and then its extents.
        self.width = 1 + max(axes for _, axes in self.forms)
        #: The length of a tuple that needs no taking apart.
        self.flat = len(kinds) if self._routes == [(at,) for at in range(len(kinds))] else -1

    def values_of(self, item: Any) -> tuple[Any, ...]:
        values = dict(_leaves(item, ()))
        if values.keys() != self._kinds.keys():
            own, usual = ([*map(name_of, one)] for one in (values, self._kinds))
            raise Unfit(f"it has the fields {own}, and the first item has {usual}")
        return tuple(map(values.__getitem__, self._routes))

    def fitted(self, field: int, value: Any) -> NDArray[Any]:
        route = self._routes[field]
        dtype, axes = self.forms[field]
        if type(value) is not np.ndarray or (value.dtype, value.ndim) != (dtype, axes):
            value = _fitted(value, route, dtype, self._kinds[route])
        return np.asarray(value, order="C")


def _fitted(value: Any, route: Route, dtype: Any, kind: Kind) -> Any:
    shape = kind.shape
    if kind.is_text and not isinstance(value, (str, bytes)):
        raise Unfit(f"its {name_of(route)} is {value!r:.60}, and in the first items it is text")
    array = _array_of(route, value)
    if array.dtype == dtype and array.ndim == len(shape):
        return array
    if shape and not array.size:
        return np.empty(array.shape if array.ndim == len(shape) else (0, *shape[1:]), dtype)
    if type(value) in _LOOSE and array.ndim == len(shape):
        with np.errstate(all="ignore"):
            cast = array.astype(dtype)
        fits = np.isinf(cast) == np.isinf(array) if dtype.kind == "f" else cast == array
        if fits.all():
            return cast
        if kind.is_loose:
            raise Misjudged(
                f"its {name_of(route)} is {value!r:.60}, and the first items made that field "
                f"{dtype}; give it one type in all of them, as in "
                f'np.asarray(value, "{array.dtype}")'
            )
    raise Unfit(
        f"its {name_of(route)} is {array.dtype} of shape {array.shape}, and in the first items "
        f"it is {dtype} of shape {shape}; give all of them one dtype and one number of axes"
    )
