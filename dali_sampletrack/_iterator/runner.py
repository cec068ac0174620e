"""Takes an iterator's steps and ends its epochs, each whole despite interrupts."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from .._distributed.current import undisturbed
from .._tables.reading import Reading, Tracker
from . import caller
from .agreement import Agreement
from .batches import BatchMaker
from .global_arrays import GlobalArrays
from .progress import Made, Place, Progress
from .tracking import TrackedTables

# A loop that is left after no more batches than this may have been a peek.
_LONGEST_GLANCE = 8
# A line that peeks more often than this at one batch is a program that trains on it.
_MOST_PEEKS = 16


class Asker(NamedTuple):
    """What asks for a step."""

    loop: weakref.ref[Any] | None = None
    is_epoch_loop: bool = False
    #: Whether it is a trainer's training loop, and whether that is only a trial run.
    is_trainer: bool = False
    is_trial: bool = False
    #: Whether it takes batches ahead of their updates, so that running out must not end the epoch.
    reads_ahead: bool = False
    #: Whether to cut the last batch, even if the reader says to keep it full.
    cuts: bool = False


class EpochRunner:
    def __init__(
        self,
        progress: Progress,
        tracked: TrackedTables,
        agreement: Agreement,
        make_batch: BatchMaker,
        global_arrays: GlobalArrays | None,
        several: bool,
    ) -> None:
        """With `several`, a step is a list, with a batch for each source."""
        self.progress, self.tracked, self.agreement = progress, tracked, agreement
        self.make_batch, self.global_arrays, self.several = make_batch, global_arrays, several
        self._cuts = not any(source.gave_padding for source in progress.sources)
        self._self: weakref.ref[Tracker] = weakref.ref(self)
        tracked.tracker = self._self
        #: Whether next() was interrupted between ending an epoch and saying so.
        self.stop_due = False
        #: From a trainer's callback: whether the last batch has yet to reach the model.
        self.is_mid_step: Callable[[], bool] = lambda: False
        #: The loop that began last.
        self.loop: Callable[[], Any] = lambda: None
        #: Where the last restore led, and for each table the last step that it held by then.
        self.restored: Place | None = None
        self.counted: list[int] = []
        # Whether going back there is safe, and the route of the one loop that has read since.
        self._may_rewind = False
        self._route: list[caller.Site] = []
        # The last peek's line and step, and how often that line has peeked there.
        self._peeked: tuple[caller.Site | None, int, int] = None, 0, 0
        #: The last step that next(loader) took, and the count of moves at which a loop ousted it.
        self.taken_by_next = self.next_ousted_at = -1

    def step(self, asker: Asker) -> tuple[Any, Place]:
        """The caller stores the place last of all, so that no interrupt can lose the batch."""
        self.agreement.check_start()
        made, place = self.progress.step(self.make_batch)
        is_last = place.following is not None
        if self.tracked.tables:
            reading = Reading(
                self._self,
                asker.loop,
                asker.is_epoch_loop,
                place.steps,
                (place.epoch, place.position),
                is_last,
                is_last and (asker.is_trainer or caller.is_in_for(sys._getframe(2))),  # noqa: SLF001
                self.agreement.shared,
                self.agreement.all_save,
                asker.is_trial,
            )
            self.tracked.note(reading, self.counted if self._is_in_restored_epoch() else ())
        return self._handed_over(made, is_last and (self._cuts or asker.cuts)), place

    def _handed_over(self, made: list[Made], cuts: bool) -> Any:
        if self.global_arrays:
            return self.global_arrays.join([one.batch for one in made])
        size, cut = self.progress.shard.batch_size, self.make_batch.without_padding
        batches = [cut(one) if cuts and one.dealt < size else one.batch for one in made]
        return batches if self.several else batches[0]

    def peek(self, site: caller.Site) -> Any:
        """Returns a copy of the coming batch, and stays where it is. It waits for no other rank."""
        progress = self.progress
        then, step, count = self._peeked
        is_again = (
            then and then[0] is site[0] and (then[1], step) == (site[1], progress.place.steps)
        )
        self._peeked = site, progress.place.steps, count + 1 if is_again else 1
        if is_again and count >= _MOST_PEEKS:
            raise RuntimeError(
                f"next(iter(loader)) is a peek, and this line has now had the same batch {count} "
                "times; to take the batches in turn, write `for batch in loader.steps(n)`"
            )
        self.agreement.check_reader()
        made = progress.preview(self.make_batch) if progress.place.over else None
        if made is None:
            if progress.place.over:
                self.end_epoch()
            made, _ = progress.step(self.make_batch)
        copies = [one._replace(batch=self.make_batch.copy_of(one.batch)) for one in made]
        return self._handed_over(copies, self._cuts)

    def running_loop(self) -> Any:
        loop = self.loop()
        return None if loop is None or loop.is_closed else loop

    def _is_in_restored_epoch(self) -> bool:
        return self.restored is not None and self.restored.moves == self.progress.place.moves

    def note_restore(self, place: Place, counted: list[int]) -> None:
        self.restored = place
        self._may_rewind = all(one.reader and not one.companions for one in self.progress.sources)
        self.counted = [place.steps + count for count in counted]

    def steps_counted(self) -> list[int]:
        """For each table, the coming batches whose updates it holds already."""
        steps = self.progress.place.steps
        own = self.counted if self._is_in_restored_epoch() else []
        return [max(last - steps, 0) for last in own] or [0] * len(self.tracked.tables)

    def glanced(self) -> int:
        """The batches that have been taken since a restore, if that may have been a peek."""
        if not (self._may_rewind and self.restored and self._is_in_restored_epoch()):
            return 0
        taken = self.progress.place.steps - self.restored.steps
        return taken if taken <= _LONGEST_GLANCE and not self.tracked.have_updates() else 0

    def note_save(self) -> None:
        """What is in a checkpoint was no peek."""
        if self.glanced():
            self._may_rewind = False

    def begin_reading(self, by: Literal["epoch", "steps", "next"]) -> None:
        """Undoes a peek that was written as a loop. An epoch's loop that comes again was none."""
        if not self._may_rewind:
            return
        taken, route, place = self.glanced(), caller.route(), self.progress.place
        was_next = self.taken_by_next == place.steps
        is_peek = by == "epoch" and not place.over if was_next else route != self._route
        if taken and is_peek:
            if taken > 1 or place.over or was_next:
                raise RuntimeError(
                    f"since the restore, {taken} batch(es) were taken and their epoch was left "
                    "open. If that was a peek, write next(iter(loader)), or call "
                    "loader.set_epoch(loader.epoch) after it; if not, call loader.end_epoch()"
                )
            self.rewind()
        assert self.restored is not None
        is_unread = self.restored.steps == self.progress.place.steps
        self._may_rewind = by != "steps" and (is_unread or (by == "next" and taken > 0))
        self._route = route

    def rewind(self) -> None:
        """Goes back to the restored place after a glance."""
        assert self.restored is not None
        place = self.progress.place
        back = self.restored._replace(pending=None, moves=place.moves + 1, steps=place.steps)
        self.counted = [last + place.steps - self.restored.steps for last in self.counted]
        self.agreement.excuse(back)
        if running := self.running_loop():
            running.is_displaced = True
        self.progress.place, self.restored = back, back

    def end_epoch(self) -> None:
        undisturbed(self._end_epoch, self.tracked.distributed)

    def end_finished_epoch(self) -> None:
        place = self.progress.place
        is_due = place.commits is not None or not (
            self.is_mid_step() or self.tracked.await_updates()
        )
        if place.over and is_due:
            self.end_epoch()

    def end_left_epoch(self, drawer: object) -> None:
        if drawer is not self.progress:
            self.end_epoch()

    def _end_epoch(self) -> None:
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
