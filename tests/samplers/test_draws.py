"""The draws are those of plain NumPy, bit for bit, however the work is divided."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from support.pipelines import python

import dali_sampletrack as st
from benchmarks import draws, plain_draws
from dali_sampletrack._base.binding import native
from dali_sampletrack._samplers import blocks, context, portable


@pytest.fixture(params=[1, 2, 5], ids="{} threads".format)
def small_blocks(request, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK", 100)
    monkeypatch.setattr(blocks, "_threads", lambda entries: request.param)


def assert_same(sampler, plain, size):
    facts = {"seed": size, "epoch": 1, "size": size, "global_batch_size": draws.BATCH_SIZE}
    drawn = sampler(context(**facts))
    expected = plain(context(**facts).rng)
    for a, b in zip(drawn if isinstance(drawn, tuple) else (drawn, None), expected, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize("size", [1, 2, 255, 256, 20_001])
def test_every_sampler(small_blocks, size):
    for sampler, plain in draws.cases(size).values():
        assert_same(sampler, plain, size)


def test_awkward_inputs(small_blocks):
    rng, size = np.random.default_rng(0), 9000
    weights = 10.0 ** rng.integers(-300, 300, size) * (rng.random(size) < 0.7)
    for alpha in (1, 0, -0.01, 3):
        sampler = st.WeightedSampler(weights, alpha=alpha, beta=0.5)
        assert_same(sampler, lambda r, a=alpha: plain_draws.weighted(r, weights, a, 0.5), size)
        sampler = st.WeightedSampler(weights, alpha=alpha, replacement=False)
        assert_same(
            sampler, lambda r, a=alpha: plain_draws.without_replacement(r, weights, a), size
        )
    for classes in (np.zeros(size, int), np.arange(size), rng.geometric(0.01, size)):
        assert_same(
            st.BalancedSampler(classes), lambda r, c=classes: plain_draws.balanced(r, c), size
        )
    for lengths in (rng.random(size).round(1), rng.integers(0, 3, size) * 2.0**31, np.zeros(size)):
        assert_same(
            st.BucketSampler(lengths), lambda r, n=lengths: plain_draws.bucket(r, n, 256), size
        )


def test_log_and_exp():
    rng = np.random.default_rng(0)
    x = rng.integers(1, 0x7FF0 << 48, 200_000).view(np.float64)
    x = np.concatenate([x, [5e-324, 1, 0.7071067811865476, 0.7071067811865475], rng.random(9999)])
    assert portable.log(x).tobytes() == plain_draws.log(x).tobytes()
    y = np.concatenate([rng.uniform(-800, 800, 200_000), [0, -0.0, np.inf, -np.inf], np.log(x)])
    assert portable.exp(y).tobytes() == plain_draws.exp(y).tobytes()


@given(some.lists(some.sampled_from([0.0, -0.0, 1, 1 + 2**-52, -1, -1 - 2**-52, np.inf, 5e-324])))
def test_keys_that_differ_only_in_their_last_bits(keys):
    keys = np.array(keys, float)
    assert portable.argsort(keys.copy()).tolist() == np.argsort(keys, kind="stable").tolist()


@given(some.lists(some.sampled_from([0, 1e-300, 1e-17, 0.1, 1]), max_size=60))
def test_targets_on_and_beside_the_running_totals(masses):
    totals = np.cumsum([*masses, 1.0, *masses])
    targets = np.concatenate([totals, np.nextafter(totals, 0), np.nextafter(totals, totals[-1])])
    found = native.RunningTotal(totals).find(targets)
    assert found.tolist() == np.searchsorted(totals, targets).tolist()


def test_a_large_draw_in_a_thread_that_outlives_the_main_one():
    program = """
import threading, numpy as np
from dali_sampletrack._samplers import blocks
def draw():
    threading.main_thread().join()
    print(blocks.replace(np.ones(1 << 21), lambda some: some + 1).sum())
threading.Thread(target=draw).start()
"""
    assert float(python("-c", program).stdout) == 2 << 21
