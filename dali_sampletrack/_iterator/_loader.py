"""The public iterator: the rules for epochs, tables and checkpoints."""

from __future__ import annotations

import copy
import sys
import warnings
from collections.abc import Generator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from .. import _job
from .._arguments import natural
from .._interrupts import as_one
from .._samplers import Sampler
from .._sources import SourceIndex
from .._table import Table, step_lock
from . import _frameworks, _state
from ._agreement import Agreement
from ._batches import BatchMaker
from ._course import Course, Place
from ._feed import Feed
from ._global_arrays import GlobalArrays
from ._native_course import NativeCourse
from ._stock_course import StockCourse


class Iterator:
    """Yields a dict for each step: the pipeline's outputs, "index" and "valid".

    One `for` loop is one epoch. A call that is interrupted, by Ctrl-C for example, can be made
    again, and a signal's handler may call `state_dict()` in the middle of one.

    Args:
        pipelines: A pipeline that has not been run, or a list of them, one for each shard that
            this process reads. A list gives a list of dicts.
        output_map: A name for each of the pipeline's outputs.
        framework: None for NumPy and CuPy arrays, "torch" or "jax".
        reader_name: The reader to follow, if the pipeline has several.
        sources: Takes the indices from `source_info`, which DALI's own readers need.
        pad: Outputs to pad with zeros to the batch's largest shape. Each adds "<name>_shape".
        track: A table, or a list of them, to commit at each epoch's end and keep in checkpoints.
        sampler: `sampler(ctx)` gives each epoch's order in place of the shuffle.
        sharding: A JAX `NamedSharding`. Each step is then one dict of global arrays.
    """

    def __init__(
        self,
        pipelines: Any,
        output_map: Sequence[str],
        *,
        framework: Literal["torch", "jax"] | None = None,
        reader_name: str | None = None,
        sources: SourceIndex | None = None,
        pad: Sequence[str] = (),
        track: Table | Sequence[Table] | None = None,
        sampler: Sampler | None = None,
        sharding: Any = None,
    ) -> None:
        self._several = isinstance(pipelines, (list, tuple))
        feeds = [Feed(one, reader_name) for one in (pipelines if self._several else [pipelines])]
        self._tables = _tables(track)
        self._meets = any(table._distributed for table in self._tables)
        self._course = _choose_course(feeds, sources, sampler, self._tables)
        self._sampled = sampler is not None
        self._identity = self._course.identity(feeds[0])
        arrays = _frameworks.choose(framework, sharding is not None)
        self._make_batch = BatchMaker(feeds, output_map, pad, sources, arrays)
        # Before any check that could fail on one rank alone and leave the others waiting.
        self._agreement = Agreement(self._course, self._sampled)

        size = len(sources) if sources else self._identity["size"]
        self._global = None
        if isinstance(arrays, _frameworks.Jax):
            arrays.require_fit("index", np.int64, 0, size - 1)
            if sharding is not None:
                if pad:
                    raise ValueError(
                        "pad= cannot be used with sharding=, since the shards would pad to "
                        "different shapes; use fn.pad with a fixed shape in the pipeline"
                    )
                self._global = GlobalArrays(arrays.jax, sharding, feeds)
        fingerprint = sources._fingerprint if sources else self._identity["fingerprint"]
        _adopt(self._tables, size, fingerprint)
        if self._meets:
            self._agreement.warn_if_unsharded()
        for feed in feeds:
            feed.take_over()

        # Whether next() was interrupted between ending an epoch and saying so.
        self._stop_due = False
        # The state that is being loaded.
        self._incoming: Mapping[str, Any] | None = None
        # Set by lightning.LoaderCheckpoint.
        self._has_callback = False

    @property
    def epoch(self) -> int:
        """The epoch being read, or the coming one once the last has ended."""
        return self._course.place.epoch

    def __len__(self) -> int:
        """The number of steps in the whole of `epoch`."""
        return len(self._course)

    def __iter__(self) -> Generator[Any, None, None]:
        return _Loop(self)

    def __next__(self) -> Any:
        """Returns the current epoch's next batch. If it has none, ends it and stops."""
        if self._stop_due or self._course.place.over:
            self._stop_due = True
            self.end_epoch()
            self._stop_due = False
            raise StopIteration
        batch, self._course.place = self._step()
        return batch

    def _step(self) -> tuple[Any, Place]:
        """The caller stores the place last of all, so that no interrupt can lose the batch."""
        self._agreement.check_start()
        batches, place = self._course.step(self._make_batch)
        if self._global:
            return self._global.join(batches), place
        return batches if self._several else batches[0], place

    def end_epoch(self) -> None:
        """Commits the tracked tables and moves to the next epoch, if this one has begun."""
        _job.undisturbed(self._end_epoch, self._meets)

    def _end_epoch(self) -> None:
        """Whoever finds this half done, after an interrupt or from a handler, finishes it."""
        course = self._course
        place = course.place
        if not place.started:
            return
        after = course.next_epoch(place)
        commits = place.commits or tuple(table._commits + 1 for table in self._tables)
        ending = place._replace(commits=commits)
        if course.place.moves != place.moves:
            return
        course.place = ending
        try:
            for table, number in zip(self._tables, commits, strict=True):
                table._commit_as(number)
        except BaseException:
            if course.place is ending and commits and self._tables[0]._commits < commits[0]:
                course.place = place
            raise
        if course.place is ending:
            course.place = after

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of `epoch`. Directly after a restore into it, keeps the position."""
        epoch = natural("epoch", epoch, 62)
        self._stop_due = False
        course = self._course
        if epoch == self.epoch and not _used(course.place):
            return
        if epoch != self.epoch or course.place.over:
            self.end_epoch()
        if epoch != self.epoch or course.place.started:
            start = course.epoch_start() if epoch == self.epoch else 0
            course.place = course.place_at(epoch, start, started=False)

    def state_dict(self) -> dict[str, Any]:
        """Returns the position after the batches consumed so far, and the tracked tables.

        Between epochs one rank can call it alone. In the middle of an epoch with staged updates,
        every rank must, and all get the same result.
        """
        if self._incoming is not None:  # A signal's handler asks in the middle of a restore.
            return copy.deepcopy(dict(self._incoming))
        place = self._course.place
        if (place.consumed or place.moves) and not self._has_callback:
            _warn_if_lightning(sys._getframe(1).f_globals.get("__name__", ""))
        order = self._course.order_digest() if place.started and not place.over else ""
        return _job.undisturbed(lambda: self._gather_state(order), self._meets)

    def _gather_state(self, order: str) -> dict[str, Any]:
        course = self._course
        if course.place.over:
            self.end_epoch()
        place = course.place
        tables = [table.state_dict() for table in self._tables]
        if any(table._saves_jointly for table in self._tables):
            self._agreement.warn_if_apart()
        return {
            "format": _state.FORMAT,
            "version": _state.VERSION,
            **self._identity,
            "epoch": place.epoch,
            "position": place.position,
            "started": int(place.started),
            "global_batch_size": course.global_batch_size,
            "sampler": int(self._sampled),
            "order": order if place.started else "",
            "tables": tables,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resumes from `state_dict()`, on any number of shards. A refusal changes nothing."""
        try:
            _state.check(state, self._identity, self._sampled, len(self._tables))
            saved = zip(self._tables, state["tables"], strict=True)
            snapshots = [table._check_state(one) for table, one in saved]
            self._incoming = state
            self._restore(state, snapshots)
        except ValueError as error:
            raise ValueError(f"cannot resume from this state: {error}") from None
        finally:
            self._incoming = None

    def _restore(self, state: Mapping[str, Any], snapshots: list[Any]) -> None:
        undo = as_one(table._keeping() for table in self._tables)
        try:
            # The tables come first, because a sampler may draw from them.
            for table, snapshot in zip(self._tables, snapshots, strict=True):
                table._restore(snapshot)
            place = self._course.place_at(
                state["epoch"], state["position"], bool(state["started"]), state["order"]
            )
        except BaseException:
            with step_lock:
                undo()
            raise
        self._course.place, self._stop_due = place, False


