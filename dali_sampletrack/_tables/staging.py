"""A table's updates between two commits, and their merge over the ranks."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.interrupts import as_one, assigning
from .._distributed import current
from .._distributed.rendezvous import name_ranks
from .gpu import host_copy
from .state import Layout, Snapshot

# Entries that are left out are counted in these spare slots past the last sample, so that the host
# need not wait for the GPU to learn of them.
IGNORED, NON_FINITE, BAD_INDEX, BAD_LABEL = range(4)
SPARE_SLOTS = 4

_ADVICE = {
    "commit()": "Every rank must call it; create a table that only some ranks use with "
    "distributed=False. An iterator's state_dict() also commits if it follows the epoch's last "
    "batch, so to save on one rank alone, do it after the loop.",
    "state_dict()": "While updates are staged, state_dict() and save() merge them, so every rank "
    "must call update() and then make this call. To save on one rank alone, do it between epochs "
    "(after a break, call end_epoch() on every rank first), or create "
    "the table with distributed=False.",
}

#: The staged rows after the count, as flat float64 arrays, and which entries are finite.
Measures = tuple[list[NDArray[np.float64]], NDArray[np.bool_]]


class Staging:
    """One float64 row for each of the layout's sums and maxima. The first is the count."""

    def __init__(self, layout: Layout, size: int) -> None:
        self._layout = layout
        self._size = size
        self.rows: Any = np.zeros((len(layout.rows), size + SPARE_SLOTS))
        #: Whether update() was called, even with nothing valid: all ranks must agree on this.
        self.updated = False
        #: Restored rows. Every rank holds all of them, so they join after the merge.
        self.carried: NDArray[np.float64] | None = None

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

    def merge(
        self, xp: Any, table: str, distributed: bool, *, commit: bool
    ) -> tuple[Callable[[slice], Any], int]:
        """Meets the other ranks, or raises on every rank. What is staged stays as it is.

        Returns a function that gives all ranks' rows and the carried ones as one, for a run of
        samples, and the count of non-finite updates. Every rank must ask for the same runs.
        """
        spare = host_copy(self.rows[0, self._size :])
        report: dict[str, Any] = {
            "table": table + (" and restored updates" if self.carried is not None else ""),
            "updated": self.updated,
            "non_finite": int(spare[NON_FINITE]),
            "bad": [int(spare[BAD_INDEX]), int(spare[BAD_LABEL])],
        }
        group = current.process_group() if distributed else None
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
                self.rows[0, self._size + BAD_INDEX :].fill(0)
            raise

        carried = self.carried
        reduces = group and any(report["updated"] for report in reports)

        def merged(part: slice) -> Any:
            rows = self.rows[:, part]
            if reduces or carried is not None:
                rows = rows.copy()
            if group and reduces:
                sums = len(self._layout.sums)
                group.reduce(rows[:sums].reshape(-1), "sum")
                group.reduce(rows[sums:].reshape(-1), "max")
            if carried is not None:
                for row, values in enumerate(carried[:, part]):
                    self._combiner(xp, row)(rows[row], xp.asarray(values), out=rows[row])
            return rows

        non_finite = sum(report["non_finite"] for report in reports)
        if carried is not None:
            non_finite += int(carried[0, self._size + NON_FINITE])
        return merged, non_finite

    def rows_of(self, snapshot: Snapshot) -> NDArray[np.float64] | None:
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
        faults = {
            f"indices outside 0..{self._size - 1}": "Give it the size of the whole dataset, and "
            "leave out negative indices with valid=",
            "labels outside the logits' classes": "Pass valid=False for samples with no label",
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
