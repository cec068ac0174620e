"""An equal share of the epoch for every class."""

from typing import Any

import numpy as np

from . import inputs, portable
from .contract import Context
from .portable import Indices

_WHAT = "BalancedSampler's labels"


class BalancedSampler:
    """Gives every class the same number of an epoch's positions, to within one.

    The epoch is as long as the dataset. A large class contributes a fresh random subset, and a
    small one repeats its samples evenly.

    Args:
        labels: One class per sample, as numbers or strings.
    """

    def __init__(self, labels: Any) -> None:
        labels = inputs.vector(labels, _WHAT)
        if labels.dtype.kind == "f":
            inputs.finite(labels, _WHAT)
        try:
            _, self._classes, self._counts = np.unique(
                labels, return_inverse=True, return_counts=True
            )
        except TypeError as error:
            raise TypeError(f"{_WHAT} must be all numbers or all strings: {error}") from error

    def __call__(self, ctx: Context) -> Indices:
        size, counts = ctx.size, self._counts
        inputs.check_size(len(self._classes), size, _WHAT)
        shuffled = portable.permutation(ctx.rng, size)
        by_class = shuffled[np.argsort(self._classes[shuffled], kind="stable")]

        share, spare = divmod(size, len(counts))
        quotas = np.full(len(counts), share)
        quotas[portable.permutation(ctx.rng, len(counts))[:spare]] += 1

        owner = np.repeat(np.arange(len(counts)), quotas)
        turn = np.arange(size) - (np.cumsum(quotas) - quotas)[owner]
        picks: Indices = by_class[(np.cumsum(counts) - counts)[owner] + turn % counts[owner]]
        return picks[portable.permutation(ctx.rng, size)]
