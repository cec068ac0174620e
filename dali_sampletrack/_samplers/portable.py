"""Randomness and arithmetic that give the same bits on every machine and NumPy release.

Every rank draws the order by itself, and a resumed job draws it again, perhaps elsewhere. NumPy
promises a stable stream only for its bit generators, not for `Generator` methods; its `log`, `exp`
and `power` round differently from one CPU to the next; and `sum` is free to regroup. So this module
uses the raw stream, sorting, and single IEEE 754 operations. Changing it changes released orders.
"""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

_LN2 = 0.6931471805599453
_ATANH_SERIES = [1 / (2 * k + 1) for k in range(10)]
_EXP_SERIES = [1 / math.factorial(k) for k in range(13)]


def generator(seed: int, epoch: int) -> np.random.Generator:
    # Fixed-width words: given [seed, epoch], NumPy would seed (2**32, 0) exactly like (0, 1).
    words = [seed & 0xFFFFFFFF, seed >> 32, epoch & 0xFFFFFFFF, epoch >> 32]
    return np.random.Generator(np.random.PCG64(np.random.SeedSequence(words)))


def uniform(rng: np.random.Generator, count: int) -> Floats:
    """Values strictly between 0 and 1."""
    bits = rng.bit_generator.random_raw(count) >> np.uint64(12)
    return (bits.astype(np.float64) + 0.5) * 2.0**-52


def permutation(rng: np.random.Generator, count: int) -> Indices:
    return argsort(rng.bit_generator.random_raw(count))


def argsort(keys: NDArray[np.uint64] | Floats) -> Indices:
    """A stable argsort of keys that rarely tie. Without ties, the faster unstable sort agrees."""
    order = np.argsort(keys)
    ordered = keys[order]
    return np.argsort(keys, kind="stable") if (ordered[1:] == ordered[:-1]).any() else order


def mean(values: Floats) -> float:
    total = float(np.cumsum(values)[-1])
    return min(max(total / len(values), float(values.min())), float(values.max()))


def log(x: Floats) -> Floats:
    """The natural logarithm of positive, finite values."""
    mantissa, exponent = np.frexp(x)
    small = mantissa < 0.7071067811865476
    mantissa = np.ldexp(mantissa, small)
    s = (mantissa - 1) / (mantissa + 1)
    result: Floats = 2 * s * _polynomial(_ATANH_SERIES, s * s) + (exponent - small) * _LN2
    return result


def exp(x: Floats) -> Floats:
    x = np.clip(x, -746.0, 709.0)
    doublings = np.rint(x / _LN2)
    near_one = _polynomial(_EXP_SERIES, x - doublings * _LN2)
    with np.errstate(under="ignore"):
        result: Floats = np.ldexp(near_one, doublings.astype(np.int32))
    return result


def _polynomial(coefficients: list[float], x: Floats) -> Floats:
    result = np.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result *= x
        result += coefficient
    return result
