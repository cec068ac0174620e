"""Takes an iterator's steps, ends its epochs and restores it, each whole despite interrupts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._tables.contents import step_lock
from .._tables.state import Snapshot
from .agreement import Agreement
from .batches import BatchMaker
from .global_arrays import GlobalArrays
from .progress import Place, Progress
from .tracking import TrackedTables


@dataclass
class EpochRunner:
    progress: Progress
    tracked: TrackedTables
    agreement: Agreement
    make_batch: BatchMaker
    global_arrays: GlobalArrays | None
    #: Whether a step is a list, with a batch for each source.
    several: bool
    #: Whether next() was interrupted between ending an epoch and saying so.
    stop_due: bool = False
    #: Set by lightning.LoaderCheckpoint.
    has_callback: bool = False
    #: Whether the coming `for` loop reads ahead of its updates, so that it must not end the epoch.
    next_loop_reads_ahead: bool = False

    def step(self) -> tuple[Any, Place]:
        """The caller stores the place last of all, so that no interrupt can lose the batch."""
        self.agreement.check_start()
        batches, place = self.progress.step(self.make_batch)
        if self.global_arrays:
            return self.global_arrays.join(batches), place
        return batches if self.several else batches[0], place

    def end_epoch(self) -> None:
        """Whoever finds this half done, after an interrupt or from a handler, finishes it."""
        progress = self.progress
        place = progress.place
        if not place.started:
            return
        after = progress.next_epoch(place)
        commits = place.commits or self.tracked.next_commits()
        ending = place._replace(commits=commits)
        if progress.place.moves != place.moves:
            return
        progress.place = ending
        try:
            self.tracked.commit_as(commits)
        except BaseException:
            if self.tracked.have_yet_to_begin(commits) and progress.place is ending:
                progress.place = place
            raise
        if progress.place is ending:
            progress.place = after

    def restore(self, state: Mapping[str, Any], tables: list[Snapshot]) -> None:
        undo = self.tracked.keeping()
        try:
            # The tables come first, because a sampler may draw from them.
            self.tracked.restore(tables)
            place = self.progress.place_at(
                state["epoch"], state["position"], bool(state["started"]), state["order"]
            )
        except BaseException:
            with step_lock:
                undo()
            raise
        self.progress.place, self.stop_due = place, False
