"""The built-in samplers' draws in plain NumPy. They define the orders, which never change.

The tests hold the samplers to these, and `draws` times both.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Generator = np.random.Generator

_LN2 = 0.6931471805599453


def _polynomial(coefficients: list[float], x: Array) -> Array:
    result = np.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result *= x
        result += coefficient
    return result


def log(x: Array) -> Array:
    mantissa, exponent = np.frexp(x)
    small = mantissa < 0.7071067811865476
    mantissa = np.ldexp(mantissa, small)
    s = (mantissa - 1) / (mantissa + 1)
    series = [1 / (2 * k + 1) for k in range(10)]
    return 2 * s * _polynomial(series, s * s) + (exponent - small) * _LN2


def exp(x: Array) -> Array:
    x = np.clip(x, -746.0, 709.0)
    doublings = np.rint(x / _LN2)
    near_one = _polynomial([1 / math.factorial(k) for k in range(13)], x - doublings * _LN2)
    with np.errstate(under="ignore"):
        return np.ldexp(near_one, doublings.astype(np.int32))


def _uniform(rng: Generator, count: int) -> Array:
    bits = rng.bit_generator.random_raw(count) >> np.uint64(12)
    return (bits.astype(np.float64) + 0.5) * 2.0**-52


def _argsort(keys: Array) -> Array:
    order = np.argsort(keys)
    ordered = keys[order]
    return np.argsort(keys, kind="stable") if (ordered[1:] == ordered[:-1]).any() else order


def _permutation(rng: Generator, count: int) -> Array:
    return _argsort(rng.bit_generator.random_raw(count))


def weighted(
    rng: Generator, whole: Array, alpha: float = 1, beta: float = 1
) -> tuple[Array, Array]:
    eligible = np.flatnonzero(whole)
    weights = whole.astype(np.float64)[eligible]
    if alpha == 1:
        mass = weights / weights.max()
    else:
        log_mass = alpha * log(weights)
        mass = exp(log_mass - log_mass.max())
    cdf = np.cumsum(mass)
    targets = _uniform(rng, len(whole)) * cdf[-1]
    ascending = np.argsort(targets)
    picks = np.empty(len(targets), np.int64)
    picks[ascending] = np.searchsorted(cdf, targets[ascending])
    corrections = cdf[-1] / (len(whole) * mass[picks])
    return eligible[picks], corrections if beta == 1 else exp(beta * log(corrections))


def without_replacement(rng: Generator, whole: Array, alpha: float = 1) -> tuple[Array, None]:
    eligible = np.flatnonzero(whole)
    waits = -log(_uniform(rng, len(eligible)))
    return eligible[_argsort(log(waits) - alpha * log(whole.astype(np.float64)[eligible]))], None


def balanced(rng: Generator, classes: Array) -> tuple[Array, None]:
    size, counts = len(classes), np.bincount(classes)
    counts = counts[counts > 0]
    shuffled = _permutation(rng, size)
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    share, spare = divmod(size, len(counts))
    quotas = np.full(len(counts), share)
    quotas[_permutation(rng, len(counts))[:spare]] += 1
    owner = np.repeat(np.arange(len(counts)), quotas)
    turn = np.arange(size) - (np.cumsum(quotas) - quotas)[owner]
    picks = by_class[(np.cumsum(counts) - counts)[owner] + turn % counts[owner]]
    return picks[_permutation(rng, size)], None


def bucket(rng: Generator, lengths: Array, batch_size: int) -> tuple[Array, None]:
    shuffled, count = _permutation(rng, len(lengths)), len(lengths) // batch_size
    if count == 0:
        return shuffled, None
    whole, short = np.split(shuffled, [count * batch_size])
    pools = map(np.ravel, np.array_split(whole.reshape(count, -1), -(-count // 32)))
    ordered = [pool[np.argsort(lengths[pool], kind="stable")] for pool in pools]
    batches = np.concatenate(ordered).reshape(count, -1)
    return np.concatenate([batches[_permutation(rng, count)].ravel(), short]), None


def pruning(rng: Generator, losses: Array, ratio: float = 0.5) -> tuple[Array, Array]:
    losses = losses.astype(np.float64)
    mean = min(max(np.cumsum(losses)[-1] / len(losses), losses.min()), losses.max())
    easy = np.flatnonzero(losses < mean)
    easy = easy[_permutation(rng, len(easy))]
    kept = int(len(easy) * (1 - ratio) + _uniform(rng, 1)[0])
    weights = np.ones(len(losses))
    weights[easy[:kept]] = 1 / (1 - ratio)
    weights[easy[kept:]] = 0
    order = np.flatnonzero(weights)
    order = order[_permutation(rng, len(order))]
    return order, weights[order]
