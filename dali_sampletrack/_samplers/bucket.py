"""Global batches of similar lengths."""

from typing import Any

import numpy as np

from . import inputs, portable
from .contract import Context, Members
from .portable import Indices

_WHAT = "BucketSampler's lengths"

# Sorting the whole dataset would put the same samples together in every epoch.
_BATCHES_PER_POOL = 32


class BucketSampler:
    """Reads every sample once per epoch, with similar lengths in the same global batch.

    The order depends on the global batch size.

    Args:
        lengths: One non-negative length per sample.
    """

    def __init__(self, lengths: Any) -> None:
        self._lengths = inputs.non_negative(lengths, _WHAT)

    def __call__(self, ctx: Context) -> Indices:
        inputs.check_size(len(self._lengths), ctx.size, _WHAT)
        members = Members(ctx)
        shuffled = members.at(portable.permutation(ctx.rng, members.size))
        count = members.size // ctx.global_batch_size
        if count == 0:
            return shuffled
        # The short batch is set aside before sorting, so that drop_last drops no particular
        # length, and it goes last, so that the others stay aligned with the steps.
        whole, short = np.split(shuffled, [count * ctx.global_batch_size])
        pools = np.array_split(whole.reshape(count, -1), -(-count // _BATCHES_PER_POOL))
        batches = np.concatenate([self._sorted(pool.ravel()) for pool in pools]).reshape(count, -1)
        return np.concatenate([batches[portable.permutation(ctx.rng, count)].ravel(), short])

    def _sorted(self, pool: Indices) -> Indices:
        return pool[np.argsort(self._lengths[pool], kind="stable")]