class _Loop(Generator[Any, None, None]):
    """One epoch's batches. Unlike a generator function's, it goes on after it has raised."""

    def __init__(self, loader: Iterator) -> None:
        self._loader = loader
        # The loader's count of moves when the first batch was asked for.
        self._moves: int | None = None
        self._epoch = 0

    def __next__(self) -> Any:
        loader = self._loader
        course = loader._course
        if self._moves is None:
            if _used(course.place):
                loader.end_epoch()
            self._moves, self._epoch = course.place.moves, course.place.epoch
            loader._stop_due = False
        place = course.place
        if place.moves == self._moves and not place.over:
            batch, course.place = loader._step()
            return batch
        if place.moves == self._moves:
            loader.end_epoch()
        elif place.epoch == self._epoch + 1 and not place.started:
            _warn_of_late_updates(loader._tables)
        raise StopIteration

    def send(self, value: None) -> Any:
        return next(self)

    def throw(self, *error: Any) -> Any:
        self._moves = -1
        return super().throw(*error)


def _warn_of_late_updates(tables: list[Table]) -> None:
    if any(table._staging.updated for table in tables):
        warnings.warn(
            "a tracked table was updated after its epoch had been ended inside the loop, so that "
            "batch counts towards the next epoch. After the last batch state_dict() ends the "
            "epoch: call it after update(), and let a signal's handler only set a flag.",
            RuntimeWarning,
            stacklevel=3,
        )


