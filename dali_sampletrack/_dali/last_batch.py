"""Warns of the one setting of DALI's iterators that goes wrong over a padding reader.

`LastBatchPolicy.DROP` discards an epoch's last batch only if every shard has a sample in it. If one
has none, the iterator ends the epoch before that batch, and begins the next with it. The reader is
never told the policy, so it is looked at where DALI's iterators consult their reader.
"""

from __future__ import annotations

import functools
import warnings
from typing import Any

from .native_reader import reader_of, shard_of


def install() -> None:
    from nvidia.dali.plugin import base_iterator

    iterator = base_iterator._DaliBaseIterator
    consult = iterator._extract_from_reader_and_validate

    @functools.wraps(consult)
    def consult_and_check(self: Any) -> None:
        consult(self)
        if self._reader_name and self._last_batch_policy == base_iterator.LastBatchPolicy.DROP:
            _check(self._pipes[0], self._reader_name)

    iterator._extract_from_reader_and_validate = consult_and_check


def _check(pipeline: Any, name: str) -> None:
    shard = shard_of(pipeline, name)
    size, shards, batch = shard.epoch_size, shard.num_shards, shard.batch_size
    if shard.pad_last_batch and 0 < size % (shards * batch) < shards and reader_of(pipeline, name):
        warnings.warn(
            f"with {size} samples, {shards} shards and batches of {batch}, LastBatchPolicy.DROP "
            "does not drop the padded last batch, so you would train on whole batches of one "
            f"repeated sample; give the reader {name!r} drop_last=True",
            RuntimeWarning,
            stacklevel=5,
        )
