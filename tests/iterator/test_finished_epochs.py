"""However a loop ended, what is read out of a table holds its last epoch."""

import gc
import itertools
import pickle

import numpy as np
import pytest

import dali_sampletrack as st

SIZE, STEPS = 10, 3


@pytest.fixture
def make(numbered):
    def make(**given):
        return st.Iterator(
            st.Reader(st.Dataset(numbered(SIZE)), batch_size=4, seed=7), "x", **given
        )

    return make


def by_break(loader, step):
    for number, batch in enumerate(loader, 1):
        step(batch)
        if number == STEPS:
            break


def by_zip(loader, step):
    for _, batch in zip(range(STEPS), loader, strict=False):
        step(batch)


def as_a_trainer(loader, step):
    batches = iter(loader)
    for _ in range(STEPS):
        step(next(batches))
    return batches


def by_next(loader, step):
    for _ in range(STEPS):
        step(next(loader))


def by_steps(loader, step):
    for batch in itertools.islice(loader.steps(99), STEPS):
        step(batch)


def saved(table, tmp_path):
    table.save(tmp_path / "t.npz")
    return np.load(tmp_path / "t.npz")["weights"]


EXPORTS = {
    "array": lambda table, *_: table.array,
    "frame": lambda table, *_: table.to_frame()["weight"],
    "file": lambda table, folder, _: saved(table, folder),
    "state": lambda table, *_: np.frombuffer(table.state_dict()["columns"]["weights"], "f4"),
    "pickle": lambda table, *_: pickle.loads(pickle.dumps(table)).array,
    "sampler": lambda table, _, make: np.sort(
        [i for b in make(sampler=lambda ctx: table.array.astype(int)) for i in b["index"]]
    ),
}


@pytest.mark.parametrize("loop", [by_break, by_zip, as_a_trainer, by_next, by_steps])
@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize("kept", [True, False])
def test_the_last_epoch_is_committed_once(make, tmp_path, loop, export, kept):
    table = st.SampleWeights(SIZE, init=0, momentum=0.5)
    loader = make(track=table)
    held = loop(loader, lambda batch: table.update(batch["index"], 2.0 * batch["index"]))
    if not kept:
        del loader, held
        gc.collect(0)
    assert EXPORTS[export](table, tmp_path, make).tolist() == list(range(SIZE))
    if kept and export != "sampler":  # Its iterator has committed an epoch of its own.
        assert (loader.epoch, loader.state_dict()["tables"][0]["commits"]) == (1, 1)


def test_the_last_step_still_reads_the_old_values_after_its_update(make):
    table = st.SampleWeights(SIZE)
    for batch in make(track=table):
        table.update(batch["index"], np.zeros(len(batch["index"])))
        assert table[batch["index"]].all() and table.array.all() and not table.seen.any()
    assert table.seen.all()


def test_a_loop_that_was_left_is_exported_whole_and_still_resumes(make, tmp_path):
    table = st.SampleWeights(SIZE, init=0)
    loader = make(track=table)
    for batch in loader:
        table.update(batch["index"], np.ones(4))
        break
    before = loader.state_dict()
    assert saved(table, tmp_path).sum() == table.to_frame()["weight"].sum() == 4
    assert loader.state_dict() == before and before["position"] == 4


def test_another_iterators_sampler_draws_from_a_loop_that_was_left(make):
    table = st.SampleWeights(SIZE, init=0)
    scoring, training = make(track=table), make(sampler=st.WeightedSampler(table))
    for batch in scoring:
        table.update(batch["index"], np.ones(4))
        break
    assert {i for one in training for i in one["index"]} <= set(batch["index"])


def test_two_iterators_epochs_are_not_merged(make):
    table = st.Dynamics(SIZE)
    for _ in range(2):
        by_zip(make(track=table), lambda b: table.update(b["index"], b["x"][:, 0], b["index"] % 2))
    assert table.epochs.tolist() == [2] * SIZE


@pytest.mark.parametrize("kept", [True, False])
def test_a_new_iterator_commits_the_epoch_that_the_last_one_left(make, kept):
    table, loaders = st.SampleWeights(SIZE), []
    for epoch in range(3):
        loaders = [*loaders * kept, make(track=table)]
        for batch in loaders[-1]:
            assert table[batch["index"]].tolist() == [1 + epoch] * 4
            table.update(batch["index"], table[batch["index"]] + 1)
            break


def test_a_last_batch_with_no_update_does_not_hold_back_an_export(make, tmp_path):
    table = st.SampleWeights(SIZE, init=0)
    loader = make(track=table)
    by_next(loader, lambda b: len(b["index"]) == 4 and table.update(b["index"], np.ones(4)))
    assert saved(table, tmp_path).sum() == table.to_frame()["weight"].sum() == 8


def test_a_save_between_a_steps_two_updates_keeps_both_in_their_epoch(make):
    table = st.SampleWeights(SIZE)
    loader = make(track=table)
    for batch in loader:
        for value in (2.0, 4.0):
            table.update(batch["index"], 0 * batch["index"] + value)
            loader.state_dict()
    assert table.array.tolist() == [3] * SIZE


def test_a_sampler_leaves_a_table_to_the_loop_that_is_updating_it(make):
    table = st.SampleWeights(SIZE)
    owner, other = make(track=table), make(sampler=st.WeightedSampler(table, epoch_size=4))
    for batch, _ in zip(owner, other.steps(9), strict=False):
        assert not table.seen.any()
        table.update(batch["index"], batch["index"])
    assert table.seen.all() and table.state_dict()["commits"] == 1


def test_a_sampler_over_a_tables_array_follows_the_table(make):
    table = st.SampleWeights(SIZE)
    loader = make(sampler=st.WeightedSampler(table.array, replacement=False))
    for batch in loader:
        table.update(batch["index"], batch["index"] == 3)
    assert [batch["index"].tolist() for batch in loader] == [[3]]
