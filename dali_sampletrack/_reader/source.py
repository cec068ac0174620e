"""The native reader as a source of batches."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from .._base.binding import native
from .._data.batch_source import BatchSource, Draws, OnStream, Output, Shard, Step
from .._frameworks import Framework, cupy


class _Column(Output):
    __slots__ = ("_feed", "_number", "_shapes", "_values", "gpu", "own_shapes")

    def __init__(
        self, values: Any, shapes: Any, gpu: int | None, feed: native.Feed, number: int
    ) -> None:
        """With `shapes`, the values are flat."""
        self._values, self._shapes, self.gpu, self._feed = values, shapes, gpu, feed
        self._number, self.own_shapes = number, None

    def dense(self) -> Any:
        return self._values if self._shapes is None else None

    def shapes(self) -> NDArray[np.int64]:
        if self._shapes is None:
            count, *shape = self._values.shape
            return np.tile(np.array(shape, np.int64), (count, 1))
        shapes: NDArray[np.int64] = self._shapes
        return shapes

    def pieces(self) -> list[Any]:
        return [self._values]

    def names(self) -> list[str]:
        return [os.fsdecode(name) for name in self._feed.names(self._number)]


class ReaderSource(BatchSource):
    kind, name = "reader", "st.Reader"

    def __init__(
        self, arguments: dict[str, Any], gpu: int | None, peers: tuple[int, ...] | None
    ) -> None:
        self.gpu, self.peers = gpu, peers
        self._waiting = False
        self._feed = native.Feed(arguments, gpu)
        self._on_stream: OnStream = Framework().on_stream
        self.reader = self._feed.reader
        self.output_count = self._feed.output_count
        schedule = self.reader.schedule()
        self.readers = [self.reader]
        if gpu is None:
            self.bare_fields = {field: field for field in range(len(self.reader.dtypes()))}
        intent = self.reader.intent
        self.gave_shards, self.gave_padding = intent.gave_shards, intent.gave_padding
        shard_id, num_shards = schedule.sharding
        size, pads = schedule.epoch_size, schedule.last_batch != native.LastBatch.FILL
        padded = size + -size % num_shards * pads
        self.shard = Shard(shard_id, num_shards, arguments["batch_size"], size, padded, pads)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "an st.Reader and its iterator cannot be pickled or copied. They take the place of a "
            "DataLoader and its workers; for a checkpoint, use the iterator's state_dict()"
        )

    def claim(self, on_stream: OnStream) -> None:
        if not self._feed.reader.keep_steps():
            raise ValueError("the reader has an iterator already; give this one a new st.Reader")
        self._on_stream = on_stream

    def take(self, number: int, end: int | None) -> tuple[Sequence[Output], Step | None]:
        feed, gpu = self._feed, self.gpu
        self._waiting = True
        while not feed.reach(number):
            pass
        self._waiting = False
        columns = feed.outputs() if gpu is None else self._on_gpu(gpu)
        outputs = [
            _Column(values, shapes, gpu, feed, i) for i, (values, shapes) in enumerate(columns)
        ]
        step = Step(*feed.step())
        for field, shapes in step.own_shapes.items():
            outputs[field].own_shapes = shapes
        return outputs, step

    def _on_gpu(self, gpu: int) -> list[tuple[Any, Any]]:
        """The arrays are allocated, filled and freed in the order of the consumer's stream."""
        cp = cupy()
        with self._on_stream(gpu):
            columns = [(cp.empty(*form), shapes) for form, shapes in self._feed.outputs()]
            places = [array.data.ptr for array, _ in columns]
            self._feed.fill(places, cp.cuda.get_current_stream().ptr)
        return columns

    def read_ahead(self, end: int | None) -> None:
        """The reader does so by itself, and stops at the end of an order that is for one epoch."""

    @property
    def lost(self) -> bool:
        """Ctrl-C also fails the batch that is waited for, if that waits for a silent server."""
        return self._waiting

    def seek(self, schedule: native.Schedule, epoch: int, position: int, draws: Draws) -> None:
        self._feed.seek(schedule, epoch, position)
        self._waiting = False
