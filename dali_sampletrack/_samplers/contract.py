"""The contract between the iterator and any sampler."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import inputs, portable
from .portable import Indices


@dataclass(frozen=True)
class Context:
    """What a sampler is told about the epoch. It is the same on every rank."""

    epoch: int
    size: int
    global_batch_size: int
    rng: np.random.Generator


Sampler = Callable[[Context], Any]


def draw(
    sampler: Sampler, *, seed: int, epoch: int, size: int, global_batch_size: int
) -> tuple[Indices, NDArray[np.float32] | None]:
    """The epoch's checked order and its weights, in arrays that the sampler can't change later."""
    if not callable(sampler):
        raise TypeError(
            f"a sampler must be callable as sampler(ctx), and {type(sampler).__name__} is not; "
            "for a fixed order, pass lambda ctx: order"
        )
    seed, epoch = inputs.integer(seed, "seed", 0), inputs.integer(epoch, "epoch", 0)
    result = sampler(Context(epoch, size, global_batch_size, portable.generator(seed, epoch)))
    order, weights = result if _is_pair(result) else (result, None)
    indices = _checked_order(order, size, f"the sampler's order for epoch {epoch}")
    if weights is None:
        return indices, None
    what = f"the sampler's weights for epoch {epoch}"
    return indices, _checked_weights(weights, len(indices), what)


def _is_pair(result: Any) -> bool:
    """Tells `(indices, weights)` from a tuple of two indices."""
    if not isinstance(result, tuple) or len(result) != 2:
        return False
    return not np.isscalar(result[0]) and getattr(result[0], "ndim", 1) != 0


def _checked_order(order: Any, size: int, what: str) -> Indices:
    indices = inputs.vector(order, what)
    if indices.dtype.kind not in "iu":
        hint = "; np.flatnonzero turns a mask into indices" if indices.dtype == bool else ""
        raise TypeError(f"{what} must hold 64-bit or narrower integers, not {indices.dtype}{hint}")
    if int(indices.min()) < 0 or int(indices.max()) >= size:
        outside = indices.astype(np.uint64) >= size
        inputs.refuse(outside, indices, f"{what} must stay in the range 0 to {size - 1}")
    return np.array(indices, dtype=np.int64, order="C")


def _checked_weights(weights: Any, count: int, what: str) -> NDArray[np.float32]:
    values = inputs.valid_weights(weights, what)
    if len(values) != count:
        raise ValueError(
            f"{what} have {len(values)} entries, but its order has {count}; "
            "return one weight per position in the order, such as weights[indices]"
        )
    inputs.refuse(values > np.finfo(np.float32).max, values, f"{what} must fit in float32")
    narrowed = values.astype(np.float32)
    if not narrowed.any():
        raise ValueError(f"{what} are all zero in float32; the largest is {values.max()}")
    return narrowed
