"""Shares in every run of positions, and no repeat until a group is used up."""

import enum
import hashlib
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from support.ranks import joined, loader_of, read

import dali_sampletrack as st
from dali_sampletrack._dali.pipeline_source import PipelineSource
from dali_sampletrack._samplers import draw


def epochs(sampler, size, count=1, seed=7):
    orders = (
        draw(sampler, seed=seed, epoch=e, size=size, global_batch_size=1) for e in range(count)
    )
    return np.concatenate([order for order, _ in orders])


def corpora(folder, *sizes):
    """Sparse files with that many windows."""
    parts = []
    for number, size in enumerate(sizes):
        with (folder / f"{number}.bin").open("wb") as file:
            file.truncate(size * 8)
        parts.append(st.Dataset(folder / f"{number}.bin", dtype="u2", window=4))
    return st.Dataset.concat(parts)


@settings(max_examples=150)
@given(
    groups=some.lists(
        some.tuples(some.integers(1, 40), some.integers(0, 9) | some.floats(0.01, 50)),
        min_size=1,
        max_size=12,
    ).filter(lambda groups: any(share for _, share in groups)),
    epoch_size=some.integers(1, 700),
    seed=some.integers(0, 2**63 - 1),
)
def test_the_guarantees(groups, epoch_size, seed):
    sizes, shares = zip(*groups, strict=True)
    labels = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(sizes)), sizes))
    order = epochs(st.MixtureSampler(labels, shares, epoch_size=epoch_size), len(labels), 5, seed)
    assert len(order) == 5 * epoch_size
    for group, (size, share) in enumerate(groups):
        own = labels[order] == group
        # A run's error is the difference of those at its two ends.
        errors = np.cumsum([0, *own]) - np.arange(len(own) + 1) * share / sum(shares)
        assert np.ptp(errors) < 2 and (share or not own.any())
        for start in range(0, own.sum(), size):
            lap = order[own][start : start + size]
            assert len(set(lap)) == len(lap)


def test_a_group_is_shuffled_anew_each_time_and_by_the_seed():
    sampler = st.MixtureSampler([0] * 20)
    laps = [tuple(lap) for seed in (0, 1) for lap in epochs(sampler, 20, 4, seed).reshape(4, 20)]
    assert len(set(laps)) == 8


@pytest.mark.parametrize("shares", [[1, 1], [3, 1], [7, 3], [9, 1], [63, 1], [1] * 8, [4, 2, 1, 1]])
def test_no_rank_is_kept_to_some_of_the_groups(shares):
    order = epochs(st.MixtureSampler(range(len(shares)), shares, epoch_size=100_000), len(shares))
    for ranks in (2, 4, 8, 10):
        for rank in range(ranks):
            found = np.bincount(order[rank::ranks]) * ranks / len(order)
            np.testing.assert_allclose(found, np.divide(shares, sum(shares)), rtol=0.45)


def test_golden():
    sampler = st.MixtureSampler(np.arange(1000) % 7, [5, 1, 0.25, np.pi, 0, 2, 2], epoch_size=5000)
    assert hashlib.sha256(epochs(sampler, 1000, 3)).hexdigest()[:16] == "07a6493dafb8cb49"


def test_every_spelling_of_the_shares_is_the_same():
    labels = np.array(["web"] * 9 + ["code"] * 5)
    spellings = [
        [3, 7],
        (0.3, 0.7),
        np.float32([0.3, 0.7]),
        [30, 70],
        {"web": 0.7, "code": 0.3},
        pd.Series({"web": 7, "code": 3}),
        [3 / 11, 7 / 11],
        [float(Fraction(3, 17)), 7 / 17],
    ]
    orders = [epochs(st.MixtureSampler(labels, shares), 14, 10) for shares in spellings]
    assert all(order.tolist() == orders[0].tolist() for order in orders)
    assert ((orders[0] < 9).reshape(-1, 10).sum(axis=1) == 7).all()
    copy = pickle.loads(pickle.dumps(st.MixtureSampler(labels, [3, 7])))
    assert epochs(copy, 14, 10).tolist() == orders[0].tolist()
    copy._group_of = copy._group_of.astype(np.intp)  # As f34267f pickled it.
    assert epochs(copy, 14, 10).tolist() == orders[0].tolist()


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_equal_classes_in_every_batch(numbered, ranks):
    labels = np.array([0] * 40 + [1] * 6 + [2] * 2)
    loader = loader_of(st.Dataset(numbered(48)), ranks=ranks, sampler=st.MixtureSampler(labels))
    assert [np.bincount(labels[joined(step)]).tolist() for step in loader.steps(20)] == [
        [2] * 3
    ] * 20


@pytest.mark.parametrize("pad", [True, False])
def test_it_resumes_on_any_number_of_ranks_at_any_step(tmp_path, pad):
    dataset = corpora(tmp_path, 23, 5)

    def job(ranks, shares=(0.7, 0.3)):
        sampler = st.MixtureSampler(dataset, shares, epoch_size=24 if pad else 18)
        return loader_of(
            dataset,
            ranks=ranks,
            global_batch=18 if pad else 12,
            sampler=sampler,
            pad_last_batch=pad,
        )

    expected = epochs(st.MixtureSampler(dataset, [7, 3]), 28, 9).tolist()
    first, done = job(2), 0
    for _ in range(5):
        done += len(read(first.steps(1)))
        resumed = job(3)
        resumed.load_state_dict(first.state_dict())
        rest = read(resumed.steps(3)).tolist()
        assert rest == expected[done : done + len(rest)]
    next(first.steps(1 + pad)), next(first.steps(1))
    # A released state does not hold its shares, so it goes on only with the same ones.
    released = {**first.state_dict(), "version": 2}
    with pytest.raises(ValueError, match="another order"):
        job(1, [1, 1]).load_state_dict(released)
    (resumed := job(3)).load_state_dict(released)
    assert read(resumed.steps(3)).tolist() == read(first.steps(3)).tolist()


