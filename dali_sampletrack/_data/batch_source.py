"""Where an iterator's batches come from. It knows a pipeline or an st.Reader by this alone."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.binding import native


@dataclass(frozen=True)
class Shard:
    """The part of each epoch that one source reads."""

    shard_id: int
    num_shards: int
    batch_size: int
    #: Over all shards, without and with the padding that makes them equally long.
    epoch_size: int
    padded_epoch_size: int
    #: If not, the last batch is filled from the next epoch.
    pad_last_batch: bool
    #: DALI's readers otherwise go on to the next shard in each epoch.
    stick_to_shard: bool = True

    @property
    def global_batch_size(self) -> int:
        return self.batch_size * self.num_shards


class Step(NamedTuple):
    """Which samples a batch holds, and where the reader stands after it."""

    indices: NDArray[np.int64]
    valid: NDArray[np.bool_]
    #: In the epoch's order.
    positions: NDArray[np.int64]
    next_epoch: int
    next_position: int
    #: The slots before the padding.
    dealt: int
    #: By field: the shapes of the samples that the reader has padded.
    own_shapes: dict[int, NDArray[np.int64]]


class Draws(NamedTuple):
    """Where a pipeline's random operators stand. It is the same on every shard."""

    #: Keys those that have no seed, in a pipeline that has none. It is 0 if there are none.
    entropy: int = 0
    #: The samples for which each has drawn.
    samples: int = 0


#: In a branch, an operator draws for some of the samples, so its count differs between shards. It
#: is set at every so many steps of an epoch, and a seek goes back to the last of those.
STEPS_BETWEEN_COUNTS = 64


class Output(ABC):
    """One output's samples. A tensor is what `np.asarray` takes, or on a GPU speaks DLPack."""

    __slots__ = ()

    #: None on the host.
    gpu: int | None
    #: If the reader has padded the samples: the shapes that they had.
    own_shapes: NDArray[np.int64] | None

    @abstractmethod
    def dense(self) -> Any:
        """All the samples as one tensor, or None if that would take a copy."""

    @abstractmethod
    def shapes(self) -> NDArray[np.int64]:
        """A row for each sample."""

    @abstractmethod
    def pieces(self) -> list[Any]:
        """One tensor with all the samples' values end to end, or else one for each sample."""

    @abstractmethod
    def names(self) -> list[str]:
        """Each sample's `source_info`."""


#: Given a GPU, makes the consumer's stream there CuPy's current one.
OnStream = Callable[[int], AbstractContextManager[None]]


class BatchSource(ABC):
    """One shard's batches, numbered from the last seek.

    After an exception, Ctrl-C included, any method can be called again.
    """

    #: For messages: what the user gave the iterator, and the name of its reader.
    kind: str = "pipeline"
    name: str
    shard: Shard
    output_count: int
    #: What they are called unless the user says.
    output_names: Sequence[str] | None = None
    #: The positions of those that hold text.
    texts: Collection[int] = ()
    #: None if the reader is not ours, and so cannot seek or say which samples it has read.
    reader: native.Reader | None
    #: That one, and the others of ours that move with it.
    readers: Sequence[native.Reader] = ()
    #: By position: the outputs that are a field of `reader` on the host, which nothing else uses.
    bare_fields: Mapping[int, int] = {}
    #: Whether the user passed num_shards and pad_last_batch.
    gave_shards: bool
    gave_padding: bool
    #: The ranks of the process group that gave the shard.
    peers: tuple[int, ...] | None = None
    #: Where its random operators start, if it has any and can set them in a seek.
    draws: Draws | None = None
    #: Whether they may be in branches, and what tells the seeds that they were given.
    has_branches: bool = False
    random_seeds: str = ""
    #: For a reader that is not ours: the seed of its order, and whether it began at a checkpoint.
    foreign_seed: int = 0
    restored: bool = False
    #: And what to use instead, as the end of a sentence that says what it cannot do.
    alternative: str = "fn.sampletrack.reader can"
    #: What else feeds the outputs, and would fall out of step in a seek.
    companions: Sequence[str] = ()
    #: Whether the outputs may be in another order than the one that was read.
    reorders: bool = False
    #: Whether later batches are written into the same memory, so that each must be copied.
    reuses_memory: bool = False

    @abstractmethod
    def claim(self, on_stream: OnStream) -> None:
        """Makes the caller its only consumer, or raises if it has had another."""

    @abstractmethod
    def take(self, number: int, end: int | None) -> tuple[Sequence[Output], Step | None]:
        """Waits for a batch, dropping those before it. It is the caller's until `read_ahead`.

        Nothing is read from batch number `end` on. There is a step if there is a `reader`.
        """

    @abstractmethod
    def read_ahead(self, end: int | None) -> None:
        """Takes back the last batch, and starts on the next ones without waiting."""

    @property
    @abstractmethod
    def lost(self) -> bool:
        """Whether the last batch that was taken failed, so that only a seek can get it back."""

    @abstractmethod
    def seek(self, schedule: native.Schedule, epoch: int, position: int, draws: Draws) -> None:
        """Drops what was read ahead. Batch 0 is then the one at that place in `schedule`."""
