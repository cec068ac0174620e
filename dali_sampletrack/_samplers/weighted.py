"""Sampling in proportion to a weight per sample."""

from typing import Any

import numpy as np

from . import inputs, portable
from .contract import Context, Members
from .portable import Floats, Indices

_WHAT = "WeightedSampler's weights"


class WeightedSampler:
    """Draws samples with probability `p` proportional to `weights ** alpha`.

    Args:
        weights: A `SampleWeights` or an array, read afresh for each epoch. A zero excludes a
            sample, whatever `alpha` is.
        epoch_size: Draws per epoch. By default `N`, the size of the dataset or the subset; or,
            without replacement, the number of positive weights.
        replacement: Whether a sample can be drawn again. If so, each batch gains `"weight"`.
        alpha: 0 samples uniformly, and 1 in proportion to the weights.
        beta: `batch["weight"]` is `(N * p) ** -beta`, so 1 undoes the sampling's bias in full.
    """

    def __init__(
        self,
        weights: Any,
        *,
        epoch_size: int | None = None,
        replacement: bool = True,
        alpha: float = 1.0,
        beta: float = 1.0,
    ) -> None:
        self._weights = weights
        self._count = None if epoch_size is None else inputs.integer(epoch_size, "epoch_size", 1)
        self._replacement = replacement
        self._alpha = inputs.real(alpha, "alpha")
        self._beta = inputs.real(beta, "beta")
        if self._beta < 0:
            raise ValueError(f"beta must not be negative, but it is {beta}")
        if not inputs.is_table(weights):
            inputs.valid_weights(weights, _WHAT)

    def __call__(self, ctx: Context) -> Indices | tuple[Indices, Floats]:
        members = Members(ctx)
        whole = inputs.valid_weights(inputs.current(self._weights, _WHAT), _WHAT)
        weights = members.own(whole, _WHAT)
        eligible = np.flatnonzero(weights)
        if len(eligible) == 0:
            raise ValueError(f"{_WHAT} are all zero in the reader's subset")
        if not self._replacement:
            return members.at(eligible[self._race(weights[eligible], ctx)])
        picks, corrections = self._invert_cdf(weights[eligible], members.size, ctx)
        return members.at(eligible[picks]), corrections

    def _invert_cdf(self, weights: Floats, size: int, ctx: Context) -> tuple[Indices, Floats]:
        # Scaled so that the largest is 1, which keeps the power and the sum from overflowing.
        if self._alpha == 1:
            mass = weights / weights.max()
        else:
            log_mass = self._alpha * portable.log(weights)
            mass = portable.exp(log_mass - log_mass.max())
        cdf = np.cumsum(mass)
        targets = portable.uniform(ctx.rng, self._count or size) * cdf[-1]
        # Searching in ascending order is several times as fast once the CDF outgrows the cache.
        ascending = np.argsort(targets)
        picks = np.empty(len(targets), np.int64)
        picks[ascending] = np.searchsorted(cdf, targets[ascending])
        corrections = cdf[-1] / (size * mass[picks])
        if self._beta != 1:
            corrections = portable.exp(self._beta * portable.log(corrections))
        return picks, corrections

    def _race(self, weights: Floats, ctx: Context) -> Indices:
        """Exponential clocks with these rates ring in the order of successive weighted draws."""
        count = self._count or len(weights)
        if count > len(weights):
            raise ValueError(
                f"epoch_size is {count}, but only {len(weights)} samples have a positive weight; "
                "lower it, or pass replacement=True"
            )
        waits = -portable.log(portable.uniform(ctx.rng, len(weights)))
        log_times = portable.log(waits) - self._alpha * portable.log(weights)
        return portable.argsort(log_times)[:count]
