"""What a built pipeline tells of one of its readers."""

from __future__ import annotations

from typing import Any

from .._base.binding import native
from .._data.batch_source import Shard


def reader_of(pipeline: Any, name: str) -> native.Reader | None:
    """Returns the native reader behind one of a pipeline's readers, or None for DALI's own.

    `reader_meta` calls the operator on this thread, and ours announces its reader there.
    """
    native.claim_reader()
    pipeline.reader_meta(name)
    return native.claim_reader()


def shard_of(pipeline: Any, name: str) -> Shard:
    meta = pipeline.reader_meta(name)
    return Shard(
        shard_id=meta["shard_id"],
        num_shards=meta["number_of_shards"],
        batch_size=pipeline.max_batch_size,
        epoch_size=meta["epoch_size"],
        padded_epoch_size=meta["epoch_size_padded"],
        pad_last_batch=bool(meta["pad_last_batch"]),
        stick_to_shard=bool(meta["stick_to_shard"]),
    )