def _used(place: Place) -> bool:
    """Whether a new loop would be a new epoch."""
    return place.consumed or place.commits is not None


def _warn_if_lightning(caller: str) -> None:
    # Only a Trainer needs the callback: Fabric restores the iterator rightly.
    if caller.startswith(("lightning.pytorch.", "pytorch_lightning.")):
        warnings.warn(
            "Lightning is saving this iterator without LoaderCheckpoint, so a run resumed from "
            "the checkpoint may repeat samples and lose the tracked tables; pass "
            "callbacks=[dali_sampletrack.lightning.LoaderCheckpoint()] to a lightning.Trainer",
            RuntimeWarning,
            stacklevel=3,
        )


def _choose_course(
    feeds: list[Feed], sources: Any, sampler: Sampler | None, tables: list[Table]
) -> Course:
    if not feeds:
        raise ValueError("pipelines is empty")
    if sources is not None and not isinstance(sources, SourceIndex):
        raise TypeError(f"sources must be a SourceIndex, not a {type(sources).__name__}")
    if sampler is not None and not callable(sampler):
        raise TypeError(f"sampler must be callable as sampler(ctx), not a {type(sampler).__name__}")
    stock = [feed for feed in feeds if not feed.reader]
    if not stock:
        if sources is not None and sampler is not None:
            raise ValueError("a sampler gives the reader's own indices, so leave out sources=")
        return NativeCourse(feeds, sampler, tables)
    if sampler is not None:
        raise ValueError(
            f"a sampler needs a seek, which the reader {stock[0].name!r} cannot do; "
            "fn.sampletrack.numpy_reader can"
        )
    if len(stock) < len(feeds):
        raise ValueError("some pipelines use fn.sampletrack.numpy_reader and others do not")
    if sources is None:
        raise ValueError(
            f"the reader {stock[0].name!r} is not fn.sampletrack.numpy_reader, so its indices must "
            "come from source_info; pass sources=SourceIndex(names)"
        )
    return StockCourse(feeds, sources)


def _tables(track: Any) -> list[Table]:
    tables = list(track) if isinstance(track, (list, tuple)) else [] if track is None else [track]
    for table in tables:
        if not isinstance(table, Table):
            raise TypeError(f"track takes SampleWeights or Dynamics, not a {type(table).__name__}")
    if len(set(map(id, tables))) < len(tables):
        raise ValueError("track names one table twice")
    return tables


def _adopt(tables: list[Table], size: int, fingerprint: str) -> None:
    for table in tables:
        if len(table) != size:
            raise ValueError(f"a tracked table has {len(table)} samples, and the dataset {size}")
        if table._fingerprint not in (None, fingerprint):
            raise ValueError(
                f"a tracked table belongs to the dataset with fingerprint {table._fingerprint}, "
                f"and this one has {fingerprint}"
            )
    for table in tables:
        table._fingerprint = fingerprint
