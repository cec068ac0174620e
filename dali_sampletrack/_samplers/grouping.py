"""Which of a reader's samples are in each group of a mixture."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.binding import native
from .._data.subset import Runs
from .contract import Context, Members, runs_of
from .portable import Indices

# Runs that are shorter on average take more memory to sort than their samples do.
_SHORTEST_RUNS = 8


class Grouping:
    """The groups' runs, end to end. With no `counts`, each is one sample."""

    def __init__(self, starts: Indices, counts: Indices | None, edges: Sequence[int]) -> None:
        self._starts, self._counts = starts, counts
        self._parts = [slice(*pair) for pair in itertools.pairwise(edges)]
        self.sizes = [
            part.stop - part.start if counts is None else int(counts[part].sum())
            for part in self._parts
        ]

    @classmethod
    def of_runs(cls, groups: list[Runs]) -> Grouping:
        starts, counts = map(np.concatenate, zip(*groups, strict=True))
        edges = itertools.accumulate((len(runs.starts) for runs in groups), initial=0)
        return cls(starts, counts, [*edges])

    @classmethod
    def of_labels(cls, numbers: NDArray[Any], count: int, ctx: Context, what: str) -> Grouping:
        """`numbers` has the group of each sample of the dataset."""
        members = Members(ctx)
        numbers = members.own(numbers, what)
        is_first = np.ones(len(numbers), bool)
        np.not_equal(numbers[1:], numbers[:-1], out=is_first[1:])
        if subset := runs_of(ctx):
            is_first[np.cumsum(subset.counts)[:-1]] = True
        if np.count_nonzero(is_first) * _SHORTEST_RUNS > len(numbers):
            order, edges = _sorted_by(numbers, count)
            return cls(members.at(order), None, edges)
        firsts = np.flatnonzero(is_first)
        order, edges = _sorted_by(numbers[firsts], count)
        starts, counts = members.at(firsts[order]), np.diff(firsts, append=len(numbers))[order]
        parts = (slice(*pair) for pair in itertools.pairwise(edges))
        return cls.of_runs([Runs(starts[part], counts[part]).joined() for part in parts])

    def runs(self, group: int) -> Runs:
        """States hold a hash of them."""
        part = self._parts[group]
        if self._counts is not None:
            return Runs(self._starts[part], self._counts[part])
        indices = self._starts[part]
        return Runs.of(indices) if len(indices) else Runs(indices, indices)

    def of(self, groups: list[int]) -> tuple[Indices, Indices | None]:
        """The starts and the counts of those, which are in order and have members."""
        if len(groups) == np.count_nonzero(self.sizes):
            return self._starts, self._counts

        def chosen(values: Indices) -> Indices:
            return np.concatenate([values[self._parts[group]] for group in groups])

        return chosen(self._starts), None if self._counts is None else chosen(self._counts)


def _sorted_by(numbers: NDArray[Any], count: int) -> tuple[Indices, list[int]]:
    """A stable argsort, and where each number starts in it."""
    order = np.empty(len(numbers), np.int64)
    narrow = np.ascontiguousarray(numbers, np.min_scalar_type(count - 1))
    return order, native.sort_by_counting(narrow, count, order)
