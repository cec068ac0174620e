"""The contract between the iterator and any sampler."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import natural
from .._data.subset import Runs
from . import blocks, inputs, portable
from .portable import Indices

T = TypeVar("T", bound=np.generic)


@dataclass(frozen=True)
class Context:
    """What a sampler of your own is told about the epoch. It is the same on every rank.

    The sampler returns `indices` or `(indices, weights)`. The indices may repeat and be of any
    length but 0. The weights go with them position by position, and reach the batch as float32.
    They must be finite, not negative and not all zero.

    Attributes:
        epoch: The epoch that the order is for.
        size: The number of samples in the dataset.
        global_batch_size: The batch size times the number of shards.
        rng: A generator that is keyed by the reader's seed and the epoch. NumPy may change what its
            methods return between releases, so resume under the same NumPy, or use only
            `rng.bit_generator.random_raw`.
        seed: The reader's seed.
    """

    epoch: int
    size: int
    global_batch_size: int
    rng: np.random.Generator
    seed: int = 0
    _subset: Runs | None = field(default=None, repr=False, compare=False)
    _part_sizes: Sequence[int] = field(default=(), repr=False, compare=False)

    @cached_property
    def indices(self) -> Indices:
        """The samples that may be drawn: the reader's subset in its order, or else all."""
        return np.arange(self.size) if self._subset is None else self._subset.indices()


Sampler = Callable[[Context], Any]


def runs_of(ctx: Context) -> Runs | None:
    """The subset. A program may call a sampler itself, with any object that has those members."""
    if isinstance(ctx, Context):
        return ctx._subset  # noqa: SLF001
    return Runs.of(np.asarray(ctx.indices)) if hasattr(ctx, "indices") else None


def part_sizes_of(ctx: Context) -> Sequence[int]:
    """Of the reader's dataset, if they are known."""
    return getattr(ctx, "_part_sizes", ())


def selects(sampler: Sampler) -> bool:
    """Whether it gives the order of all epochs at once, and need not draw each one whole.

    Such a class defines `_selection(ctx)` beside `__call__`. A subclass that defines only the
    latter draws its own way.
    """
    names = {"_selection", "__call__"}
    return "_selection" in next(own for own in map(vars, type(sampler).__mro__) if names & {*own})


class Members:
    """Lets a sampler draw as if the subset were the whole dataset."""

    def __init__(self, ctx: Context) -> None:
        runs = runs_of(ctx)
        self._indices = None if runs is None else runs.indices()
        self._dataset_size = ctx.size
        self.size = ctx.size if self._indices is None else len(self._indices)

    def own(self, values: NDArray[T], what: str) -> NDArray[T]:
        """Of an array with an entry for each sample of the dataset."""
        inputs.check_size(len(values), self._dataset_size, what)
        return values if self._indices is None else values[self._indices]

    def at(self, places: Indices) -> Indices:
        """It overwrites `places`."""
        return places if self._indices is None else blocks.replace(places, self._indices.take)


def context(
    *,
    seed: int,
    epoch: int,
    size: int,
    global_batch_size: int,
    subset: Runs | None = None,
    part_sizes: Sequence[int] = (),
) -> Context:
    seed, epoch = natural("seed", seed), natural("epoch", epoch)
    return Context(
        epoch, size, global_batch_size, portable.generator(seed, epoch), seed, subset, part_sizes
    )


def draw(sampler: Sampler, **facts: Any) -> tuple[Indices, NDArray[np.float32] | None]:
    """The epoch's checked order and its weights, in arrays that the sampler can't change later.

    `facts` are the arguments of `context`.
    """
    ctx = context(**facts)
    result = sampler(ctx)
    order, weights = result if _is_pair(result) else (result, None)
    indices = _checked_order(order, ctx, f"the sampler's order for epoch {ctx.epoch}")
    if weights is None:
        return indices, None
    what = f"the sampler's weights for epoch {ctx.epoch}"
    return indices, _checked_weights(weights, len(indices), what)


def _is_pair(result: Any) -> bool:
    """Tells `(indices, weights)` from a tuple of two indices."""
    if not isinstance(result, tuple) or len(result) != 2:
        return False
    return not np.isscalar(result[0]) and getattr(result[0], "ndim", 1) != 0


def _checked_order(order: Any, ctx: Context, what: str) -> Indices:
    size = ctx.size
    indices = inputs.vector(order, what)
    if indices.dtype.kind not in "iu":
        hint = "; np.flatnonzero turns a mask into indices" if indices.dtype == bool else ""
        raise TypeError(f"{what} must hold 64-bit or narrower integers, not {indices.dtype}{hint}")
    if int(indices.min()) < 0 or int(indices.max()) >= size:
        outside = indices.astype(np.uint64) >= size
        inputs.refuse(outside, indices, f"{what} must stay in the range 0 to {size - 1}")
    indices = np.array(indices, dtype=np.int64, order="C")
    if subset := runs_of(ctx):
        rule = f"{what} must stay in the reader's subset, which is ctx.indices"
        inputs.refuse(~subset.holds(indices), indices, rule)
    return indices


def _checked_weights(weights: Any, count: int, what: str) -> NDArray[np.float32]:
    values, greatest = inputs.valid_weights(weights, what)
    if len(values) != count:
        raise ValueError(
            f"{what} have {len(values)} entries, but its order has {count}; "
            "return one weight per position in the order, such as weights[indices]"
        )
    if greatest > (most := float(np.finfo(np.float32).max)):
        inputs.refuse(values > most, values, f"{what} must fit in float32")
    narrowed = values.astype(np.float32)
    if np.float32(greatest) == 0:
        raise ValueError(f"{what} are all zero in float32; the largest is {values.max()}")
    return narrowed
