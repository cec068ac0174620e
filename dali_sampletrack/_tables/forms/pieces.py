"""An array on its way between a table and a file, of which only a little is in memory at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

PIECE_BYTES = 1 << 20


class Pieces(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    #: Gives its bytes in order, as host arrays.
    each: Callable[[], Iterable[NDArray[Any]]]

    @classmethod
    def of(cls, array: Any, to_host: Callable[[Any], NDArray[Any]] = np.asarray) -> Pieces:
        flat, step = array.reshape(-1), PIECE_BYTES // array.itemsize
        starts = range(0, flat.size, step)
        return cls(array.shape, array.dtype, lambda: (to_host(flat[at:][:step]) for at in starts))

    def whole(self, out: NDArray[Any] | None = None) -> NDArray[Any]:
        out = np.empty(self.shape, self.dtype) if out is None else out
        rest = flat_bytes(out)
        for piece in map(flat_bytes, self.each()):
            rest[: len(piece)], rest = piece, rest[len(piece) :]
        return out


def flat_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)
