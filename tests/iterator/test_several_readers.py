"""Readers of one size, seed and sharding move together."""

import numpy as np
import pytest
from nvidia.dali import fn
from support.pipelines import build

import dali_sampletrack as st

SIZE = 11


@pytest.fixture
def make(tmp_path):
    """Sample i is cut from position i, which a second reader finds in a file."""
    for i in range(SIZE):
        np.save(tmp_path / f"{i:02}_x.npy", np.arange(20) + 100 * i)
        np.save(tmp_path / f"{i:02}_start.npy", np.int32([i]))

    def make(batch_size=3, options=None, other=None, sampler=None, **both):
        def graph():
            common = {"file_root": tmp_path, "seed": 4, **both}
            read = fn.sampletrack.numpy_reader
            start = read(**{**common, "file_filter": "*_start.npy", **(other or {})})
            return read(**common, file_filter="*_x.npy", roi_start=start, roi_shape=[2], name="x")

        pipeline = build(graph, batch_size, **(options or {}))
        return st.Iterator(pipeline, ["x"], reader_name="x", sampler=sampler)

    return make


def indices(batches):
    found = []
    for batch in batches:
        index = batch["index"][batch["valid"]].tolist()
        assert batch["x"][batch["valid"], 0].tolist() == [101 * i for i in index]
        found += index
    return found


@pytest.mark.parametrize("options", [{}, {"exec_dynamic": False}], ids=str)
def test_they_resume_rewind_and_leave_epochs(make, options):
    first, second = make(3, options), make(2, options, shard_id=0, num_shards=1)
    begun = indices([next(first)])
    second.load_state_dict(first.state_dict())
    assert begun + indices(second) == st.order(SIZE, 4).tolist()
    assert indices(first) == st.order(SIZE, 4, 1).tolist()
    first.set_epoch(7)
    assert indices(first) == st.order(SIZE, 4, 7).tolist()


def test_they_follow_a_sampler(make):
    loader = make(sampler=lambda ctx: [9, 9, ctx.epoch, 5])
    assert [indices(loader), indices(loader)] == [[9, 9, 0, 5], [9, 9, 1, 5]]


def test_a_sample_that_any_of_them_masks_is_not_valid(make, tmp_path):
    (tmp_path / "03_start.npy").write_bytes(b"")
    (tmp_path / "06_x.npy").write_bytes(b"")
    assert indices(make(on_error="mask")) == [i for i in st.order(SIZE, 4) if i not in (3, 6)]


@pytest.mark.parametrize(
    "other",
    [
        {"seed": 5},
        {"shuffle": False},
        {"file_filter": "0*_start.npy"},
        {"num_shards": 2},
        {"drop_last": True},
    ],
    ids=str,
)
def test_readers_of_different_orders_are_independent_or_refused_and_cannot_seek(make, other):
    with pytest.raises(ValueError, match="would not pair"):
        make(other=other)
    with pytest.raises(RuntimeError, match=r"out of step.*one size, seed and sharding"):
        make(other={**other, "independent": True}).set_epoch(1)
