"""Some of a dataset's indices, as runs, so that a split of a billion windows takes no memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.binding import native

Indices = NDArray[np.int64]


class Runs(NamedTuple):
    starts: Indices
    counts: Indices

    @classmethod
    def between(cls, start: int, stop: int) -> Runs:
        return cls(np.array([start], np.int64), np.array([stop - start], np.int64))

    @classmethod
    def of(cls, indices: Indices) -> Runs:
        firsts = np.flatnonzero(np.concatenate([[True], indices[1:] - indices[:-1] != 1]))
        return cls(indices[firsts], np.diff(firsts, append=len(indices)))

    def joined(self) -> Runs:
        """Those that adjoin become one."""
        is_first = np.ones(len(self.starts), bool)
        is_first[1:] = self.starts[1:] != self.starts[:-1] + self.counts[:-1]
        return Runs(self.starts[is_first], np.add.reduceat(self.counts, np.flatnonzero(is_first)))

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    def indices(self) -> Indices:
        shifts = self.starts - (np.cumsum(self.counts) - self.counts)
        indices: Indices = np.repeat(shifts, self.counts) + np.arange(self.size)
        return indices

    def split(self, edges: Indices) -> list[Runs]:
        """Those from each edge to the next, in their own order. The edges span them all."""
        firsts = np.searchsorted(edges, self.starts, "right") - 1
        spans = np.searchsorted(edges, self.starts + self.counts) - firsts
        run, part = np.repeat(np.arange(len(spans)), spans), Runs(firsts, spans).indices()
        starts = np.maximum(self.starts[run], edges[part])
        counts = np.minimum((self.starts + self.counts)[run], edges[part + 1]) - starts
        order, ends = np.argsort(part, kind="stable"), np.bincount(part, minlength=len(edges) - 1)
        return [Runs(starts[own], counts[own]) for own in np.split(order, np.cumsum(ends)[:-1])]

    def holds(self, indices: Indices) -> NDArray[np.bool_]:
        if self.size < 100 * len(indices):  # A table is then quicker than a search.
            return np.isin(indices, self.indices())
        order = np.argsort(self.starts)
        run = order[np.searchsorted(self.starts[order], indices, "right") - 1]
        offsets = indices - self.starts[run]
        return (offsets >= 0) & (offsets < self.counts[run])


def subset_arguments(subset: Any) -> dict[str, Any]:
    """The operator's form of `subset`. The reader checks it against the dataset."""
    if subset is None:
        return {}
    if isinstance(subset, range) and subset.step == 1 and subset:
        return {"_runs": native.subset_text(*Runs.between(subset.start, subset.stop))}
    values = _vector(
        np.arange(subset.start, subset.stop, subset.step) if isinstance(subset, range) else subset
    )
    if values.dtype != bool:
        return {"_runs": native.subset_text(np.ascontiguousarray(values, np.int64), None)}
    is_edge = np.diff(values, prepend=False, append=False)
    if 2 * np.count_nonzero(is_edge) > np.count_nonzero(values):  # Runs would take more memory.
        text = native.subset_text(np.flatnonzero(values), None)
    else:
        edges = np.flatnonzero(is_edge)
        text = native.subset_text(edges[::2].copy(), edges[1::2] - edges[::2])
    return {"_runs": text, "_mask_size": len(values)}


def _vector(subset: Any) -> NDArray[Any]:
    if isinstance(subset, (set, frozenset)):
        raise TypeError("subset is a set, whose order differs between processes; sort it")
    expected = "subset must be a list or an array of indices, or a boolean mask"
    if isinstance(subset, (str, bytes, Mapping, slice)):
        raise TypeError(f"{expected}, not a {type(subset).__name__}")
    try:
        values = np.asarray(list(subset) if isinstance(subset, Iterator) else subset)
    except ValueError:
        raise ValueError(f"{expected}; of a (train, test) pair, pass one") from None
    if values.ndim == 0:
        raise TypeError(f"{expected}, not {subset!r:.60}")
    if values.ndim != 1:
        raise ValueError(f"{expected}, with one axis; its shape is {values.shape}")
    if values.size == 0:
        raise ValueError("subset is empty")
    if values.dtype.kind not in "biu":
        hint = "; dataset.index_of(name) gives a name's index" * (values.dtype.kind in "SUO")
        raise TypeError(f"{expected}, but it holds {values.dtype}{hint}")
    if (largest := int(values.max())) >= 1 << 63:
        raise ValueError(f"subset has the index {largest}, which no dataset has")
    if values.dtype != bool and len(values) > 2 and (values.min(), largest) == (0, 1):
        raise ValueError("subset repeats the indices 0 and 1; for a mask, use .astype(bool)")
    if values.dtype == bool and _has_shuffled_index(subset):
        raise ValueError(
            "subset is a mask whose pandas index is out of order; use .sort_index() if that index "
            "is the samples', or .to_numpy() if the rows are in the dataset's order"
        )
    return values


def _has_shuffled_index(series: Any) -> bool:
    if not hasattr(series, "sort_index") or series.index.is_monotonic_increasing:
        return False
    return series.index.dtype.kind in "iu" and np.array_equal(
        np.sort(series.index), np.arange(len(series))
    )
