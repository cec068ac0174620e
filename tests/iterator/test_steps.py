"""Training by steps."""

import numpy as np
import pytest
from support.interrupting import Interrupt, at_every_point
from support.ranks import loader_of, read

import dali_sampletrack as st

SIZE = 16
EPOCHS = np.concatenate([st.order(SIZE, 7, epoch) for epoch in range(9)])


@pytest.fixture
def dataset(numbered):
    return st.Dataset(numbered(SIZE))


@pytest.mark.parametrize("count", [1, 2, 3, 7])
@pytest.mark.parametrize("pad", [True, False])
def test_calls_go_on_from_each_other_across_epochs(dataset, count, pad):
    loader = loader_of(dataset, pad_last_batch=pad)
    assert len(loader.steps(count)) == count and list(loader.steps(0)) == []
    calls = [list(loader.steps(count)) for _ in range(3)]
    assert [*map(len, calls)] == [count] * 3
    found = read(step for call in calls for step in call)
    assert found.tolist() == EPOCHS[: len(found)].tolist()
    assert loader.epoch == len(found) // SIZE


def test_a_break_or_a_resume_keeps_the_place(dataset):
    loader = loader_of(dataset)
    first = [next(loader.steps(9)), *loader.steps(3)]
    resumed = loader_of(dataset, ranks=2)
    resumed.load_state_dict(loader.state_dict())
    assert read([*first, *resumed.steps(5)]).tolist() == EPOCHS[: 3 * SIZE].tolist()


def test_tables_are_committed_after_the_last_update_and_steer_the_next_epoch(dataset):
    losses = st.SampleWeights(SIZE)
    loader = loader_of(dataset, track=losses, sampler=st.WeightedSampler(losses, replacement=False))
    for (batch,) in loader.steps(3):
        assert losses.array.tolist() == [1] * SIZE
        losses.update(batch["index"], 2.0 * (batch["index"] < 4), valid=batch["valid"])
    assert losses.array.tolist() == [2] * 4 + [0] * 12
    assert sorted(read(loader.steps(2))) == [0, 0, 1, 1, 2, 2, 3, 3] and loader.epoch == 3


@pytest.mark.parametrize("pad", [None, False])
def test_saving_before_the_last_update_leaves_it_in_its_epoch(dataset, pad):
    def job():
        losses = st.SampleWeights(SIZE, init=0)
        return loader_of(dataset, track=losses, pad_last_batch=pad), losses

    loader, losses = job()
    for (batch,) in loader.steps(3):
        state = loader.state_dict()
        losses.update(batch["index"], np.ones(len(batch["index"])))
    assert losses.array.tolist() == [1] * SIZE
    resumed, losses = job()
    resumed.load_state_dict(state)
    assert read(resumed.steps(1)).tolist() == read(loader.steps(1)).tolist()
    assert losses.array.sum() == 12


def test_an_interrupt_loses_no_batch(dataset):
    loader = loader_of(dataset)

    def trial(disturbed):
        loader.set_epoch(0)
        steps = loader.steps(5)
        found = [next(steps) for _ in range(3)]
        result = disturbed(steps.__next__)
        found += [*[result] * (not isinstance(result, Interrupt)), *steps]
        assert read(found).tolist() == EPOCHS[: SIZE + 12].tolist()

    at_every_point(trial)


def test_a_bad_count(dataset):
    for count, error in [(-1, ValueError), (1e3, TypeError), (None, TypeError)]:
        with pytest.raises(error, match="n must be"):
            loader_of(dataset).steps(count)
