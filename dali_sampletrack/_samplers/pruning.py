"""InfoBatch's rule: skip some of the well-learned samples, and weight the rest up."""

import math
from typing import Any

import numpy as np

from . import inputs, portable
from .contract import Context, Members
from .portable import Floats, Indices

_WHAT = "PruningSampler's weights"


class PruningSampler:
    """Skips a random part of the samples whose last loss is below the mean.

    Those of them that stay have `batch["weight"] == 1 / (1 - ratio)`, and all other samples have
    1. A sample with no loss yet is never skipped.

    Args:
        weights: The losses, as a `SampleWeights` or an array, read afresh for each epoch.
        epochs: The length of the whole training run.
        ratio: The share of the below-mean samples to skip.
        anneal: The share of `epochs`, rounded up, that uses all the data at the end.
    """

    def __init__(
        self, weights: Any, epochs: int, *, ratio: float = 0.5, anneal: float = 0.125
    ) -> None:
        epochs = inputs.integer(epochs, "epochs", 1)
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

    def __call__(self, ctx: Context) -> tuple[Indices, Floats]:
        members = Members(ctx)
        losses = members.own(inputs.finite(inputs.current(self._losses, _WHAT), _WHAT), _WHAT)
        weights = np.ones(members.size)
        if ctx.epoch < self._pruning_epochs:
            seen = np.flatnonzero(members.own(inputs.seen(self._losses, ctx.size), _WHAT))
            easy = _below_mean(losses, seen)
            easy = easy[portable.permutation(ctx.rng, len(easy))]
            # Rounding at random makes each one's chance exactly the share, so there is no bias.
            kept = int(len(easy) * self._kept_share + portable.uniform(ctx.rng, 1)[0])
            weights[easy[:kept]] = 1 / self._kept_share
            weights[easy[kept:]] = 0
        order = np.flatnonzero(weights)
        order = order[portable.permutation(ctx.rng, len(order))]
        return members.at(order), weights[order]


def _below_mean(losses: Floats, seen: Indices) -> Indices:
    if len(seen) == 0:
        return seen
    known = losses[seen]
    return seen[known < portable.mean(known)]
