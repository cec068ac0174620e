"""An equal share of the epoch for every class."""

from typing import Any

import numpy as np

from . import inputs, portable
from .contract import Context, Members
from .portable import Indices

_WHAT = "BalancedSampler's labels"


class BalancedSampler:
    """Gives every class the same number of an epoch's positions, to within one.

    The epoch is as long as the dataset, or the subset. A large class contributes a fresh random
    choice, and a small one repeats its samples evenly.

    Args:
        labels: One class per sample, as numbers or strings.
    """

    def __init__(self, labels: Any) -> None:
        _, self._classes, _ = inputs.classes(labels, _WHAT)

    def __call__(self, ctx: Context) -> Indices:
        members = Members(ctx)
        size, classes = members.size, members.own(self._classes, _WHAT)
        counts = np.bincount(classes)
        counts = counts[counts > 0]
        shuffled = portable.permutation(ctx.rng, size)
        by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]

        share, spare = divmod(size, len(counts))
        quotas = np.full(len(counts), share)
        quotas[portable.permutation(ctx.rng, len(counts))[:spare]] += 1

        owner = np.repeat(np.arange(len(counts)), quotas)
        turn = np.arange(size) - (np.cumsum(quotas) - quotas)[owner]
        picks: Indices = by_class[(np.cumsum(counts) - counts)[owner] + turn % counts[owner]]
        return members.at(picks[portable.permutation(ctx.rng, size)])
