"""The public iterator: the rules for epochs, tables and checkpoints."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Literal

import numpy as np

from .._arguments import natural
from .._samplers import Sampler
from .._sources import SourceIndex
from .._table import Table
from . import _frameworks, _state
from ._agreement import Agreement
from ._batches import BatchMaker
from ._course import Course
from ._feed import Feed
from ._global_arrays import GlobalArrays
from ._native_course import NativeCourse
from ._stock_course import StockCourse


class Iterator:
    """Yields a dict for each step: the pipeline's outputs, "index" and "valid".

    One `for` loop is one epoch.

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
        self._agreement.warn_if_unsharded(self._tables)
        for feed in feeds:
            feed.take_over()

        # Whether a batch has been consumed since the epoch began or was restored.
        self._consumed = False
        # Grows when the epoch ends or is left, which ends the loops that were reading it.
        self._moves = 0
        # Set by lightning.LoaderCheckpoint.
        self._has_callback = False

    @property
    def epoch(self) -> int:
        """The epoch being read, or the coming one once the last has ended."""
        return self._course.epoch

    def __len__(self) -> int:
        """The number of steps in the whole of `epoch`."""
        return len(self._course)

    def __iter__(self) -> Generator[Any, None, None]:
        # A generator does nothing until its first batch is asked for.
        if self._consumed:
            self.end_epoch()
        moves = self._moves
        while not self._course.finished:
            yield self._step()
            if moves != self._moves:
                return
        self.end_epoch()

    def __next__(self) -> Any:
        """Returns the current epoch's next batch. If it has none, ends it and stops."""
        if self._course.finished:
            self.end_epoch()
            raise StopIteration
        return self._step()

    def _step(self) -> Any:
        self._agreement.check_start()
        batches = self._course.step(self._make_batch)
        self._consumed = True
        if self._global:
            return self._global.join(batches)
        return batches if self._several else batches[0]

    def end_epoch(self) -> None:
        """Commits the tracked tables and moves to the next epoch, if this one has begun."""
        if not self._course.started:
            return
        self._course.check_advance()
        for table in self._tables:
            table.commit()
        self._course.advance()
        self._moved()

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of `epoch`. Directly after a restore into it, keeps the position."""
        epoch = natural("epoch", epoch, 62)
        if epoch == self.epoch and not self._consumed:
            return
        if epoch != self.epoch or self._course.finished:
            self.end_epoch()
        if epoch != self.epoch or self._course.started:
            start = self._course.epoch_start() if epoch == self.epoch else 0
            self._course.go_to(epoch, start, started=False)
            self._moved()

    def _moved(self) -> None:
        self._consumed = False
        self._moves += 1
        if self._sampled:
            self._agreement.expect_new_order()

    def state_dict(self) -> dict[str, Any]:
        """Returns the position after the batches consumed so far, and the tracked tables.

        Between epochs one rank can call it alone. In the middle of an epoch with staged updates,
        every rank must, and all get the same result.
        """
        if (self._consumed or self._moves) and not self._has_callback:
            _warn_if_lightning(sys._getframe(1).f_globals.get("__name__", ""))
        course = self._course
        if course.finished:
            self.end_epoch()
        return {
            "format": _state.FORMAT,
            "version": _state.VERSION,
            **self._identity,
            "epoch": course.epoch,
            "position": course.position,
            "started": int(course.started),
            "global_batch_size": course.global_batch_size,
            "sampler": int(self._sampled),
            "order": course.order_digest() if course.started else "",
            "tables": [table.state_dict() for table in self._tables],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resumes from `state_dict()`, on any number of shards. A refusal changes nothing."""
        try:
            _state.check(state, self._identity, self._sampled, len(self._tables))
            with ExitStack() as undo:
                # The tables come first, because a sampler may draw from them.
                for table, saved in zip(self._tables, state["tables"], strict=True):
                    undo.enter_context(table._loading(saved))
                self._course.go_to(
                    state["epoch"], state["position"], bool(state["started"]), state["order"]
                )
        except ValueError as error:
            raise ValueError(f"cannot resume from this state: {error}") from None
        self._moved()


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
