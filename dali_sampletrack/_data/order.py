"""The order of an epoch."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import natural
from .._base.binding import native
from .._base.mistakes import spell_checked


@spell_checked
def order(
    size: int, seed: int, epoch: int = 0, start: int = 0, stop: int | None = None
) -> NDArray[np.int64]:
    """Returns positions `start:stop` of the permutation in which the reader reads `size` samples.

    That is the global order, as int64. It depends on `size`, `seed` and `epoch` alone, and is the
    same in every release. `start` and `stop` work as in a slice, and only the positions asked for
    are computed.
    """
    size, seed, epoch = natural("size", size), natural("seed", seed), natural("epoch", epoch)
    positions = range(size)[start:stop]
    indices = np.empty(len(positions), np.int64)
    native.fill_order(size, seed, epoch, positions.start, indices)
    return indices
