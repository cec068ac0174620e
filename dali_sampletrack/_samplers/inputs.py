"""Conversion and checks for what samplers take and return."""

import math
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._frameworks import on_host
from .._tables.kinds.values import SampleTable
from .._tables.kinds.weights import SampleWeights
from .._tables.table import Table, contents_of
from .portable import Floats


def vector(values: Any, what: str) -> NDArray[Any]:
    """A non-empty 1-D host array from a sequence, an iterator, or any framework's array."""
    kind = type(values).__name__
    if isinstance(values, range):
        values = np.arange(values.start, values.stop, values.step)
    elif isinstance(values, Iterator):
        values = list(values)
    values = on_host(values)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{what} must be one-dimensional, not a nested {kind}") from error
    if array.ndim == 0:
        raise TypeError(f"{what} must be a sequence or an array, not {kind}")
    if array.ndim != 1:
        raise ValueError(f"{what} must be one-dimensional, not of shape {array.shape}")
    if array.size == 0:
        raise ValueError(f"{what} must not be empty")
    return array


def _reals(values: Any, what: str) -> tuple[NDArray[Any], float, float]:
    """Finite values, in an array that may be the caller's, with the least and the greatest."""
    array = vector(values, what)
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise TypeError(f"{what} must be real numbers, not {array.dtype}")
    if array.dtype != np.float32:
        array = array.astype(np.float64, copy=False)
    least, greatest = float(array.min()), float(array.max())
    if not math.isfinite(least) or not math.isfinite(greatest):
        refuse(~np.isfinite(array), array, f"{what} must be finite")
    return array, least, greatest


def finite(values: Any, what: str) -> Floats:
    return _reals(values, what)[0].astype(np.float64)


def _non_negative(values: Any, what: str) -> tuple[NDArray[Any], float]:
    array, least, greatest = _reals(values, what)
    if least < 0:
        refuse(array < 0, array, f"{what} must not be negative")
    return array, greatest


def non_negative(values: Any, what: str) -> Floats:
    return _non_negative(values, what)[0].astype(np.float64)


def valid_weights(values: Any, what: str) -> tuple[NDArray[Any], float]:
    """As float32 or float64, in an array that may be the caller's, and the greatest."""
    array, greatest = _non_negative(values, what)
    if greatest == 0:
        raise ValueError(f"{what} are all zero; at least one must be positive")
    return array, greatest


def refuse(bad: NDArray[np.bool_], values: NDArray[Any], rule: str) -> None:
    if bad.any():
        first = int(bad.argmax())
        raise ValueError(
            f"{rule}, but entry {first} is {values[first].item()} "
            f"({np.count_nonzero(bad)} of {len(values)} entries are wrong)"
        )


def is_table(source: Any) -> bool:
    return isinstance(source, Table)


def current(source: Any, what: str) -> Any:
    """A table's committed values, or the array itself."""
    if isinstance(source, (Table, dict)) and not isinstance(source, (SampleWeights, SampleTable)):
        raise TypeError(
            f"{what} must be a SampleWeights, a SampleTable or an array, "
            f"not {type(source).__name__}"
        )
    if not is_table(source):
        return source
    contents = contents_of(source)
    if isinstance(source, SampleWeights):
        return contents.host_columns("weights")["weights"]
    values, known = contents.host_columns("values", "seen").values()
    if values.size != len(values):
        raise ValueError(f"{what} must be one number for each sample, and the table is {source}")
    values = values.reshape(-1)
    # As in SampleWeights, a sample that is yet to be seen has the weight 1, unless told otherwise.
    values[~known & ~(values >= 0)] = 1
    return values


def seen(source: Any, size: int) -> NDArray[np.bool_]:
    """Which samples have had a value committed. In an array all have."""
    if not is_table(source):
        return np.ones(size, bool)
    return contents_of(source).host_columns("seen")["seen"].astype(bool, copy=False)


def summary(source: Any) -> str:
    """For a sampler's repr."""
    if is_table(source):
        return repr(source)
    return f"{len(source):,} values" if hasattr(source, "__len__") else type(source).__name__


def check_size(count: int, size: int, what: str) -> None:
    if count != size:
        hint = "; under a subset too, give one for each of them" * (count < size)
        raise ValueError(f"{what} have {count} entries, but the dataset has {size} samples{hint}")


def real(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    return float(value)
