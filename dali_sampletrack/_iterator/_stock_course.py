"""The course of one of DALI's own readers, which can only go forwards."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._sources import SourceIndex
from ._course import Convert, Course
from ._feed import Feed


class StockCourse(Course):
    def __init__(self, feeds: list[Feed], sources: SourceIndex) -> None:
        super().__init__(feeds)
        self._sources = sources
        self._failed = False
        for feed in feeds:
            if not feed.meta["pad_last_batch"]:
                raise ValueError(
                    f"the reader {feed.name!r} needs pad_last_batch=True, or its batches would mix "
                    "epochs"
                )
            if feed.pipeline.is_restored_from_checkpoint:
                raise ValueError(
                    f"the reader {feed.name!r} was restored from a checkpoint and does not say "
                    "where it stands, so its epochs cannot be told apart"
                )

    def identity(self, feed: Feed) -> dict[str, Any]:
        return {
            "seed": int(feed.reader_argument("shuffle_after_epoch_seed") or 0),
            "size": feed.meta["epoch_size"],
            "fingerprint": self._sources._fingerprint,
        }

    def __len__(self) -> int:
        return -(-self.feeds[0].meta["epoch_size_padded"] // self.global_batch_size)

    def step(self, convert: Convert) -> list[dict[str, Any]]:
        if self._failed:
            raise RuntimeError(
                "an earlier error lost a batch, and this reader cannot go back for it; build a new "
                "pipeline and iterator"
            )
        self._failed = True
        for feed in self.feeds:
            feed.top_up()
        batches = []
        for feed in self.feeds:
            batches.append(convert(feed, feed.take(), {"valid": self._valid(feed)}))
            feed.release()
            feed.top_up()
        self._failed = False
        self.position += self.global_batch_size
        self.started = True
        self.finished = self.position == len(self) * self.global_batch_size
        return batches

    def _valid(self, feed: Feed) -> Any:
        size, shards = feed.meta["epoch_size"], feed.meta["number_of_shards"]
        shard = (
            feed.meta["shard_id"] + (0 if feed.meta["stick_to_shard"] else self.epoch)
        ) % shards
        length = (shard + 1) * size // shards - shard * size // shards
        return np.arange(feed.batch_size) + self.position // shards < length

    def check_advance(self) -> None:
        """The rest of an epoch can always be read and dropped."""

    def advance(self) -> None:
        while not self.finished:
            self.step(lambda *_: {})
        self.epoch += 1
        self.position = 0
        self.started = self.finished = False

    def go_to(self, epoch: int, position: int, started: bool, order: str = "") -> None:
        if (epoch, position) != (self.epoch, self.position):
            raise RuntimeError(
                f"going to epoch {epoch}, position {position} needs a seek, which the reader "
                f"{self.feeds[0].name!r} cannot do; fn.sampletrack.numpy_reader can"
            )
