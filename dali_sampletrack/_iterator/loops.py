"""What `for` runs over: an epoch, or some steps. Unlike generators, they go on after raising."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Generator, Iterator
from typing import Any

from .runner import EpochRunner
from .tracking import TrackedTables


class EpochLoop(Generator[Any, None, None]):
    def __init__(self, runner: EpochRunner, end_epoch: Callable[[], None]) -> None:
        self._runner = runner
        self._end_epoch = end_epoch
        # The loader's count of moves when the first batch was asked for.
        self._moves: int | None = None
        self._epoch = 0
        self._reads_ahead, runner.next_loop_reads_ahead = runner.next_loop_reads_ahead, False

    def __next__(self) -> Any:
        runner = self._runner
        progress = runner.progress
        if self._moves is None:
            if progress.place.used:
                self._end_epoch()
            self._moves, self._epoch = progress.place.moves, progress.place.epoch
            runner.stop_due = False
        place = progress.place
        if place.moves == self._moves and not place.over:
            batch, progress.place = runner.step()
            return batch
        if self._reads_ahead:
            raise StopIteration
        if place.moves == self._moves:
            self._end_epoch()
        elif place.epoch == self._epoch + 1 and not place.started:
            _warn_of_late_updates(runner.tracked)
        raise StopIteration

    def send(self, value: None) -> Any:
        return next(self)

    def throw(self, *error: Any) -> Any:
        self._moves = -1
        return super().throw(*error)


class StepsLoop(Iterator[Any]):
    def __init__(self, runner: EpochRunner, end_epoch: Callable[[], None], count: int) -> None:
        self._runner = runner
        self._end_epoch = end_epoch
        self._left = count
        # The place after the last batch, if that one was its epoch's last.
        self._at_end: Any = None

    def __len__(self) -> int:
        return self._left

    def __next__(self) -> Any:
        runner = self._runner
        progress = runner.progress
        place, last = progress.place, self._at_end
        if last and place.moves == last.moves + 1 and place.epoch == last.following[0]:
            _warn_of_late_updates(runner.tracked)
        self._at_end = None
        # The caller's loop has had the epoch's last batch by now, so its updates are committed.
        if place.over:
            self._end_epoch()
        runner.stop_due = False
        if not self._left:
            raise StopIteration
        batch, place = runner.step()
        at_end = place if place.following else None
        progress.place, self._left, self._at_end = place, self._left - 1, at_end
        return batch


def _warn_of_late_updates(tracked: TrackedTables) -> None:
    if tracked.have_updates():
        warnings.warn(
            "a tracked table was updated after its epoch had been ended inside the loop, so that "
            "batch counts towards the next epoch. After the last batch state_dict() ends the "
            "epoch: call it after update(), and let a signal's handler only set a flag.",
            RuntimeWarning,
            stacklevel=3,
        )
