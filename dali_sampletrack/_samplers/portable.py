"""Randomness and arithmetic that give the same bits on every machine and NumPy release.

Every rank draws the order by itself, and a resumed job draws it again, perhaps elsewhere. NumPy
promises a stable stream only for its bit generators, not for `Generator` methods; its `log`, `exp`
and `power` round differently from one CPU to the next; and `sum` is free to regroup. So this module
uses the raw stream, sorting, and single IEEE 754 operations. Changing it changes released orders.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.binding import native
from . import blocks

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

_SIGN = np.int64(-(2**63))


def generator(seed: int, epoch: int) -> np.random.Generator:
    # Fixed-width words: given [seed, epoch], NumPy would seed (2**32, 0) exactly like (0, 1).
    words = [seed & 0xFFFFFFFF, seed >> 32, epoch & 0xFFFFFFFF, epoch >> 32]
    return np.random.Generator(np.random.PCG64(np.random.SeedSequence(words)))


def uniform(rng: np.random.Generator, count: int) -> Floats:
    """Values strictly between 0 and 1."""
    bits = rng.bit_generator.random_raw(count)
    return blocks.replace(bits.view(np.float64), _to_uniform)


def _to_uniform(bits: Floats) -> Floats:
    return ((bits.view(np.uint64) >> np.uint64(12)).view(np.int64) + 0.5) * 2.0**-52


def permutation(rng: np.random.Generator, count: int, groups: Any = None) -> Indices:
    """With a natural number for each entry in `groups`, it is then sorted by those, stably."""
    return _argsort(rng.bit_generator.random_raw(count), groups)


def argsort(keys: Floats) -> Indices:
    """A stable one. It overwrites `keys`."""
    return _argsort(blocks.replace(keys.view(np.int64), _ascending_bits).view(np.uint64), None)


def _ascending_bits(floats: Indices) -> Indices:
    bits = (floats.view(np.float64) + 0.0).view(np.int64)  # The sum makes -0.0 a zero.
    flipped: Indices = bits ^ (bits >> 63 | _SIGN)
    return flipped


def _argsort(keys: NDArray[np.uint64], groups: Any) -> Indices:
    """Sorting is several times as fast as argsort, so each index goes in its key's last bits.

    The few keys that are alike without those bits are put in order afterwards.
    """
    count = len(keys)
    last = np.uint64((1 << count.bit_length()) - 1)
    lead = 0 if groups is None else int(groups.max()).bit_length()

    def pack(part: slice) -> Any:
        words = keys[part]
        if lead:
            first = groups[part].astype(np.uint64) << np.uint64(64 - lead)
            words = first | words >> np.uint64(lead)
        return words & ~last | np.arange(part.start, part.stop, dtype=np.uint64)

    packed = blocks.computed(count, np.uint64, pack)
    blocks.sort(packed)
    before, after = packed[:-1], packed[1:]
    ties = np.flatnonzero(
        blocks.computed(len(after), bool, lambda part: (before[part] ^ after[part]) <= last)
    )
    packed &= last
    order: Indices = packed.view(np.int64)
    places = np.union1d(ties, ties + 1)
    tied = order[places]
    order[places] = tied[np.lexsort((keys[tied], groups[tied]) if lead else (keys[tied],))]
    return order


def mean(values: Floats) -> float:
    total = float(np.cumsum(values)[-1])
    return min(max(total / len(values), float(values.min())), float(values.max()))


def log(x: Floats) -> Floats:
    """The natural logarithm of positive, finite values."""
    result = np.array(x, np.float64)
    native.log_in_place(result)
    return result


def exp(x: Floats) -> Floats:
    result = np.array(x, np.float64)
    native.exp_in_place(result)
    return result
