"""Keeps one DALI pipeline running ahead, and hands over each run's outputs once.

It calls DALI's backend itself. `Pipeline.schedule_run` and `share_outputs` count a run before they
act on it, so an interrupt between the two would leave their count wrong for good.
"""

from __future__ import annotations

import signal
from collections.abc import Callable
from functools import partial
from typing import Any

from .._base.binding import native
from .._base.interrupts import as_one, assigning, collecting


class Runs:
    """Every run is scheduled from here, so the number in flight never depends on timing.

    Runs are numbered from the last `drain`. After an exception, any method can be called again.
    """

    def __init__(self, pipeline: Any, readers: list[native.Reader]) -> None:
        from nvidia.dali import Pipeline, types

        self._pipeline = pipeline
        self._readers = readers
        self._api = types.PipelineAPIType.SCHEDULED
        queues = pipeline._cpu_queue_size, pipeline._gpu_queue_size
        self._depth: int = max(queues) if pipeline.exec_pipelined else 1
        own_setup = getattr(pipeline.iter_setup, "__func__", None) is not Pipeline.iter_setup
        self._has_inputs = bool(pipeline._input_callbacks) or own_setup
        self._feeding = False
        self._taken = 0
        # The last run that was taken, until it is released: its outputs, then each reader's step.
        self._held: list[Any] = []
        #: Whether the last run that was taken failed.
        self.lost = False
        # No run from this number on is scheduled until those before it are done. Then `_at_pause`
        # is given that number, and returns the next.
        self._pause: int | None = None
        self._at_pause: Callable[[int], int | None] = lambda number: None

    def top_up(self, end: int | None) -> None:
        """Schedules runs until the prefetch queue is full, or up to run number `end`."""
        pipeline = self._pipeline
        if self._pause == self._taken:
            self._pause = self._at_pause(self._taken)
        wanted = self._depth if end is None else min(self._depth, end - self._taken)
        if self._pause is not None:
            wanted = min(wanted, self._pause - self._taken)
        while (flying := pipeline._batches_to_consume) < wanted and not pipeline._last_iter:
            if self._has_inputs and not self._feed_inputs():
                return
            count = assigning(
                pipeline, _batches_to_consume=flying + 1, _first_iter=False, _api_type=self._api
            )
            as_one([pipeline._pipe.Run, count, assigning(self, _feeding=False)])()

    def _feed_inputs(self) -> bool:
        pipeline = self._pipeline
        if self._feeding:
            raise RuntimeError(
                "an earlier error or interrupt came while the pipeline's external sources were "
                "being fed, so they may be out of step with the reader; build a new pipeline and "
                "iterator"
            )
        self._feeding = True
        try:
            if pipeline._first_iter:
                pipeline._schedule_py_workers()
            pipeline._iter_setup()
        except StopIteration:
            pipeline._last_iter, self._feeding = True, False
        return self._feeding

    def take(self, number: int, end: int | None) -> tuple[Any, list[Any]]:
        """Waits for a run, dropping those before it. Returns its outputs and the readers' steps.

        They are the caller's until `release`.
        """
        while self._taken <= number:
            self.release()
            self.top_up(end)
            self._take_oldest()
        return self._held[0], self._held[1:]

    def _take_oldest(self) -> None:
        pipeline = self._pipeline
        if not pipeline._batches_to_consume:
            raise RuntimeError(
                "an external source in the pipeline ran out before the reader's epoch ended"
            )
        counts = {
            "_batches_to_consume": pipeline._batches_to_consume - 1,
            "_consumer_iter": pipeline._consumer_iter + 1,
        }
        share = partial(pipeline._pipe.ShareOutputs, None)
        take = as_one(
            [
                assigning(pipeline, **counts),
                assigning(self, _taken=self._taken + 1, lost=True),
                collecting(self._held, [share, *(reader.take_step for reader in self._readers)]),
                assigning(self, lost=False),
            ]
        )
        try:
            take()
        except RuntimeError:
            # Ctrl-C fails a batch that waits for a silent server, and is then the real cause.
            signal.pthread_sigmask(signal.SIG_BLOCK, [])  # This runs the handlers that are due.
            raise

    def release(self) -> None:
        if self._held and not self._pipeline.exec_dynamic:
            as_one([self._pipeline._pipe.ReleaseOutputs, self._held.clear])()
        self._held.clear()

    def drain(self) -> None:
        """Drops every run in flight, which leaves the readers idle."""
        self.release()
        while self._pipeline._batches_to_consume:
            self._take_oldest()
            self.release()
        self._taken, self.lost = 0, False

    def pause_first(self, at_pause: Callable[[int], int | None]) -> None:
        """After a `drain`. `at_pause(0)` is called before the first run, and says where else."""
        self._pause, self._at_pause = 0, at_pause
