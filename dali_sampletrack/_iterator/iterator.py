"""The public iterator: the rules for epochs, tables and checkpoints."""

from __future__ import annotations

import copy
from collections.abc import Generator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from .. import _frameworks
from .._base.arguments import natural
from .._dali.pipeline_source import PipelineSource
from .._data.batch_source import BatchSource
from .._data.sources import SourceIndex, fingerprint_of_index
from .._distributed.current import undisturbed
from .._reader.reader import Reader, source_of
from .._samplers import Sampler
from .._tables.table import Table
from . import checkpoints
from .agreement import Agreement
from .batches import BatchMaker
from .forward_only import ForwardOnlyProgress
from .global_arrays import GlobalArrays
from .loops import EpochLoop, StepsLoop
from .progress import Progress
from .runner import EpochRunner
from .seekable import SeekableProgress
from .tracking import TrackedTables
from .trainers import warn_if_lightning_saves


class Iterator:
    """Yields a dict for each step: the pipeline's outputs, "index" and "valid".

    One `for` loop is one epoch. A call that is interrupted, by Ctrl-C for example, can be made
    again, and a signal's handler may call `state_dict()` in the middle of one.

    Args:
        pipelines: A pipeline that has not been run or an `st.Reader`; or a list of them, one for
            each shard that this process reads. A list gives a list of dicts.
        output_map: A name for each of the pipeline's outputs.
        framework: None for NumPy and CuPy arrays, "torch", "jax", or "dali" for the batches of
            DALI's dynamic mode.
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
        framework: Literal["torch", "jax", "dali"] | None = None,
        reader_name: str | None = None,
        sources: SourceIndex | None = None,
        pad: Sequence[str] = (),
        track: Table | Sequence[Table] | None = None,
        sampler: Sampler | None = None,
        sharding: Any = None,
    ) -> None:
        several = isinstance(pipelines, (list, tuple))
        batch_sources = [
            _source(one, reader_name) for one in (pipelines if several else [pipelines])
        ]
        tracked = TrackedTables(track)
        progress = _choose_progress(batch_sources, sources, sampler, tracked.tables)
        self._sampler = sampler
        self._sampled = sampler is not None
        self._identity = progress.identity(batch_sources[0])
        sharded = sharding is not None
        arrays = _frameworks.by_name(framework)
        if sharded and framework != "jax":
            raise ValueError('sharding= needs framework="jax"')
        make_batch = BatchMaker(batch_sources, output_map, pad, sources, arrays, sharded)
        # Before any check that could fail on one rank alone and leave the others waiting.
        agreement = Agreement(progress, self._sampled)

        size = len(sources) if sources else self._identity["size"]
        arrays.require_fit("index", np.array([0, size - 1]))
        global_arrays = None
        if sharded and isinstance(arrays, _frameworks.Jax):
            if pad:
                raise ValueError(
                    "pad= cannot be used with sharding=, since the shards would pad to "
                    "different shapes; use fn.pad with a fixed shape in the pipeline"
                )
            global_arrays = GlobalArrays(arrays.jax, sharding, [one.shard for one in batch_sources])
        reader = batch_sources[0].reader
        own = reader.fingerprints() if reader else []
        tracked.adopt(size, [fingerprint_of_index(sources)] if sources else own)
        if tracked.distributed:
            agreement.warn_if_unsharded()
        for one in batch_sources:
            one.claim(arrays.on_stream)

        self._runner = EpochRunner(progress, tracked, agreement, make_batch, global_arrays, several)
        self._progress = progress
        # The state that is being loaded.
        self._incoming: Mapping[str, Any] | None = None

    @property
    def epoch(self) -> int:
        """The epoch being read, or the coming one once the last has ended."""
        return self._progress.place.epoch

    def __repr__(self) -> str:
        """It draws no sampler's order, and meets no other rank."""
        progress, tables = self._progress, self._runner.tracked.tables
        place, shard = progress.place, progress.shard
        ids = "+".join(str(source.shard.shard_id) for source in progress.sources)
        where = "its end" if place.over else f"position {place.position:,}"
        sampler = f", sampler={self._sampler!r}" * self._sampled
        tracks = f", tracking {' and '.join(type(one).__name__ for one in tables)}" * bool(tables)
        size = f"{self._identity['size']:,}"
        if subset := self._identity.get("subset"):  # It is written as its size, "-" and a hash.
            size = f"{int(subset.partition('-')[0]):,} of {size}"
        return (
            f"<st.Iterator of {size} samples: epoch {place.epoch} at {where}, "
            f"batches of {shard.batch_size}, shard {ids} of {shard.num_shards}{sampler}{tracks}>"
        )

    def __len__(self) -> int:
        """The number of steps in the whole of `epoch`."""
        return len(self._progress)

    def __iter__(self) -> Generator[Any, None, None]:
        return EpochLoop(self._runner, self.end_epoch)

    def steps(self, n: int) -> StepsLoop:
        """Yields the next `n` batches, across the ends of epochs. The next call goes on from there.

        Each epoch that it finishes is ended, and the tracked tables are committed.
        """
        return StepsLoop(self._runner, self.end_epoch, natural("n", n))

    def __next__(self) -> Any:
        """Returns the current epoch's next batch. If it has none, ends it and stops."""
        if self._runner.stop_due or self._progress.place.over:
            self._runner.stop_due = True
            self.end_epoch()
            self._runner.stop_due = False
            raise StopIteration
        batch, self._progress.place = self._runner.step()
        return batch

    def end_epoch(self) -> None:
        """Commits the tracked tables and moves to the next epoch, if this one has begun."""
        undisturbed(self._runner.end_epoch, self._runner.tracked.distributed)

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of `epoch`. Directly after a restore into it, keeps the position."""
        epoch = natural("epoch", epoch, 62)
        self._runner.stop_due = False
        progress = self._progress
        if epoch == self.epoch and not progress.place.used:
            return
        if epoch != self.epoch or progress.place.over:
            self.end_epoch()
        if epoch != self.epoch or progress.place.started:
            start = progress.epoch_start() if epoch == self.epoch else 0
            progress.place = progress.place_at(epoch, start, started=False)

    def state_dict(self) -> dict[str, Any]:
        """Returns the position after the batches consumed so far, and the tracked tables.

        Between epochs one rank can call it alone. In the middle of an epoch with staged updates,
        every rank must, and all get the same result.
        """
        if self._incoming is not None:  # A signal's handler asks in the middle of a restore.
            return copy.deepcopy(dict(self._incoming))
        place = self._progress.place
        if (place.consumed or place.moves) and not self._runner.has_callback:
            warn_if_lightning_saves()
        order = self._progress.order_digest() if place.started and not place.over else ""
        return undisturbed(lambda: self._gather_state(order), self._runner.tracked.distributed)

    def _gather_state(self, order: str) -> dict[str, Any]:
        progress, tracked = self._progress, self._runner.tracked
        if progress.place.over:
            self.end_epoch()
        place = progress.place
        tables = [table.state_dict() for table in tracked.tables]
        if tracked.save_jointly():
            self._runner.agreement.warn_if_apart()
        return {
            "format": checkpoints.FORMAT,
            **checkpoints.versioned(self._identity),
            "epoch": place.epoch,
            "position": place.position,
            "started": int(place.started),
            "global_batch_size": progress.shard.global_batch_size,
            "sampler": int(self._sampled),
            "order": order if place.started else "",
            "tables": tables,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resumes from `state_dict()`, on any number of shards. A refusal changes nothing."""
        tracked = self._runner.tracked
        try:
            checkpoints.check(state, self._identity, self._sampled, len(tracked.tables))
            tables = tracked.checked(state["tables"])
            self._incoming = state
            self._runner.restore(state, tables)
        except ValueError as error:
            raise ValueError(f"cannot resume from this state: {error}") from None
        finally:
            self._incoming = None


