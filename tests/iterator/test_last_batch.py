"""The end of an epoch, for code that knows nothing of `valid`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from nvidia.dali import fn
from support.pipelines import build

import dali_sampletrack as st


@settings(max_examples=40)
@given(some.sampled_from([8, 10, 13, 49]), some.integers(1, 8), some.integers(1, 9))
def test_only_a_shard_with_no_sample_has_any_padding(numbered, size, count, batch_size):
    dataset = st.Dataset(numbered(size))
    layout = {"batch_size": batch_size, "seed": 7, "num_shards": count, "num_threads": 1}
    steps = list(st.Iterator([st.Reader(dataset, shard_id=i, **layout) for i in range(count)], "x"))
    batches = [batch for step in steps for batch in step]
    real = [batch for batch in batches if batch["valid"].all()]
    assert sorted(i for batch in real for i in batch["x"][:, 0, 0]) == list(range(size))
    left = size % (count * batch_size)
    empty = [batch["valid"].tolist() for batch in batches if not batch["valid"].all()]
    assert empty == [[False]] * (count - left if 0 < left < count else 0)


@pytest.mark.parametrize("framework", ["numpy", "torch", "jax", "dali"])
@pytest.mark.parametrize("said", [None, True])
def test_every_entry_is_cut_unless_the_reader_says_to_pad(numbered, framework, said):
    reader = st.Reader(st.Dataset(numbered(10)), batch_size=4, seed=7, pad_last_batch=said)
    sampler = st.WeightedSampler(np.ones(10))
    *_, last = st.Iterator(reader, "x", pad="x", framework=framework, sampler=sampler)
    assert list(last) == ["x", "index", "valid", "weight", "x_shape"]
    sizes = {one.batch_size if framework == "dali" else len(one) for one in last.values()}
    assert sizes == {4 if said else 2}


def test_a_masked_sample_stays_and_a_reordered_batch_loses_the_right_rows(tmp_path):
    for i in range(6):
        np.save(tmp_path / f"{i}.npy", i)

    def graph():
        outputs = fn.sampletrack.numpy_reader(
            file_root=tmp_path, shuffle=False, return_index=True, return_valid=True
        )
        return [fn.permute_batch(output, indices=[3, 2, 1, 0]) for output in outputs]

    *_, last = st.Iterator(build(graph, 4), ["x", "index", "valid"])
    assert last["x"].tolist() == [5, 4]
    (tmp_path / "4.npy").write_bytes(b"")
    reader = st.Reader(st.Dataset(tmp_path), batch_size=4, shuffle=False, on_error="mask")
    *_, last = st.Iterator(reader, "x")
    assert last["valid"].tolist() == [False, True]
