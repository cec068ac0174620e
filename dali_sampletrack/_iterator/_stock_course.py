"""The course of one of DALI's own readers, which can only go forwards."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._sources import SourceIndex
from ._course import Convert, Course, Pending, Place
from ._feed import Feed


class StockCourse(Course):
    def __init__(self, feeds: list[Feed], sources: SourceIndex) -> None:
        super().__init__(feeds)
        self._sources = sources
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

    def step(self, convert: Convert) -> tuple[list[dict[str, Any]], Place]:
        if any(feed.runs.lost for feed in self.feeds):
            raise RuntimeError(
                "an earlier error lost a batch, and this reader cannot go back for it; build a new "
                "pipeline and iterator"
            )
        place = self.place
        assert place.pending
        batches = self._collect(
            place.pending, None, convert, lambda feed, _: {"valid": self._valid(feed)}
        )
        position = place.position + self.global_batch_size
        last = position == len(self) * self.global_batch_size
        return batches, place._replace(
            position=position,
            started=True,
            consumed=True,
            pending=Pending(place.pending.number + 1),
            following=(place.epoch + 1, 0) if last else None,
        )

    def _valid(self, feed: Feed) -> Any:
        size, shards = feed.meta["epoch_size"], feed.meta["number_of_shards"]
        turns = 0 if feed.meta["stick_to_shard"] else self.place.epoch
        shard = (feed.meta["shard_id"] + turns) % shards
        length = (shard + 1) * size // shards - shard * size // shards
        return np.arange(feed.batch_size) + self.place.position // shards < length

    def next_epoch(self, place: Place) -> Place:
        # The next step reads and drops what is left of this one.
        epoch = place.epoch + 1
        return Place(epoch, 0, False, Pending(epoch * len(self)), place.moves + 1)

    def place_at(self, epoch: int, position: int, started: bool, order: str = "") -> Place:
        place = self.place
        if (epoch, position) != (place.epoch, place.position):
            raise RuntimeError(
                f"going to epoch {epoch}, position {position} needs a seek, which the reader "
                f"{self.feeds[0].name!r} cannot do; fn.sampletrack.numpy_reader can"
            )
        return place._replace(moves=place.moves + 1, consumed=False, commits=None)
