"""Sampling in proportion to a weight per sample."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import natural
from .._base.binding import native
from .._base.mistakes import spell_checked
from . import blocks, inputs, portable
from .contract import Context, Members
from .portable import Floats, Indices

_WHAT = "WeightedSampler's weights"


class WeightedSampler:
    """Draws samples with probability `p` proportional to `weights ** alpha`.

    Sums are in float64, so it stays accurate past 2²⁴ samples. A sample that is never drawn is
    never updated either, so give a table of losses a floor, such as `clip=(0.05, 10)`.

    Args:
        weights: A table or an array, read afresh for each epoch: finite, not negative and not all
            zero. A zero excludes a sample, whatever `alpha` is. In a `SampleTable`, an unseen
            sample counts as `fill`, or as 1 if that is NaN or negative.
        epoch_size: Draws per epoch. By default `N`, the size of the dataset or the subset; or,
            without replacement, the number of positive weights.
        replacement: Whether a sample can be drawn again. If so, each batch gains `"weight"`.
        alpha: 0 samples uniformly, 1 in proportion to the weights, and a negative value favours the
            small ones.
        beta: `batch["weight"]` is `(N * p) ** -beta`. At 1, the mean of `weight * loss` is an
            unbiased estimate of the dataset's mean loss, counting excluded samples as zero.
    """

    @spell_checked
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
        self._count = None if epoch_size is None else natural("epoch_size", epoch_size, low=1)
        self._replacement = replacement
        self._alpha = inputs.real(alpha, "alpha")
        self._beta = inputs.real(beta, "beta")
        if self._beta < 0:
            raise ValueError(f"beta must not be negative, but it is {beta}")
        if not inputs.is_table(weights):
            inputs.valid_weights(weights, _WHAT)

    def __repr__(self) -> str:
        return (
            f"<WeightedSampler of {inputs.summary(self._weights)}: epoch_size={self._count}, "
            f"replacement={self._replacement}, alpha={self._alpha:g}, beta={self._beta:g}>"
        )

    def __call__(self, ctx: Context) -> Indices | tuple[Indices, Floats]:
        members = Members(ctx)
        whole, _ = inputs.valid_weights(inputs.current(self._weights, _WHAT), _WHAT)
        weights = members.own(whole, _WHAT)
        eligible = None if weights.min() > 0 else np.flatnonzero(weights)
        if eligible is not None and len(weights := weights[eligible]) == 0:
            raise ValueError(f"{_WHAT} are all zero in the reader's subset")

        def samples_at(picks: Indices) -> Indices:
            return members.at(picks if eligible is None else blocks.replace(picks, eligible.take))

        if not self._replacement:
            return samples_at(self._race(weights, ctx))
        picks, corrections = self._invert_cdf(self._mass(weights), members.size, ctx)
        return samples_at(picks), corrections

    def _mass(self, weights: NDArray[Any]) -> Floats:
        """Scaled so that the largest is 1, which keeps the power and the sum from overflowing."""
        if self._alpha == 1:
            mass: Floats = np.divide(weights, float(weights.max()), dtype=np.float64)
            return mass
        logs = blocks.computed(
            len(weights), np.float64, lambda part: self._alpha * portable.log(weights[part])
        )
        largest = logs.max()
        return blocks.replace(logs, lambda some: portable.exp(some - largest))

    def _invert_cdf(self, mass: Floats, size: int, ctx: Context) -> tuple[Indices, Floats]:
        cdf = np.cumsum(mass)
        search = native.RunningTotal(cdf)
        draws = portable.uniform(ctx.rng, self._count or size)
        picks = np.empty(len(draws), np.int64)

        def pick(part: slice) -> None:
            picks[part] = search.find(draws[part] * cdf[-1])
            corrections = cdf[-1] / (size * mass.take(picks[part]))
            if self._beta != 1:
                corrections = portable.exp(self._beta * portable.log(corrections))
            draws[part] = corrections

        blocks.in_blocks(len(draws), pick)
        return picks, draws

    def _race(self, weights: NDArray[Any], ctx: Context) -> Indices:
        """Exponential clocks with these rates ring in the order of successive weighted draws."""
        count = self._count or len(weights)
        if count > len(weights):
            raise ValueError(
                f"epoch_size is {count}, but only {len(weights)} samples have a positive weight; "
                "lower it, or pass replacement=True"
            )
        draws = portable.uniform(ctx.rng, len(weights))

        def to_log_times(part: slice) -> None:
            waits = -portable.log(draws[part])
            draws[part] = portable.log(waits) - self._alpha * portable.log(weights[part])

        blocks.in_blocks(len(draws), to_log_times)
        return portable.argsort(draws)[:count]
