"""A table's updates between two commits, and their merge over the ranks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.interrupts import as_one, assigning
from ..._distributed import current
from ..._distributed.process_group import ProcessGroup
from ..._distributed.rendezvous import name_ranks
from ..forms.state import Layout, Snapshot
from .gpu import host_copy, to_host

# Entries that are left out are counted in these spare slots past the last sample, so that the host
# need not wait for the GPU to learn of them.
IGNORED, NON_FINITE, BAD_INDEX, BAD_LABEL = range(4)
SPARE_SLOTS = 4

# Bounds the temporary arrays of a commit.
_PART_SAMPLES = 1 << 20

_ADVICE = {
    "commit()": "Every rank must call it; create a table that only some ranks use with "
    "distributed=False. Saving or reading a table, or its iterator, also commits once the epoch's "
    "last batch is done, so to do that on one rank alone, first call end_epoch() on every rank. "
    "So does a new loop after one that was left; to peek on one rank, write next(iter(loader)).",
    "state_dict()": "While updates are staged, state_dict() and save() merge them, so every rank "
    "must call update() and then make this call, and none at different steps. To save on one rank "
    "alone, do it between epochs (after a break, call end_epoch() on every rank first), or create "
    "the table with distributed=False.",
}

#: The staged rows after the count, as flat float64 arrays, and which entries are finite.
Measures = tuple[list[NDArray[np.float64]], NDArray[np.bool_]]


class Standing(NamedTuple):
    """What a rank tells the others of its table, besides what is staged."""

    table: str
    distributed: bool
    #: Its iterator's shards, if other ranks read them too, and that iterator's epoch and position.
    shared: tuple[int, ...] | None
    place: tuple[int, int] | None


class Meeting(NamedTuple):
    #: None unless some rank has updates.
    group: ProcessGroup | None
    non_finite: int
    #: For each rank, how many have staged the same samples of the same shard, and so count as one.
    replicas: list[int]


class Staging:
    """One float64 row for each of the layout's sums and maxima. The first is the count."""

    #: What BAD_LABEL counts, and what to do about it.
    value_fault = "labels outside the logits' classes", "Pass valid=False for samples with no label"

    def __init__(self, layout: Layout, size: int) -> None:
        self._layout = layout
        self._size = size
        self.rows: Any = np.zeros((len(layout.rows), size + SPARE_SLOTS))
        #: Whether update() was called, even with nothing valid: all ranks must agree on this.
        self.updated = False
        #: Restored rows. Every rank holds all of them, so they join after the merge.
        self.carried: NDArray[np.float64] | None = None

    def emptied(self) -> dict[str, Any]:
        """The attributes that it has with nothing staged, apart from rows of zeros."""
        return {"updated": False, "carried": None}

    def moved(self, cp: Any) -> dict[str, Any]:
        """The attributes that it has on CuPy's current GPU."""
        return {"rows": cp.asarray(self.rows) if self.updated else cp.zeros(self.rows.shape)}

    def parts(self) -> list[slice]:
        starts = range(0, self._size, _PART_SAMPLES)
        return [slice(start, min(start + _PART_SAMPLES, self._size)) for start in starts]

    def add(self, index: NDArray[np.int64], measures: Measures, valid: Any) -> None:
        """Stages a flat batch on the host. The caller has checked `index`."""
        rows, finite = measures
        slots = np.where(finite, index, self._size + NON_FINITE)
        if valid is not None:
            slots = np.where(valid, slots, self._size + IGNORED)
        actions = [assigning(self, updated=True)]
        actions.append(partial(np.add.at, self.rows[0], slots, 1.0))
        for row, values in enumerate(rows, 1):
            combine = self._combiner(np, row).at
            actions.append(partial(combine, self.rows[row], slots, np.where(finite, values, 0.0)))
        as_one(actions)()

    def samples_digest(self) -> list[float]:
        """It is equal on ranks that have staged the same samples, whatever their values."""
        total = moment = 0.0
        for part in self.parts():
            counts = to_host(self.rows[0, part])
            total += float(counts.sum())
            moment += float((counts * np.arange(part.start, part.stop)).sum())
        return [total, moment]

    def meet(self, standing: Standing, *, commit: bool) -> Meeting:
        """Meets the other ranks, or raises on every rank. What is staged stays as it is."""
        spare = host_copy(self.rows[0, -SPARE_SLOTS:])
        report: dict[str, Any] = {
            "table": standing.table + (" and restored updates" if self.carried is not None else ""),
            "updated": self.updated,
            "non_finite": int(spare[NON_FINITE]),
            "bad": [int(spare[BAD_INDEX]), int(spare[BAD_LABEL])],
            "place": None if commit else standing.place,
        }
        group = current.process_group() if standing.distributed else None
        report["replica"] = (
            group and standing.shared and repr((standing.shared, self.samples_digest()))
        )
        reports = [report]
        if group:
            call = "commit()" if commit else "state_dict()"
            reports = group.gather(
                report, f"a table's {call}", patient=commit, advice=_ADVICE[call]
            )
        try:
            self._check_reports(reports)
        except IndexError:
            if commit:
                # The entries were never staged, so a caller who carries on can commit the rest.
                self.rows[0, BAD_INDEX - SPARE_SLOTS :].fill(0)
            raise
        shares = any(report["updated"] for report in reports)
        alike = Counter(report["replica"] for report in reports)
        replicas = [alike[report["replica"]] if report["replica"] else 1 for report in reports]
        non_finite = sum(one["non_finite"] / n for one, n in zip(reports, replicas, strict=True))
        return Meeting(group if shares else None, round(non_finite), replicas)

    def merge(
        self, xp: Any, standing: Standing, *, commit: bool
    ) -> tuple[Callable[[slice], Any], int]:
        """As `meet`, with a function that gives all ranks' rows and the carried ones as one.

        It takes a run of samples, and every rank must ask for the same runs.
        """
        group, non_finite, replicas = self.meet(standing, commit=commit)
        carried = self.carried

        def merged(part: slice) -> Any:
            rows = self.rows[:, part]
            if group or carried is not None:
                rows = rows.copy()
            if group:
                sums = len(self._layout.sums)
                if replicas[group.rank] > 1:
                    rows[:sums] /= replicas[group.rank]
                group.reduce(rows[:sums].reshape(-1), "sum")
                if max(replicas) > 1:
                    rows[0] = xp.rint(rows[0])
                group.reduce(rows[sums:].reshape(-1), "max")
            if carried is not None:
                for row, values in enumerate(carried[:, part]):
                    self._combiner(xp, row)(rows[row], xp.asarray(values), out=rows[row])
            return rows

        if carried is not None:
            non_finite += int(carried[0, self._size + NON_FINITE])
        return merged, non_finite

    def copy_out(self, xp: Any, standing: Standing) -> tuple[dict[str, Any], int]:
        """Returns a snapshot's staged arrays, and its count of non-finite updates."""
        merged, non_finite = self.merge(xp, standing, commit=False)
        rows = np.empty((len(self._layout.rows), self._size))
        for part in self.parts():
            rows[:, part] = to_host(merged(part))
        return dict(zip(self._layout.rows, rows, strict=True)), non_finite

    def carried_from(self, snapshot: Snapshot) -> Any:
        """Returns what a table that is restored from `snapshot` carries."""
        if not snapshot.staged:
            return None
        carried = np.zeros(self.rows.shape)
        for row, name in enumerate(self._layout.rows):
            carried[row, : self._size] = snapshot.staged[name]
        carried[0, self._size + NON_FINITE] = snapshot.non_finite
        return carried

    def _combiner(self, xp: Any, row: int) -> Any:
        return xp.add if row < len(self._layout.sums) else xp.maximum

    def _check_reports(self, reports: list[Any]) -> None:
        tables = [report["table"] for report in reports]
        if others := [rank for rank, table in enumerate(tables) if table != tables[0]]:
            raise ValueError(
                f"the ranks hold different tables: rank 0 has {tables[0]}, but rank {others[0]} "
                f"has {tables[others[0]]}. Every rank must create the same tables, restore the "
                "same state, and commit them in the same order."
            )
        places = [tuple(report["place"]) for report in reports if report["place"]]
        if len(set(places)) > 1:
            raise ValueError(
                "the ranks are saving at different steps, from (epoch, position) "
                f"{min(places)} to {max(places)}, so a resumed run would repeat or miss samples. "
                "Let a signal's handler set a flag, reduce it over the ranks after each step, and "
                "save when it is set"
            )
        faults = {
            f"indices outside 0..{self._size - 1}": "Give it the size of the whole dataset, and "
            "leave out negative indices with valid=",
            self.value_fault[0]: self.value_fault[1],
        }
        for which, (fault, advice) in enumerate(faults.items()):
            counts = [report["bad"][which] for report in reports]
            if any(counts):
                ranks = [rank for rank, count in enumerate(counts) if count]
                where = f" on {name_ranks(ranks)}" if len(reports) > 1 else ""
                raise IndexError(
                    f"since its last commit, {self._layout.kind} was given {fault}{where} "
                    f"({sum(counts)} in all); those entries were left out. {advice}. commit() "
                    "raises this once, and a second call commits the other entries"
                )
