"""Staging for values of any shape: a list of what was given, as long as there were updates.

Sums for every sample would take twice a float16 table's memory, and all be sent in a commit.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.interrupts import Action, as_one, assigning, hold
from ..._distributed.process_group import ProcessGroup
from ..forms import buffers
from ..forms.entries import Entries, ValuesLayout
from ..forms.pieces import Pieces, flat_bytes
from ..forms.state import Snapshot
from .gpu import to_host
from .page import UNUSED, Page
from .staging import SPARE_SLOTS, Meeting, Staging, Standing

_FEWEST_SLOTS = 4096
# Bounds the temporary arrays of a commit.
_PART_BYTES = 16 << 20


class Parts(NamedTuple):
    #: For each run of samples, its entries' slots, by index.
    slots: list[NDArray[np.int64]]
    #: It keeps the page, whose entries therefore stay where they are.
    entries_at: Callable[[NDArray[np.int64], bool], Entries]


class Log(Staging):
    """Its one row only counts the entries that were left out."""

    carried: Any
    value_fault = "values outside its dtype's range", "Create it with a wider dtype"

    def __init__(self, layout: ValuesLayout, size: int) -> None:
        super().__init__(layout, 0)
        self._form, self._size = layout, size
        self._part = max(1, _PART_BYTES // layout.entry_bytes)
        self.rows = np.zeros((1, SPARE_SLOTS))
        self.page: Page | None = None

    def emptied(self) -> dict[str, Any]:
        """On a GPU it keeps the page's memory, since making room waits for the device."""
        page = self.page
        if page is None or isinstance(page.index, np.ndarray):
            return {**super().emptied(), "page": None}
        absorbed = np.zeros(len(page.index), np.int64)
        return {**super().emptied(), "page": Page(page.index, page.values, absorbed)}

    def moved(self, cp: Any) -> dict[str, Any]:
        page = self.page and self._copied(cp, len(self.page.index))
        return {**super().moved(cp), "page": page}

    def append(self, index: Any, values: Any, exclusively: Callable[..., None]) -> None:
        """Takes contiguous arrays of the page's types, and adds all or none of their entries."""
        count = len(index)
        # A signal's handler may commit or update at any point, and then this starts again.
        while count:
            if not self._has_room(count):
                hold(partial(exclusively, partial(self._make_room, count=count)))
            if (page := self.page) is None or (start := page.used) + count > len(page.values):
                continue
            slots = slice(start, start + count)
            copies = _copying(page.index[slots], index), _copying(page.values[slots], values)
            write = as_one(
                [*copies, assigning(page, used=slots.stop), assigning(self, updated=True)]
            )
            if self.page is page and page.used == start:
                write()
                return

    def _has_room(self, count: int) -> bool:
        return self.page is not None and self.page.used + count <= len(self.page.values)

    def _has_page_alone(self) -> bool:
        """Whether neither a state nor an interrupted reader would see its entries move."""
        if not buffers.is_only_in(vars(self), "page") or (page := self.page) is None:
            return False
        return not buffers.is_in_one(page.values) or (
            buffers.is_only_in(vars(page), "values") and not buffers.is_shared(page.values)
        )

    def _reclaim(self, xp: Any, slots: int) -> None:
        """Leaves a page that is its own, with values for all its slots."""
        is_alone = self._has_page_alone()
        assert self.page is not None
        if is_alone and buffers.is_in_one(self.page.values):
            buffers.resizing(vars(self.page), "values", slots)()
        elif not is_alone or len(self.page.values) < slots:
            self.page = self._copied(xp, slots)

    def _make_room(self, xp: Any, count: int) -> None:
        """Call it with no step in flight, and with signals held back."""
        # One of many ranks never needs more than the smaller size.
        fewest = min(_FEWEST_SLOTS, self._part)
        sizes = [max(fewest, self._size * eighths // 8) for eighths in (1, 10)]
        if self.page:
            self._reclaim(xp, len(self.page.index))
        if self.page and not self._has_room(count) and len(self.page.index) >= sizes[-1]:
            self._compact(xp, self.page)
        if not self._has_room(count):
            needed = count + (self.page.used if self.page else 0)
            spare = min(8 * count, self._part)
            slots = next((size for size in sizes if size >= needed), needed + spare)
            self.page = self._copied(xp, slots)

    def _copied(self, xp: Any, slots: int) -> Page:
        values = (buffers if xp is np else xp).empty((slots, *self._form.shape), self._form.dtype)
        page = Page(xp.zeros(slots, np.int64), values, np.zeros(slots, np.int64))
        if old := self.page:
            page.used = used = old.used
            page.index[:used] = xp.asarray(old.index[:used])
            page.values[: min(used, len(old.values))] = xp.asarray(old.values[:used])
            page.absorbed[:used] = old.absorbed[:used]
        return page

    def _compact(self, xp: Any, page: Page) -> None:
        """Leaves one entry for each sample, in place."""
        kept = np.zeros(page.used, bool)
        parts, entries_at = self._by_part()
        for slots in parts:
            entries = (own := entries_at(slots, True)).folded()
            first = slots[np.searchsorted(own.samples, entries.samples)]
            page.values[xp.asarray(first)] = xp.asarray(entries.values)
            page.absorbed[first], kept[first] = entries.counts - 1, True
        slots = np.flatnonzero(kept)
        for start in range(0, len(slots), self._part):
            some = slots[start : start + self._part]
            to = slice(start, start + len(some))
            for array in (page.index, page.values):
                array[to] = array[xp.asarray(some)]
            page.absorbed[to] = page.absorbed[some]
        page.absorbed[len(slots) : page.used] = 0
        page.used = len(slots)

    def _edges(self) -> NDArray[np.int64]:
        return np.arange(0, self._size + self._part, self._part)

    def _by_part(self) -> Parts:
        page = self.page
        index = to_host(page.index[: page.used]) if page else np.zeros(0, np.int64)
        order = np.argsort(index, kind="stable")
        cuts = itertools.pairwise(np.searchsorted(index, self._edges(), sorter=order))

        def entries_at(slots: NDArray[np.int64], with_values: bool) -> Entries:
            if page is None or not len(slots):
                return self._form.no_entries()
            values = to_host(page.values[slots]) if with_values else np.zeros(0)
            return Entries(index[slots], page.absorbed[slots] + 1, values)

        return Parts([order[start:end] for start, end in cuts], entries_at)

    def samples_digest(self) -> list[float]:
        if self.page is None:
            return [0.0, 0.0]
        index = to_host(self.page.index[: self.page.used])
        counts = (self.page.absorbed[: self.page.used] + 1.0) * (index != UNUSED)
        return [float(counts.sum()), float((counts * index).sum())]

    def merged(self, standing: Standing, *, commit: bool) -> Iterator[Entries]:
        """All ranks' entries and the carried ones, one for each sample, a run at a time."""
        return self._merged(self.meet(standing, commit=commit), self._by_part(), self.carried)

    def _merged(
        self, meeting: Meeting, parts: Parts, carried: Entries | None, with_values: bool = True
    ) -> Iterator[Entries]:
        group, _, replicas = meeting
        lengths = _lengths_on_all_ranks([len(slots) for slots in parts.slots], group)
        edges = itertools.pairwise(self._edges())
        for own, counts, (start, end) in zip(parts.slots, lengths.T, edges, strict=True):
            pieces = [parts.entries_at(own, with_values)]
            if group and counts.any():
                shared = group.share(pieces[0].to_bytes(), counts * self._form.entry_bytes)
                pieces = [self._form.entries_in(data) for data in shared]
                if max(replicas) > 1:
                    pieces = [Entries.counted_once(pieces, replicas)]
            if carried is not None:
                pieces.insert(0, carried.between(start, end))
            if any(len(piece.samples) for piece in pieces):
                pieces = pieces if with_values else [piece.without_values() for piece in pieces]
                yield Entries.joined(pieces).folded()

    def copy_out(self, xp: Any, standing: Standing) -> tuple[dict[str, Any], int]:
        """The arrays lie in buffers that a state can take over."""
        meeting = self.meet(standing, commit=False)
        if not meeting.group and self.carried is None and (own := self._lent()):
            return own._asdict(), 0
        forms = self._form.staged_forms()
        gathered, count = {name: buffers.LargeBuffer() for name in forms}, 0
        for entries in self._merged(meeting, self._by_part(), self.carried):
            count += len(entries.samples)
            for name, array in entries._asdict().items():
                bytearray.extend(gathered[name], flat_bytes(array).data)
        arrays: dict[str, Any] = {
            name: np.ndarray((count, *shape), dtype, gathered[name])
            for name, (dtype, shape) in forms.items()
        }
        return arrays, 0

    def _lent(self) -> Entries | None:
        """With the page's own values, sorted. Folding them would round what a commit gives."""
        if not self._has_page_alone() or not (page := self.page):
            return None
        used, step = page.used, max(1, self._part // 16)
        if not buffers.is_in_one(page.values) or buffers.is_shared(page.values):
            return None
        if (slots := page.slots_by_sample(self._size, step)) is None:
            return None
        count = 0
        for swap, count in page.sorting(slots, step):  # noqa: B007
            if self.page is not page or page.used != used:  # A signal's handler has been here.
                return None
            swap()
        del slots, swap
        shorten = buffers.resizing(vars(page), "values", count)
        if self.page is not page or page.used != used:
            return None
        shorten()
        samples, counts = (
            buffers.full((count,), one[:count], np.int64) for one in (page.index, page.absorbed)
        )
        counts += 1
        return Entries(samples, counts, buffers.share(page.values))

    def in_pieces(self, xp: Any, standing: Standing) -> tuple[dict[str, Any], int]:
        """As `copy_out` where there is no other rank, but as `Pieces`."""
        meeting = self.meet(standing, commit=False)
        merged = partial(self._merged, meeting, self._by_part(), self.carried)
        count = sum(len(entries.samples) for entries in merged(False))

        def each(name: str) -> Iterator[NDArray[Any]]:
            return (getattr(entries, name) for entries in merged(name == "values"))

        arrays = {
            name: Pieces((count, *shape), np.dtype(dtype), partial(each, name))
            for name, (dtype, shape) in self._form.staged_forms().items()
        }
        return arrays, 0

    def carried_from(self, snapshot: Snapshot) -> Any:
        """They are only ever read, so they are not copied."""
        return Entries(**snapshot.staged) if snapshot.staged else None


def _copying(target: Any, source: Any) -> Action:
    if isinstance(target, np.ndarray):
        return partial(target.__setitem__, ..., source)
    return partial(target.data.copy_from_device_async, source.data, source.nbytes)


def _lengths_on_all_ranks(own: list[int], group: ProcessGroup | None) -> NDArray[np.int64]:
    lengths = np.zeros((group.size if group else 1, len(own)))
    lengths[group.rank if group else 0] = own
    if group:
        group.reduce(lengths.reshape(-1), "sum")
    return lengths.astype(np.int64)
