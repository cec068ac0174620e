"""Staged values of any shape on the host, and how those of one sample become one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .pieces import flat_bytes
from .state import Forms, Layout, check_arrays


class Entries(NamedTuple):
    samples: NDArray[np.int64]
    #: How many updates each stands for.
    counts: NDArray[np.int64]
    values: NDArray[Any]

    @staticmethod
    def joined(pieces: Sequence[Entries]) -> Entries:
        return (
            pieces[0]
            if len(pieces) == 1
            else Entries(*map(np.concatenate, zip(*pieces, strict=True)))
        )

    @staticmethod
    def counted_once(pieces: Sequence[Entries], replicas: Sequence[int]) -> Entries:
        """Folds the ranks' entries, where `replicas` of them stand for the same updates."""
        both = zip(pieces, replicas, strict=True)
        shares: list[Any] = [(one.samples, one.counts / n, one.values) for one, n in both]
        folded = Entries.joined([Entries(*share) for share in shares]).folded()
        return folded._replace(counts=np.rint(folded.counts).astype(np.int64))

    def between(self, start: int, end: int) -> Entries:
        """They must be in order."""
        part = slice(*np.searchsorted(self.samples, [start, end]))
        return Entries(*(array[part] for array in self))

    def without_values(self) -> Entries:
        return self._replace(values=np.zeros((len(self.samples), 0), bool))

    def to_bytes(self) -> NDArray[np.uint8]:
        return np.concatenate([flat_bytes(array) for array in self])

    def folded(self) -> Entries:
        """One for each sample, in order: the mean of its floats, or the highest of its integers."""
        order = np.argsort(self.samples, kind="stable")
        samples = self.samples[order]
        starts = np.flatnonzero(np.diff(samples, prepend=-1))
        sizes = np.diff(starts, append=len(samples))
        counts, values = self.counts[order[starts]], self.values[order[starts]]
        if (several := sizes > 1).any():
            members = order[np.repeat(several, sizes)]
            firsts = np.cumsum(sizes[several]) - sizes[several]
            counts[several] = np.add.reduceat(self.counts[members], firsts)
            if values.dtype.kind == "f":
                shares = self.counts[members] / np.repeat(counts[several], sizes[several])
                with np.errstate(invalid="ignore"):
                    values[several] = np.add.reduceat((self.values[members].T * shares).T, firsts)
            else:
                values[several] = np.maximum.reduceat(self.values[members], firsts)
        return Entries(samples[starts], counts, values)


@dataclass(frozen=True)
class ValuesLayout(Layout):
    #: Of one sample's value.
    shape: tuple[int, ...] = ()
    is_large = True

    @property
    def dtype(self) -> str:
        return self.columns["values"][0]

    @property
    def entry_bytes(self) -> int:
        return 16 + math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def column_forms(self) -> Forms:
        return {**super().column_forms(), "values": (self.dtype, self.shape)}

    def staged_forms(self) -> Forms:
        return {"samples": ("<i8", ()), "counts": ("<i8", ()), "values": (self.dtype, self.shape)}

    def check_staged(self, staged: dict[str, NDArray[Any]], size: int) -> None:
        check_arrays(staged, self.staged_forms(), np.size(staged.get("samples", ())))
        samples = staged["samples"]
        is_outside = samples.min(initial=0) < 0 or samples.max(initial=0) >= size
        if is_outside or (samples[1:] <= samples[:-1]).any() or staged["counts"].min(initial=1) < 1:
            raise ValueError("it is damaged: its staged entries are not distinct samples in order")

    def no_entries(self) -> Entries:
        return self.entries_in(np.zeros(0, np.uint8))

    def entries_in(self, data: NDArray[np.uint8]) -> Entries:
        count = len(data) // self.entry_bytes
        samples, counts, values = np.split(data, [8 * count, 16 * count])
        shaped = values.view(self.dtype).reshape(count, *self.shape)
        return Entries(samples.view(np.int64), counts.view(np.int64), shaped)
