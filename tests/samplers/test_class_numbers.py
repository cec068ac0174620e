"""Class numbers and a mixture's groups, against plain NumPy."""

import hashlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as some

import dali_sampletrack as st
from dali_sampletrack._data.subset import Runs
from dali_sampletrack._samplers import blocks, context, labels
from dali_sampletrack._samplers.mixture import Groups


def texts(numbers):
    return np.array([f"é{number}" * (number % 3) for number in numbers])


SPELLINGS = {
    "integers": lambda n: n - 5,
    "far apart": lambda n: n.astype("u8") << np.uint64(54),
    "bytes wide": lambda n: n.astype("i1"),
    "swapped and strided": lambda n: np.repeat(n, 2).astype(">i2")[::2],
    "bool": lambda n: n % 2 == 0,
    "floats": lambda n: (n // 2).astype("f4") * (n % 2 - 0.5),
    "list": lambda n: n.tolist(),
    "text": texts,
    "bytes": lambda n: n.astype("S3"),
    "list of text": lambda n: texts(n).tolist(),
    "text and numbers": lambda n: ["a", *n.tolist()],
    "objects": lambda n: texts(n).astype(object),
    "numbers as objects": lambda n: n.astype(object),
    "series": lambda n: pd.Series(texts(n)),
    "categories": lambda n: pd.Categorical(n, categories=range(999, -1, -1)),
}


@pytest.mark.parametrize("count", [1, 3, 256, 700])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_classes_are_those_of_unique(monkeypatch, spelling, count):
    """The table is so small that labels collide in it, and the sample so that it misses some."""
    monkeypatch.setattr(labels, "_SAMPLED", 50)
    monkeypatch.setattr(labels, "_SLOT_BITS", 5)
    monkeypatch.setattr(labels, "_COUNTED_AT_ONCE", 700)
    monkeypatch.setattr(blocks, "_BLOCK", 300)
    values = SPELLINGS[spelling](np.random.default_rng(0).integers(count, size=3000))
    expected = np.unique(np.asarray(values), return_inverse=True, return_counts=True)
    for found, wanted in zip(labels.classes(values, "labels"), expected, strict=True):
        assert found.tolist() == wanted.tolist()


@pytest.mark.parametrize(
    ("values", "error", "text"),
    [
        ([0.0, 1.0, np.nan, np.inf], ValueError, r"entry 2 is nan \(2 of 4"),
        (pd.Series(["a", None]), TypeError, "all numbers or all strings"),
        (["a", ["b"]], ValueError, "one-dimensional"),
        (pd.Series([], dtype=object), ValueError, "must not be empty"),
    ],
)
def test_wrong_labels(values, error, text):
    with pytest.raises(error, match=text):
        st.MixtureSampler(values)


def test_more_classes_than_the_table_can_number():
    values = np.random.default_rng(0).permutation(70_000)
    assert np.array_equal(labels.classes(values, "labels").numbers, values)


def test_as_many_classes_as_a_byte_has_values():
    assert "256 classes" in repr(st.BalancedSampler(range(256)))


@given(some.sampled_from([1, 3, 40]), some.sampled_from([0, 1, 20]), some.integers(0, 99))
def test_a_states_hash_is_of_a_groups_longest_runs(run, subset_run, seed):
    rng = np.random.default_rng(seed)
    numbers, indices = np.repeat(rng.integers(4, size=240 // run), run), np.arange(240)
    if subset_run:
        indices = rng.permutation(indices.reshape(-1, subset_run))[2:].ravel()
    subset = Runs.of(indices) if subset_run else None
    ctx = context(seed=0, epoch=0, size=240, global_batch_size=1, subset=subset)
    members = [indices[numbers[indices] == name] for name in np.unique(numbers)]
    stored = [np.array(Runs.of(own) if len(own) else (), "<i8").tobytes() for own in members]
    groups = Groups(st.MixtureSampler(numbers), ctx)
    assert groups.digests == [hashlib.sha256(one).hexdigest()[:8] for one in stored]
    for number, own in enumerate(members):
        if len(own):
            positions = np.arange(len(own))
            groups.mixture([0] * number + [1], len(own)).look_up(0, positions)
            assert sorted(positions) == sorted(own)