def runner_of(loader: Iterator) -> EpochRunner:
    return loader._runner  # noqa: SLF001


def _source(given: Any, reader_name: str | None) -> BatchSource:
    return source_of(given) if isinstance(given, Reader) else PipelineSource(given, reader_name)


def _choose_progress(
    batch_sources: list[BatchSource], sources: Any, sampler: Sampler | None, tables: list[Table]
) -> Progress:
    if not batch_sources:
        raise ValueError("pipelines is empty")
    if sources is not None and not isinstance(sources, SourceIndex):
        raise TypeError(f"sources must be a SourceIndex, not a {type(sources).__name__}")
    if sampler is not None and not callable(sampler):
        raise TypeError(f"sampler must be callable as sampler(ctx), not a {type(sampler).__name__}")
    stock = [one for one in batch_sources if not one.reader]
    if not stock:
        if sources is not None and sampler is not None:
            raise ValueError("a sampler gives the reader's own indices, so leave out sources=")
        return SeekableProgress(batch_sources, sampler, tables)
    if sampler is not None:
        raise ValueError(
            f"a sampler needs a seek, which the reader {stock[0].name!r} cannot do; "
            f"{stock[0].alternative}"
        )
    if len(stock) < len(batch_sources):
        raise ValueError("some pipelines use a reader of fn.sampletrack and others do not")
    if sources is None:
        raise ValueError(
            f"the reader {stock[0].name!r} cannot give indices, so they must come from "
            "source_info: pass sources=SourceIndex(names), SourceIndex.from_tfrecord(...) or "
            f"SourceIndex.from_lmdb(...). Or change the reader: {stock[0].alternative}"
        )
    return ForwardOnlyProgress(batch_sources, sources)
