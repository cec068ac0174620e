"""An equal share of the epoch for every class."""

from typing import Any

import numpy as np

from .._base.mistakes import spell_checked
from . import blocks, portable
from .contract import Context, Members
from .labels import classes
from .portable import Indices

_WHAT = "BalancedSampler's labels"


class BalancedSampler:
    """Gives every class the same number of an epoch's positions, to within one.

    The epoch is as long as the dataset, or the subset. A large class contributes a fresh random
    choice, and a small one repeats its samples evenly. `MixtureSampler(labels)` also balances every
    batch, and takes other shares and epoch lengths.

    Args:
        labels: One class per sample, as numbers or strings.
    """

    @spell_checked
    def __init__(self, labels: Any) -> None:
        self._classes = classes(labels, _WHAT).numbers

    def __repr__(self) -> str:
        count = int(self._classes.max()) + 1
        return f"<BalancedSampler of {len(self._classes):,} samples in {count:,} classes>"

    def __call__(self, ctx: Context) -> Indices:
        members = Members(ctx)
        size, numbers = members.size, members.own(self._classes, _WHAT)
        counts = np.bincount(numbers)
        counts = counts[counts > 0]
        by_class = portable.permutation(ctx.rng, size, numbers)

        share, spare = divmod(size, len(counts))
        quotas = np.full(len(counts), share)
        quotas[portable.permutation(ctx.rng, len(counts))[:spare]] += 1

        ends, firsts = np.cumsum(quotas), np.cumsum(counts) - counts

        def pick(part: slice) -> Any:
            """Each class's positions go round its members."""
            places = np.arange(part.start, part.stop)
            low, high = np.searchsorted(ends, places[[0, -1]], "right")
            owners = slice(low, high + 1)
            runs = np.diff(np.minimum(ends[owners], part.stop), prepend=part.start)
            turns = places - np.repeat(ends[owners] - quotas[owners], runs)
            turns %= np.repeat(counts[owners], runs)
            return by_class.take(np.repeat(firsts[owners], runs) + turns)

        picks = blocks.computed(size, np.int64, pick)
        return members.at(blocks.replace(portable.permutation(ctx.rng, size), picks.take))
