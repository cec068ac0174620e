"""Global batches of similar lengths."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.mistakes import spell_checked
from . import blocks, inputs, portable
from .contract import Context, Members
from .portable import Indices

_WHAT = "BucketSampler's lengths"

# Sorting the whole dataset would put the same samples together in every epoch.
_BATCHES_PER_POOL = 32


class BucketSampler:
    """Reads every sample once per epoch, with similar lengths in the same global batch.

    It shuffles the samples, sorts them by length in pools of up to 32 global batches, and shuffles
    the batches. So a dataset of one pool has much the same batches in every epoch. A short batch
    holds random samples and comes last, so `drop_last=True` favours no length. The order depends on
    the global batch size, which a resume in mid-epoch must keep.

    Args:
        lengths: One non-negative length per sample, such as `dataset.shapes()[:, 0]`. For encoded
            audio, that is each file's size.
    """

    @spell_checked
    def __init__(self, lengths: Any) -> None:
        self._lengths = inputs.non_negative(lengths, _WHAT)

    def __repr__(self) -> str:
        own = self._lengths
        return f"<BucketSampler of {len(own):,} lengths from {own.min():g} to {own.max():g}>"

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
        lengths = self._narrowed()
        blocks.for_each(pools, lambda pool: _sort(pool.ravel(), lengths), len(whole))
        batches = whole.reshape(count, -1)[portable.permutation(ctx.rng, count)]
        return np.concatenate([batches.ravel(), short]) if len(short) else batches.ravel()

    def _narrowed(self) -> NDArray[Any]:
        """The lengths, as narrow integers if they are whole, so that more of them stay in cache."""
        lengths = self._lengths
        if (longest := lengths.max()) < 2**32:
            whole = lengths.astype(np.min_scalar_type(int(longest)))
            if np.array_equal(whole, lengths):
                return whole
        return lengths


def _sort(pool: Indices, lengths: NDArray[Any]) -> None:
    """Stably, and in place."""
    own = lengths.take(pool)
    if own.dtype.kind == "f":
        pool[:] = pool[np.argsort(own, kind="stable")]
        return
    packed = own.astype(np.uint64) << np.uint64(32) | np.arange(len(pool), dtype=np.uint64)
    packed.sort()
    pool[:] = pool[packed.astype(np.uint32)]
