"""The public iterator: the rules for epochs, tables and checkpoints."""

from __future__ import annotations

import sys
from collections.abc import Generator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NoReturn

import numpy as np
from numpy.typing import NDArray

from .. import _frameworks
from .._base.arguments import natural
from .._base.mistakes import spell_checked
from .._dali.pipeline_source import PipelineSource
from .._data.batch_source import BatchSource
from .._data.samples import Samples
from .._data.sources import SourceIndex, fingerprint_of_index
from .._distributed.shards import refuse_data_loader_workers
from .._reader.reader import Reader, source_of
from .._samplers import Sampler
from .._tables.contents import Contents
from .._tables.table import Table
from . import caller, evaluation, trainers
from .agreement import Agreement
from .batching.batches import BatchMaker
from .batching.global_arrays import GlobalArrays
from .forward_only import ForwardOnlyProgress
from .loops import OUSTED, EpochLoop, StepsLoop
from .progress import Progress
from .runner import Asker, EpochRunner
from .seekable import SeekableProgress
from .states import States, unbroken_draws
from .tracking import TrackedTables

_NO_LOOP = Asker()


class Iterator:
    """Yields a dict for each step: the reader's or the pipeline's outputs, "index" and "valid".

    One `for` loop is one epoch, and `next(iter(loader))` is a peek that consumes nothing.

    Outputs are not copied, and a batch that you keep is never overwritten. With
    `exec_dynamic=False` DALI reuses its memory, so they are copied. GPU outputs cross by DLPack on
    the framework's current stream, and if any output is on a GPU, "index", "valid" and the other
    additions are there too.

    Every JAX array of a batch can be donated, for which each GPU output is copied on the GPU. A
    step that is given "index" and "valid" that way must return them for `update`. JAX narrows
    64-bit integers unless `jax_enable_x64` is set, so an index or a CPU output that would not fit
    is an `OverflowError`. GPU outputs are not checked, since that would wait.

    It cannot go on after an error inside a pipeline with `exec_dynamic=False`, or after an
    interrupt while DALI calls or feeds an external source. In a forked child, reading from the
    parent's pipeline is a `RuntimeError`, but `state_dict()` and new pipelines work.

    Args:
        pipelines: A pipeline that has not been run or an `st.Reader`; or a list of them, one for
            each shard that this process reads. A list gives a list of dicts.
        output_map: A name for each output; over an `st.Reader`, the dataset's `field_names` by
            default. An output that is named "index" or "valid" is used as that. A graph with
            `fn.permute_batch` must name both. Reordering in a Python function cannot be detected.
        framework: "numpy" or None for NumPy arrays, or CuPy's on a GPU; "torch"; "jax"; or "dali"
            for the batches of DALI's dynamic mode.
        reader_name: The reader to follow, if the pipeline has several.
        sources: A `SourceIndex`, which DALI's own readers need. It cannot go with a sampler.
        pad: Outputs to pad to the batch's largest shape: a list for zeros, or a dict with a value
            for each, which its type must hold. Each adds `"<name>_shape"`, the true shapes.
            On the GPU it takes one kernel, which needs CuPy.
        ragged: Outputs to give as a list with an array for each sample. Over an `st.Reader`, a
            column of text gives a list of `str`.
        track: A table, or a list of them, to commit at each epoch's end and keep in the state. Each
            has the size of the dataset, or of its `documents`.
        sampler: `sampler(ctx)` gives each epoch's order in place of the shuffle, and any weights
            for `batch["weight"]`. Its tables are tracked too.
        sharding: A JAX `NamedSharding` whose first axis is the batch. Each step is then one dict of
            global arrays, and one with fewer axes takes the leading entries of the `PartitionSpec`.
            CPU devices and `jax.set_mesh` work. A process may have any number of pipelines, whose
            batches fill its devices' rows in order and must add up to them. With one for each GPU,
            in the mesh's order, no data moves between GPUs. Processes that hold the same rows must
            read the same shards. It cannot go with `pad` or `ragged`, since the shards would differ
            in shape: use `fn.pad`.
    """

    @spell_checked
    def __init__(
        self,
        pipelines: Any,
        output_map: Sequence[str] | None = None,
        *,
        framework: Literal["numpy", "torch", "jax", "dali"] | None = None,
        reader_name: str | None = None,
        sources: SourceIndex | None = None,
        pad: Sequence[str] | Mapping[str, float] = (),
        ragged: Sequence[str] = (),
        track: Table | Sequence[Table] | None = None,
        sampler: Sampler | None = None,
        sharding: Any = None,
    ) -> None:
        refuse_data_loader_workers()
        several = isinstance(pipelines, (list, tuple))
        batch_sources = [
            _source(one, reader_name) for one in (pipelines if several else [pipelines])
        ]
        reader = batch_sources[0].reader if batch_sources else None
        tracked = TrackedTables(track, sampler, reader.checkpoint().size if reader else 0)
        progress = _choose_progress(batch_sources, sources, sampler, tracked.contents)
        self._sampler = sampler
        self._sampled = sampler is not None
        self._identity = progress.identity(batch_sources[0])
        sharded = sharding is not None
        arrays = _frameworks.by_name(framework)
        if sharded and framework != "jax":
            raise ValueError('sharding= needs framework="jax"')
        make_batch = BatchMaker(batch_sources, output_map, pad, ragged, sources, arrays, sharded)
        # Before any check that could fail on one rank alone and leave the others waiting.
        agreement = Agreement(progress, self._sampled, tracked.distributed)

        size = len(sources) if sources else self._identity["size"]
        arrays.require_fit("index", np.array([0, size - 1]))
        global_arrays = None
        if sharded and isinstance(arrays, _frameworks.Jax):
            if pad or ragged:
                raise ValueError(
                    f"{'pad' if pad else 'ragged'}= cannot be used with sharding=, since the "
                    "shards would have different shapes; use fn.pad with a fixed shape"
                )
            global_arrays = GlobalArrays(arrays.jax, sharding, [one.shard for one in batch_sources])
        # With sources=, a table's indices are not the reader's.
        samples = (
            Samples.of(reader.probe)
            if reader and not sources
            else Samples(size, [fingerprint_of_index(sources)] if sources else [], None)
        )
        tracked.adopt(samples)
        self._has_own_indices = not (reader and sources)
        tracked.note_sources(reader)
        for one in batch_sources:
            one.claim(arrays.on_stream)
            make_batch.leave_padding_to(one)

        self._runner = EpochRunner(progress, tracked, agreement, make_batch, global_arrays, several)
        self._progress = progress
        self._states = States(self._runner, self._sampled, samples)

    @property
    def epoch(self) -> int:
        """The epoch being read, or the coming one once that has ended.

        One that was left with `break` ends when the next loop begins.
        """
        return self._progress.place.epoch

    @property
    def step(self) -> int:
        """The batches consumed or skipped since the run began, across resumes.

        In a loop, the batch in hand is `step - 1`.
        """
        return self._progress.place.step

    @spell_checked
    def indices_at(self, step: int) -> NDArray[np.int64]:
        """Returns that step's indices on all the shards, less any padding. It reads nothing.

        The first step is 0. A past one is as it was read, whatever has changed since, and a coming
        one is as it will be unless something does.

        It draws a sampler's other epochs again, so it is an error for a past one whose weights have
        changed, and for a coming one that depends on a table. A state of version 1 or 2 has no
        history: its `step` assumes whole epochs at its batch size, and earlier steps are an error.
        """
        if not self._has_own_indices:
            raise ValueError("indices_at() gives the reader's own indices, so leave out sources=")
        return self._progress.indices_at(natural("step", step, 62))

    @spell_checked
    def skip(self, n: int) -> None:
        """Passes over `n` steps without reading, across the ends of epochs. Every rank calls it.

        Any loop goes on from there. A trainer counts batches itself, so under one it is an error.
        """
        self._runner.skip(natural("n", n, 62))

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
        """The number of steps in the whole of `epoch`, even if it was resumed halfway."""
        # Hugging Face's Trainer asks this first, and would fail to skip batches before it loops.
        found = trainers.fetcher(sys._getframe(1))  # noqa: SLF001
        if found and not found.is_lightning:
            trainers.check(self._runner, found)
        return len(self._progress)

    def __iter__(self) -> Generator[Any, None, None]:
        refuse_data_loader_workers()
        runner, frame = self._runner, sys._getframe(1)  # noqa: SLF001
        if site := caller.peek_site(frame):
            return (runner.peek(site) for _ in range(1))
        if not (found := trainers.fetcher(frame)):
            return EpochLoop(runner)
        if not found.trains:
            return evaluation.batches_for(runner, found)
        return EpochLoop(runner, partial(self._join, found))

    def _join(self, found: trainers.Fetcher) -> Asker:
        """At the first batch, since Lightning hides an error from `iter()` behind its own."""
        trainers.check(self._runner, found)
        if found.is_lightning and not (found.has_callback or found.is_trial):
            epoch = found.trainer.current_epoch
            if epoch > self.epoch + self._progress.place.used:  # It has made a new loader.
                self.set_epoch(epoch)
        # Hugging Face takes all of a step's batches first, and after a resume asks for too many.
        return Asker(is_trainer=True, is_trial=found.is_trial, reads_ahead=not found.is_lightning)

    def steps(self, n: int) -> StepsLoop:
        """Yields the next `n` batches, across the ends of epochs. The next call goes on from there.

        Each epoch that it finishes is ended, and the tracked tables are committed. A plain `for`
        loop after it starts a new epoch.
        """
        refuse_data_loader_workers()
        return StepsLoop(self._runner, natural("n", n))

    def __next__(self) -> Any:
        """Returns the current epoch's next batch. With none, ends it and raises `StopIteration`."""
        runner, progress = self._runner, self._progress
        runner.begin_reading("next")
        if runner.stop_due or progress.place.over:
            runner.stop_due = True
            self.end_epoch()
            runner.stop_due = False
            raise StopIteration
        if runner.next_ousted_at == progress.place.moves:
            raise RuntimeError(OUSTED)
        runner.taken_by_next = progress.place.steps + 1
        batch, progress.place = runner.step(_NO_LOOP)
        return batch

    def __getitem__(self, index: Any) -> NoReturn:
        raise TypeError(
            "an st.Iterator is not a dataset, and takes the DataLoader's place: loop over it "
            "directly, with the reader's num_threads for num_workers"
        )

    def end_epoch(self) -> None:
        """Commits the tracked tables and moves to the next epoch, if this one has begun."""
        self._runner.end_epoch()

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of `epoch`. Directly after a restore into it, keeps the position."""
        epoch = natural("epoch", epoch, 62)
        self._runner.stop_due = False
        progress = self._progress
        if epoch == self.epoch and self._runner.restored.glanced():
            self._runner.undo_peek()
        if epoch == self.epoch and not progress.place.used:
            return
        if epoch != self.epoch or progress.place.over:
            self.end_epoch()
        if epoch != self.epoch or progress.place.started:
            start = progress.epoch_start() if epoch == self.epoch else 0
            place = progress.place_at(epoch, start, started=False)
            # A new pipeline for each epoch must not augment as the last did.
            if epoch > self.epoch:
                place = place._replace(draws=max(place.draws, unbroken_draws(progress, place)))
            progress.place = place

    def state_dict(self) -> dict[str, Any]:
        """Returns the position after the batches consumed so far, and the tracked tables.

        It is plain data, which `torch.load(weights_only=True)` takes. Between epochs one rank can
        call it alone. In the middle of an epoch with staged updates, every rank must, at the same
        step, and all get the same result. A signal's handler that calls it in the middle of another
        call gets the state from before or after that, or the one that is being loaded.
        """
        return self._states.save()

    @spell_checked
    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Resumes from `state_dict()`, on any number of shards and with any batch size.

        It reads none of the earlier data, and a refusal changes nothing. It refuses another seed,
        subset, fingerprint or set of tables, and a sampler that was added or removed. Inside an
        epoch it also refuses a sampler that now gives that epoch another order. A mixture may
        change at any step, and gain corpora.

        Args:
            state: What `state_dict()` returned, on any rank.
            strict: With False the dataset's contents and class names may have changed. The next
                save then records the new ones.
        """
        self._states.load(state, strict)


def states_of(loader: Iterator) -> States:
    return loader._states  # noqa: SLF001


def runner_of(loader: Iterator) -> EpochRunner:
    return loader._runner  # noqa: SLF001


def _source(given: Any, reader_name: str | None) -> BatchSource:
    return source_of(given) if isinstance(given, Reader) else PipelineSource(given, reader_name)


def _choose_progress(
    batch_sources: list[BatchSource], sources: Any, sampler: Sampler | None, tables: list[Contents]
) -> Progress:
    if not batch_sources:
        raise ValueError("pipelines is empty")
    if sources is not None and not isinstance(sources, SourceIndex):
        raise TypeError(f"sources must be a SourceIndex, not a {type(sources).__name__}")
    if sampler is not None and not callable(sampler):
        raise TypeError(
            f"sampler must be callable as sampler(ctx), not a {type(sampler).__name__}; to draw by "
            "weights, write st.WeightedSampler(weights)"
        )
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
