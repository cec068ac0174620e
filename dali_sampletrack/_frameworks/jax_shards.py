"""Takes JAX arrays that span several processes apart into local pieces, and back together."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np


def is_global(array: Any) -> bool:
    """Says whether `array` is a JAX array with shards in other processes."""
    return not getattr(array, "is_fully_addressable", True)


def map_shards(function: Callable[[Any], Any], index: Any) -> Any:
    """Applies an elementwise `function` to the local shards; the result is sharded like `index`."""
    answers = [function(shard.data) for shard in index.addressable_shards]
    jax = sys.modules["jax"]
    shape = (*index.shape, *answers[0].shape[index.ndim :])
    return jax.make_array_from_single_device_arrays(shape, index.sharding, answers)


def local_batches(arrays: dict[str, Any], *, across_job: bool) -> list[dict[str, Any]]:
    """Cuts a global batch into this process's pieces, along the shards of `arrays["index"]`.

    Of a replicated shard, one copy is kept: in the whole job if `across_job`, else in the process.
    """
    index = arrays["index"]
    if not is_global(index):
        name = next(name for name, array in arrays.items() if is_global(array))
        raise ValueError(
            f"{name} is a JAX array that spans several processes, but index is local to this one; "
            "pass the global index that belongs to it"
        )
    shards = {
        str(shard.index): shard
        for shard in index.addressable_shards
        if shard.replica_id == 0 or not across_job
    }.values()

    batches: list[dict[str, Any]] = [{} for _ in shards]
    for name, array in arrays.items():
        if np.shape(array)[: index.ndim] != index.shape:
            raise ValueError(
                f"{name} has shape {tuple(np.shape(array))}, but index is a global array of shape "
                f"{index.shape}; pass one entry for each sample of the global batch"
            )
        if is_global(array):
            # Every process takes this branch alike, so the resharding may communicate.
            aligned = sys.modules["jax"].device_put(array, index.sharding)
            on_device = {shard.device: shard.data for shard in aligned.addressable_shards}
            pieces = [on_device[shard.device] for shard in shards]
        else:
            whole = array if hasattr(array, "shape") else np.asarray(array)
            pieces = [whole[shard.index] for shard in shards]
        for batch, piece in zip(batches, pieces, strict=True):
            batch[name] = piece
    return batches
