"""InfoBatch's rule: skip some of the well-learned samples, and weight the rest up."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import natural
from .._base.mistakes import spell_checked
from . import blocks, inputs, portable
from .contract import Context, Members
from .portable import Floats, Indices

_WHAT = "PruningSampler's weights"
_WHOLE, _WEIGHTED_UP, _SKIPPED = range(3)


class PruningSampler:
    """Skips a random part of the samples whose last loss is below the mean, by InfoBatch's rule.

    Those of them that stay have `batch["weight"] == 1 / (1 - ratio)`, and all other samples have 1,
    so an epoch's weighted sum of losses is an unbiased estimate of the full sum. A sample with no
    loss yet is never skipped, and does not count towards the mean. Epochs differ in length, so base
    a learning-rate schedule on the epoch.

    Args:
        weights: The finite losses, as a table or an array, read afresh for each epoch.
        epochs: The length of the whole training run, counted from epoch 0.
        ratio: The share of the below-mean samples to skip, from 0 up to but not including 1.
        anneal: The share of `epochs`, rounded up, that uses all the data at the end. So do any
            later epochs.
    """

    @spell_checked
    def __init__(
        self, weights: Any, epochs: int, *, ratio: float = 0.5, anneal: float = 0.125
    ) -> None:
        epochs = natural("epochs", epochs, low=1)
        ratio, anneal = inputs.real(ratio, "ratio"), inputs.real(anneal, "anneal")
        if not 0 <= ratio < 1:
            raise ValueError(f"ratio must be at least 0 and below 1, not {ratio}")
        if not 0 <= anneal <= 1:
            raise ValueError(f"anneal must be from 0 to 1, not {anneal}")
        if not inputs.is_table(weights):
            inputs.finite(weights, _WHAT)
        self._losses = weights
        self._kept_share = 1 - ratio
        # Rounded first, since 100 * 0.07 is a little more than 7.
        self._pruning_epochs = epochs - math.ceil(round(epochs * anneal, 9))

    def __repr__(self) -> str:
        return (
            f"<PruningSampler of {inputs.summary(self._losses)}: "
            f"ratio={1 - self._kept_share:g}, with all the data from epoch {self._pruning_epochs}>"
        )

    def __call__(self, ctx: Context) -> tuple[Indices, Floats]:
        members = Members(ctx)
        losses = members.own(inputs.finite(inputs.current(self._losses, _WHAT), _WHAT), _WHAT)
        fates = np.full(members.size, _WHOLE, np.int8)
        if ctx.epoch < self._pruning_epochs:
            easy = _below_mean(losses, members.own(inputs.seen(self._losses, ctx.size), _WHAT))
            easy = blocks.replace(portable.permutation(ctx.rng, len(easy)), easy.take)
            # Rounding at random makes each one's chance exactly the share, so there is no bias.
            kept = int(len(easy) * self._kept_share + portable.uniform(ctx.rng, 1)[0])
            marks = [(easy[:kept], _WEIGHTED_UP), (easy[kept:], _SKIPPED)]
            blocks.for_each(marks, lambda mark: fates.__setitem__(*mark), len(easy))
        # Each carries its fate in its last bit, which saves looking that up in shuffled order.
        read = np.flatnonzero(fates != _SKIPPED)
        blocks.replace(read, lambda some: some << 1 | fates.take(some))
        order = portable.permutation(ctx.rng, len(read))
        by_fate, weights = np.array([1, 1 / self._kept_share]), np.empty(len(order))

        def unpack(part: slice) -> None:
            both = read.take(order[part])
            order[part], weights[part] = both >> 1, by_fate.take(both & 1)

        blocks.in_blocks(len(order), unpack)
        return members.at(order), weights


def _below_mean(losses: Floats, seen: NDArray[np.bool_]) -> Indices:
    known = losses if seen.all() else losses[seen]
    return np.flatnonzero(seen & (losses < portable.mean(known)) if len(known) else seen)
