import itertools
import json
from collections import Counter

import numpy as np
import pytest
from scipy import stats
from support.places import FIXTURES

import dali_sampletrack as st

GOLDEN = json.loads((FIXTURES / "order_golden.json").read_text())
ALPHA = 1e-3


def documented_order(size, seed, epoch, position):
    """The algorithm in docs/stored-formats.md, transcribed."""
    word, golden, c1, c2 = 2**64, 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB

    def mix(x):
        x = (x ^ x >> 30) * c1 % word
        x = (x ^ x >> 27) * c2 % word
        return x ^ x >> 31

    def f(half, key):
        x = (half + key) * c1 % word
        return (x ^ x >> 32) * c2 % word >> 32

    state = 0
    for part in (seed, epoch, size):
        state = mix((state + golden) % word ^ part)
    keys = [mix((state + i * golden) % word) for i in range(1, 25)]
    bits = max(8, (size - 1).bit_length())
    lows, highs = 2 ** (bits // 2), 2 ** (bits - bits // 2)
    while True:
        high, low = divmod(position, lows)
        for first, second in zip(keys[::2], keys[1::2], strict=True):
            high = (high + f(low, first)) % highs
            low = (low + f(high, second)) % lows
        if (position := high * lows + low) < size:
            return position


def is_odd(permutation):
    seen, cycles = set(), 0
    for start in range(len(permutation)):
        cycles += start not in seen
        while start not in seen:
            seen.add(start)
            start = permutation[start]
    return (len(permutation) - cycles) % 2


def test_it_is_a_permutation_at_every_small_size_and_around_powers_of_two():
    for size in [*range(301), *(2**k + d for k in range(9, 22) for d in (-1, 0, 1))]:
        order = st.order(size, seed=size % 7, epoch=size % 3)
        assert order.dtype == np.int64
        np.testing.assert_array_equal(np.sort(order), np.arange(size))


@pytest.mark.parametrize("size", [2**k + d for k in (31, 32, 33, 53, 62) for d in (-1, 0, 1)])
def test_huge_orders_are_distinct_and_in_range(size):
    tail = st.order(size, 1, start=-5000)
    assert len(set(tail.tolist())) == 5000
    assert 0 <= tail.min() < size // 100 and size - size // 100 < tail.max() < size


@pytest.mark.parametrize("case", GOLDEN, ids=lambda case: str(case["size"]))
def test_golden_vectors(case):
    size, seed, epoch, start = (case[key] for key in ("size", "seed", "epoch", "start"))
    positions = range(start, start + len(case["order"]))
    assert st.order(size, seed, epoch, start, positions.stop).tolist() == case["order"]
    assert [documented_order(size, seed, epoch, p) for p in positions] == case["order"]


@pytest.mark.parametrize("varying", ["seed", "epoch"])
def test_all_120_orders_of_five_are_equally_likely(varying):
    draws = (st.order(5, **{"seed": 0, varying: i}) for i in range(24_000))
    counts = Counter(tuple(order.tolist()) for order in draws)
    assert set(counts) == set(itertools.permutations(range(5)))
    assert stats.chisquare(list(counts.values())).pvalue > ALPHA


@pytest.mark.parametrize("size", [7, 255, 256, 257, 512, 1024])
def test_odd_and_even_permutations_are_equally_likely(size):
    odd = sum(is_odd(st.order(size, seed).tolist()) for seed in range(400))
    assert stats.binomtest(odd, 400).pvalue > ALPHA


@pytest.mark.parametrize("size", [256, 1000, 4096])
@pytest.mark.parametrize("lag", [1, 2, 16, 64])
def test_neighbouring_positions_hold_unrelated_samples(size, lag):
    orders = np.stack([st.order(size, seed) for seed in range(100)])
    gaps = (orders[:, lag:] - orders[:, :-lag]) % size
    assert stats.chisquare(np.bincount(gaps.ravel(), minlength=size)[1:]).pvalue > ALPHA


@pytest.mark.parametrize(
    ("a", "b"), [((0, 0), (1, 0)), ((0, 0), (0, 1)), ((1, 0), (0, 1)), ((5, 2), (5 + 2**32, 2))]
)
def test_seeds_and_epochs_are_independent(a, b):
    first, second = st.order(65_536, *a), st.order(65_536, *b)
    assert (first == second).sum() < 10
    for cells in (first // 4096 * 16 + second // 4096, first % 16 * 16 + second % 16):
        assert stats.chi2_contingency(np.bincount(cells).reshape(16, 16)).pvalue > ALPHA


@pytest.mark.parametrize(
    ("start", "stop"), [(0, 0), (3, 40), (90, 500), (-7, None), (50, 20), (200, None)]
)
def test_start_and_stop_are_a_slice(start, stop):
    np.testing.assert_array_equal(st.order(100, 3, 2, start, stop), st.order(100, 3, 2)[start:stop])


@pytest.mark.parametrize(
    ("arguments", "error", "name"),
    [
        ((-1, 0), ValueError, "size"),
        ((5, -1), ValueError, "seed"),
        ((5, 2**63), ValueError, "seed"),
        ((5, None), TypeError, "seed"),
        ((5, 0, 1.5), TypeError, "epoch"),
    ],
)
def test_bad_arguments(arguments, error, name):
    with pytest.raises(error, match=name):
        st.order(*arguments)
