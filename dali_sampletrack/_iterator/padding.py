"""Samples of different shapes as one array, with zeros after each one's end on every axis."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.binding import native
from .._frameworks import cupy

_THREADS = 256


class HostPadder:
    """For one output, whose memory it recycles."""

    def __init__(self) -> None:
        self._native = native.Padder()

    def __call__(self, pieces: list[Any], shapes: NDArray[np.int64]) -> NDArray[Any]:
        arrays = [np.ascontiguousarray(piece) for piece in pieces]
        return self._native.pad(arrays, shapes).view(arrays[0].dtype)


def pad_on_gpu(pieces: list[Any], shapes: NDArray[np.int64]) -> Any:
    """Returns a CuPy array, after one launch on CuPy's current device and stream."""
    cp = cupy()
    arrays = [cp.ascontiguousarray(cp.from_dlpack(piece)) for piece in pieces]
    (count, rank), size = shapes.shape, arrays[0].itemsize
    largest = shapes.max(axis=0)
    padded = cp.empty((count, *largest.tolist()), arrays[0].dtype)
    if not padded.size:
        return padded
    # A row for the padded shape, and then one for each sample: its address and its extents.
    table = np.zeros((count + 1, rank + 1), np.int64)
    table[0, 1:], table[1:, 1:] = largest, shapes
    table[1:, 0] = [array.data.ptr for array in arrays]
    if len(arrays) == 1:
        table[2:, 0] += np.cumsum(shapes[:-1].prod(axis=1)) * size
    arguments = (padded, cp.asarray(table), padded.size, padded.size // count, rank, size)
    _kernel()((-(-padded.size // _THREADS),), (_THREADS,), arguments)
    return padded


@cache
def _kernel() -> Any:
    return cupy().RawKernel(Path(__file__).with_suffix(".cu").read_text(), "pad")