def test_a_trillion_windows_are_never_listed_and_epochs_need_no_seek(tmp_path, monkeypatch):
    size = 10**12
    dataset = corpora(tmp_path, size - 1000, 1000)
    split = range(500, size - 500)
    loader = loader_of(
        dataset, global_batch=10, subset=split, sampler=st.MixtureSampler(dataset, [7, 3])
    )
    assert len(loader) == (size - 1000) // 10
    next(loader)
    state = {**loader.state_dict(), "position": size - 1020}
    loader.load_state_dict(state)
    found = [*loader.steps(1)]
    monkeypatch.setattr(PipelineSource, "seek", None)
    found += loader.steps(5)
    assert loader.epoch == 1 and all(index in split for index in read(found).tolist())
    assert [int((joined(step) >= size - 1000).sum()) for step in found] == [3] * 6


def test_a_subclass_is_called(numbered):
    class Sorted(st.MixtureSampler):
        def __call__(self, ctx):
            return np.sort(super().__call__(ctx))

    loader = loader_of(st.Dataset(numbered(10)), sampler=Sorted(np.arange(10) % 2))
    assert read(loader).tolist() == list(range(10))


def test_what_does_not_match_is_an_error(tmp_path, numbered):
    dataset = corpora(tmp_path, 7, 5)
    for groups, shares, error, message in [
        (dataset, [1, 1, 1], ValueError, r"3 share\(s\) for 2 group"),
        ([0, 1, 2], [1, 1], ValueError, r"2 share\(s\) for 3 group"),
        (["a", "b"], {"a": 1, "c": 1}, ValueError, r"keys \['a', 'c'\].*\['a', 'b'\]"),
        ([1, 2], pd.Series({"2": 9, "1": 1}), ValueError, "keys"),
        (dataset, [1, -1], ValueError, "not be negative"),
        (dataset, [0, 0], ValueError, "all zero"),
        (dataset, [1, np.nan], ValueError, "finite"),
        (dataset, [1, 1e-12], ValueError, "give it 0"),
        (dataset, {0.7, 0.3}, TypeError, "not a set"),
        (st.Dataset(numbered(3)), None, TypeError, "Dataset.concat.*dataset.labels"),
        ([dataset, dataset], None, TypeError, "Dataset.concat"),
    ]:
        with pytest.raises(error, match=message):
            st.MixtureSampler(groups, shares)
    with pytest.raises(ValueError, match="3 entries, but the dataset has 12"):
        loader_of(dataset, sampler=st.MixtureSampler([0, 1, 1]))
    with pytest.raises(ValueError, match=r"group 1 has a share.*subset has none"):
        loader_of(dataset, subset=range(6), sampler=st.MixtureSampler(dataset, [1, 1]))
    with pytest.warns(UserWarning, match="no sample of the group 1"):
        loader_of(dataset, subset=range(6), sampler=st.MixtureSampler(dataset))
    swapped = st.Dataset.concat([st.Dataset(numbered(count)) for count in (5, 7)])
    with pytest.raises(ValueError, match=r"\[5, 7\] samples.*\[7, 5\]"):
        loader_of(dataset, sampler=st.MixtureSampler(swapped))


def test_a_stand_in_is_of_a_group_that_has_a_share(tmp_path):
    for i in range(12):
        np.save(tmp_path / f"{i:02}.npy", np.full((1, 1), i))
    dataset = st.Dataset(tmp_path)
    for i in range(6, 11):
        (tmp_path / f"{i:02}.npy").unlink()
    sampler = st.MixtureSampler(np.arange(12) // 6, [0, 1])
    loader = loader_of(dataset, global_batch=1, sampler=sampler, on_error="mask")
    assert {int(batch["index"][0]) for (batch,) in loader} == {11}


@pytest.mark.parametrize("kind", [list, tuple, iter, lambda labels: np.array(labels, object)])
def test_labels_that_are_enums_go_by_their_text(kind):
    pet = enum.Enum("Pet", {"DOG": "dog", "CAT": "cat"}, type=str)
    sampler = st.MixtureSampler(kind([pet.DOG, pet.CAT, "dog"]), {pet.CAT: 1, "dog": 3})
    assert sampler.group_of([0, 1, 2]).tolist() == ["dog", "cat", "dog"]


@pytest.mark.parametrize("sampler", [st.MixtureSampler, st.BalancedSampler])
@pytest.mark.parametrize("kind", [list, tuple, pd.Series, lambda labels: np.array(labels, object)])
@pytest.mark.parametrize("other", [float("nan"), None])
def test_a_missing_label_among_texts_is_no_class(sampler, kind, other):
    with pytest.raises(TypeError, match=r"all strings, but entry 2 is (nan|None);"):
        sampler(kind(["cat", "dog", other, "cat"]))
