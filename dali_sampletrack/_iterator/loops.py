"""What `for` runs over: an epoch, or some steps. Unlike generators, they go on after raising."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Generator, Iterator
from typing import Any

from .runner import Asker, EpochRunner

OUSTED = (
    "another loop over this iterator began inside this one and left its epoch, so this loop cannot "
    "go on. To peek at a batch, write next(iter(loader)) as one expression; for anything more, use "
    "a second iterator"
)


class _Loop:
    #: Whether it will give no more batches.
    is_closed = False
    #: Whether another loop has moved the iterator since this one began.
    is_displaced = False

    def _require_own_place(self) -> None:
        if self.is_displaced:
            raise RuntimeError(OUSTED)


class EpochLoop(_Loop, Generator[Any, None, None]):
    def __init__(self, runner: EpochRunner, ask: Callable[[], Asker] = Asker) -> None:
        """`ask` is called when the first batch is asked for, and says by what."""
        self._runner, self._ask, self._asker = runner, ask, Asker()
        # The loader's count of moves when the first batch was asked for.
        self._moves: int | None = None

    def begin(self) -> None:
        """Goes to the epoch that it will read."""
        runner = self._runner
        self._asker = self._ask()._replace(loop=weakref.ref(self), is_epoch_loop=True)
        runner.begin_reading("epoch")
        place, running = runner.progress.place, runner.running_loop()
        if place.used:
            runner.end_epoch()
        if running not in (None, self):
            running.is_displaced = True
        if place.used and not place.over and runner.taken_by_next == place.steps:
            runner.next_ousted_at = runner.progress.place.moves
        runner.loop, runner.stop_due = weakref.ref(self), False
        self._moves = runner.progress.place.moves

    def __next__(self) -> Any:
        runner = self._runner
        progress = runner.progress
        if self._moves is None:
            self.begin()
        place = progress.place
        if place.moves == self._moves and not place.over:
            batch, progress.place = runner.step(self._asker)
            return batch
        self._require_own_place()
        if not self._asker.reads_ahead:
            if place.moves == self._moves:
                runner.end_epoch()
            self.is_closed = True
        raise StopIteration

    def send(self, value: None) -> Any:
        return next(self)

    def throw(self, *error: Any) -> Any:
        self._moves, self.is_closed, self.is_displaced = -1, True, False
        return super().throw(*error)


class StepsLoop(_Loop, Iterator[Any]):
    def __init__(self, runner: EpochRunner, count: int) -> None:
        self._runner = runner
        self._asker = Asker(weakref.ref(self))
        self._left = count
        self._has_begun = False

    def __len__(self) -> int:
        return self._left

    def __next__(self) -> Any:
        runner = self._runner
        progress = runner.progress
        if self._left:
            self._require_own_place()
            if not self._has_begun:
                self._begin()
        # The caller's loop has had the epoch's last batch by now, so its updates are committed.
        if progress.place.over:
            runner.end_epoch()
        runner.stop_due = False
        if not self._left:
            self.is_closed = True
            raise StopIteration
        batch, place = runner.step(self._asker)
        progress.place, self._left = place, self._left - 1
        return batch

    def _begin(self) -> None:
        runner = self._runner
        runner.begin_reading("steps")
        if not (running := runner.running_loop()) or running.is_displaced:
            runner.loop = weakref.ref(self)
        self._has_begun = True
