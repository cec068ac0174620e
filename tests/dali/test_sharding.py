"""The operator's order, shards and last batch, with DALI's own iterator as the judge."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from nvidia.dali import fn
from nvidia.dali.plugin.pytorch import DALIGenericIterator, LastBatchPolicy
from support.pipelines import build, step, tracked

import dali_sampletrack as st

OUTPUTS = ["x", "index", "valid"]


def shards(root, count, batch_size, **arguments):
    return [
        tracked(
            batch_size,
            {"seed": 12 + shard, "num_threads": 1 + shard % 3},
            file_root=root,
            seed=7,
            shard_id=shard,
            num_shards=count,
            name="reader",
            **arguments,
        )
        for shard in range(count)
    ]


def dali_epochs(pipelines, policy, epochs=4):
    """One iterator for each shard, as in a job of several processes."""
    iterators = [
        DALIGenericIterator(one, OUTPUTS, reader_name="reader", last_batch_policy=policy)
        for one in pipelines
    ]
    for _ in range(epochs):
        steps, seen, flags = set(), [], []
        for iterator in iterators:
            count = 0
            for (batch,) in iterator:
                assert batch["x"][:, 0, 0].tolist() == batch["index"].tolist()
                seen += batch["index"].tolist()
                flags += batch["valid"].tolist()
                count += 1
            steps.add(count)
        assert len(steps) == 1
        yield np.array(seen), np.array(flags)


CONFIGURATIONS = [(1797, 2, 64), (103, 5, 4), (49, 3, 8), (10, 7, 3), (48, 3, 8)]


@pytest.mark.parametrize(("size", "count", "batch_size"), CONFIGURATIONS)
def test_partial_gives_every_sample_once_in_each_epoch(numbered, size, count, batch_size):
    epochs = list(dali_epochs(shards(numbered(size), count, batch_size), LastBatchPolicy.PARTIAL))
    for seen, valid in epochs:
        assert sorted(seen) == list(range(size)) and valid.all()
    assert len({tuple(seen) for seen, _ in epochs}) == 4


@pytest.mark.parametrize(("size", "count", "batch_size"), CONFIGURATIONS)
def test_fill_with_valid_gives_every_sample_once(numbered, size, count, batch_size):
    for seen, valid in dali_epochs(shards(numbered(size), count, batch_size), LastBatchPolicy.FILL):
        assert sorted(seen[valid]) == list(range(size))


def test_drop_last_does_not_drift(numbered):
    pipelines = shards(numbered(103), 3, 4, drop_last=True)
    for epoch, (seen, valid) in enumerate(dali_epochs(pipelines, LastBatchPolicy.DROP)):
        assert sorted(seen) == sorted(st.order(103, 7, epoch)[:96]) and valid.all()


@settings(max_examples=40)
@given(some.sampled_from([10, 48, 49, 103]), some.integers(1, 6), some.integers(1, 20))
def test_a_step_is_a_run_of_the_order_and_padding_repeats_the_last_sample(
    numbered, size, count, batch_size
):
    pipelines = shards(numbered(size), count, batch_size)
    for epoch in range(2):
        order = st.order(size, 7, epoch).tolist()
        last = {}
        for start in range(0, size, count * batch_size):
            batches = [step(one) for one in pipelines]
            dealt = [
                index[slot] for slot in range(batch_size) for index, valid in batches if valid[slot]
            ]
            assert dealt == order[start : start + count * batch_size]
            for shard, (index, valid) in enumerate(batches):
                for sample, is_valid in zip(index, valid, strict=True):
                    assert is_valid or sample == last[shard]
                    last[shard] = sample


@pytest.mark.parametrize(
    ("size", "count", "batch_size"), [(49, 2, 8), (10, 2, 16), (103, 5, 4), (10, 7, 3)]
)
def test_without_padding_the_epochs_run_on(numbered, size, count, batch_size):
    pipelines = shards(numbered(size), count, batch_size, pad_last_batch=False)
    batches = np.array([[step(one) for one in pipelines] for _ in range(30)])
    assert batches[:, :, 1].all()
    rounds = batches[:, :, 0].transpose(0, 2, 1).reshape(-1, count)
    epochs = np.concatenate([st.order(size, 7, epoch) for epoch in range(100)])
    expected = epochs[: rounds.size].reshape(-1, count)
    np.testing.assert_array_equal(np.sort(rounds), np.sort(expected))
    inside = np.arange(0, rounds.size, count) % size + count <= size
    np.testing.assert_array_equal(rounds[inside], expected[inside])


def partial_passes(operator, root, count, batch_size, **arguments):
    """For each pass of DALI's iterator without padding, each shard's samples."""
    arguments.update(file_root=str(root), num_shards=count, pad_last_batch=False, name="reader")
    pipelines = [
        build(lambda shard=shard: operator(shard_id=shard, **arguments), batch_size, num_threads=1)
        for shard in range(count)
    ]
    iterator = DALIGenericIterator(
        pipelines, ["x"], reader_name="reader", last_batch_policy=LastBatchPolicy.PARTIAL
    )
    while True:
        steps = [[batch["x"][:, 0, 0].tolist() for batch in batches] for batches in iterator]
        yield [np.concatenate(shard).tolist() for shard in zip(*steps, strict=True)]


@settings(max_examples=80)
@given(
    some.sampled_from([8, 10, 13, 23, 48, 49, 102, 103]),
    some.integers(1, 8),
    some.integers(1, 20),
    some.booleans(),
)
def test_partial_without_padding_has_an_exact_first_pass_as_with_dalis_reader(
    numbered, size, count, batch_size, shuffle
):
    layout = (numbered(size), count, batch_size)
    ours = next(partial_passes(fn.sampletrack.numpy_reader, *layout, seed=7, shuffle=shuffle))
    stock = next(partial_passes(fn.readers.numpy, *layout))
    assert list(map(len, ours)) == list(map(len, stock))
    assert sorted(np.concatenate(ours)) == sorted(np.concatenate(stock)) == list(range(size))


@pytest.mark.parametrize(("size", "shuffle"), [(96, True), (100, False), (100, True), (102, False)])
def test_later_partial_passes_are_exact_even_without_padding(numbered, size, shuffle):
    passes = partial_passes(
        fn.sampletrack.numpy_reader, numbered(size), 4, 8, seed=7, shuffle=shuffle
    )
    for _ in range(4):
        assert sorted(np.concatenate(next(passes))) == list(range(size))
