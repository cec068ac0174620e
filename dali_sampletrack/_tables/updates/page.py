"""The memory of a log's entries, and how a state comes to share it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.interrupts import Action, as_one

#: In place of an index, for an entry that was left out.
UNUSED = -1


@dataclass
class Page:
    """A slot for each entry. The first `used` are taken."""

    index: Any
    #: It may lack the slots after the last entry that is not `UNUSED`.
    values: Any
    #: On the host: how many more updates each has absorbed.
    absorbed: NDArray[np.int64]
    used: int = 0

    def __getstate__(self) -> dict[str, Any]:
        """The other slots hold whatever was in that memory."""
        return {**vars(self), "values": self.values[: self.used]}

    def slots_by_sample(self, size: int, step: int) -> NDArray[Any] | None:
        """-1 for a sample with no entry. There is no answer if any has several."""
        index = self.index[: self.used]
        # The last is for `UNUSED`.
        slots = np.full(size + 1, -1, np.min_scalar_type(-1 - len(index)))
        for start in range(0, len(index), step):
            some = index[start : start + step]
            slots[some] = np.arange(start, start + len(some))
        has_repeats = np.count_nonzero(slots[:-1] >= 0) < np.count_nonzero(index != UNUSED)
        return None if has_repeats else slots

    def sorting(self, slots: NDArray[Any], step: int) -> Iterator[tuple[Action, int]]:
        """Swaps that put the entries in order, each with how many then are. All leave it whole."""
        arrays = [self.index, self.values] + [self.absorbed] * bool(self.absorbed.any())
        start = 0
        for sample in range(0, len(slots) - 1, step):
            wanted = slots[:-1][sample : sample + step]
            wanted = wanted[wanted >= 0].astype(np.intp)
            here = np.arange(start, end := start + len(wanted))
            is_in_the_way = np.ones(len(here), bool)
            is_in_the_way[wanted[wanted < end] - start] = False
            displaced, vacated = here[is_in_the_way], wanted[wanted >= end]
            slots[self.index[displaced]] = vacated
            to, sources = np.concatenate([here, vacated]), np.concatenate([wanted, displaced])
            yield as_one(partial(one.__setitem__, to, one[sources]) for one in arrays), end
            start = end
