"""What HDF5 and Zarr both tell of an array, and the container that has it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..units import Codec, require_sane

_MOST_CHUNKS = 1 << 26


class Header(NamedTuple):
    #: None if it holds nothing.
    shape: tuple[int, ...] | None
    dtype: np.dtype[Any]


class Chunks(NamedTuple):
    """An array's chunks, in C order."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunk: tuple[int, ...]
    attributes: Mapping[str, Any]
    files: Sequence[str]
    #: A row for each: its `Kind`, and its file, offset and size there. A RAW one is in C order.
    places: NDArray[np.int64]
    #: From a chunk's number and what its kind is given to its values, of which a chunk at the
    #: array's end may have more or fewer. It takes a RAW one's bytes too.
    read: Callable[[int, Any], NDArray[Any]]
    #: All that `read` depends on.
    settings: str
    is_compressed: bool
    #: Of the CODED chunks, whose values must then be in C order.
    codec: Codec = Codec.OTHER
    #: About how many bytes an item takes, if it is an object.
    object_bytes: int = 64


class Container(ABC):
    """A file or a store. Its errors hold the cause alone."""

    @abstractmethod
    def headers(self) -> dict[str, Header]:
        """Of all its arrays, by their paths."""

    @abstractmethod
    def chunks(self, path: str) -> Chunks | None:
        """None if there is no such array."""

    def close(self) -> None:  # noqa: B027
        """Its chunks stay readable."""


def grid_of(shape: Sequence[int], chunk: Sequence[int], item_bytes: int) -> tuple[int, ...]:
    """The number of chunks along each axis."""
    if len(shape) != len(chunk) or min(chunk, default=1) < 1 or min(shape, default=0) < 0:
        raise ValueError(f"it has the shape {tuple(shape)} in chunks of {tuple(chunk)}")
    require_sane(math.prod(chunk) * item_bytes, f"a chunk of {tuple(chunk)}")
    grid = tuple(-(-extent // each) for extent, each in zip(shape, chunk, strict=True))
    if (count := math.prod(grid)) > _MOST_CHUNKS or len(shape) >= 32:
        raise ValueError(f"it has {count:,} chunks, and the limit is {_MOST_CHUNKS:,} on 31 axes")
    return grid


def region_of(number: int, shape: Sequence[int], chunk: Sequence[int]) -> tuple[slice, ...]:
    """A chunk's place in its array."""
    region = []
    for extent, each in zip(reversed(shape), reversed(chunk), strict=True):
        number, at = divmod(number, -(-extent // each))
        region.append(slice(at * each, min(extent, (at + 1) * each)))
    return tuple(reversed(region))


def part_of(values: NDArray[Any], region: Iterable[slice]) -> NDArray[Any]:
    """A view, even of an array with no axes."""
    index: Any = (*region, ...)
    return np.asarray(values[index])


def summary(headers: Mapping[str, Header]) -> str:
    shown = [f"{name!r} {header.shape or ()}" for name, header in list(headers.items())[:12]]
    return ", ".join(shown + ["..."] * (len(headers) > len(shown))) or "none"
