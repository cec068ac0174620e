"""framework="dali": the batches of DALI's dynamic mode."""

import numpy as np
import nvidia.dali.experimental.dynamic as ndd
import pytest
from nvidia.dali import fn
from support.pipelines import build

import dali_sampletrack as st


@pytest.fixture
def dataset(tmp_path):
    for i in range(10):
        np.save(tmp_path / f"{i}_x.npy", np.arange(3 * (i + 1), dtype="u1").reshape(-1, 3, 1))
        np.save(tmp_path / f"{i}_y.npy", np.float32(i))
    return st.Dataset(tmp_path, fields=["*_x.npy", "*_y.npy"])


def arrays(batch):
    assert isinstance(batch, ndd.Batch)
    return [np.asarray(sample.cpu()) for sample in batch.tensors]


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("source", ["reader", "pipeline"])
def test_operators_take_its_batches_and_tables_take_theirs(dataset, source, size):
    if source == "reader":
        reader = st.Reader(dataset, batch_size=size, seed=1)
    else:
        reader = build(lambda: fn.sampletrack.reader(dataset, seed=1), size)
    weights, sums = st.SampleWeights(10, device="cpu"), st.SampleTable(10, device="cpu")
    loader = st.Iterator(reader, ["x", "y"], framework="dali", track=[weights, sums])
    for b in loader:
        for flipped, index in zip(arrays(ndd.flip(b["x"])), arrays(b["index"]), strict=True):
            np.testing.assert_array_equal(flipped, dataset[int(index)][0][:, ::-1], strict=True)
        weights.update(b["index"], b["y"] * 2.0, b["valid"])
        sums.update(b["index"], ndd.reductions.sum(b["x"]), b["valid"])
    assert sums.array.tolist() == [x.sum() for x, _ in dataset]
    b = next(loader)
    assert arrays(weights[b["index"]]) == [2 * y for y in arrays(b["y"])]


def test_padding_and_a_batch_that_no_table_can_take(dataset):
    def first(**options):
        reader = st.Reader(dataset, batch_size=2, shuffle=False)
        return next(st.Iterator(reader, ["x", "y"], framework="dali", **options))

    padded, ragged = first(pad=["x"]), first()
    assert [one.shape for one in arrays(padded["x"])] == [(2, 3, 1)] * 2
    assert np.stack(arrays(padded["x_shape"])).tolist() == [[1, 3, 1], [2, 3, 1]]
    with pytest.raises(ValueError, match="only if its samples have one shape"):
        st.SampleTable(10, (2, 3)).update(ragged["index"], ragged["x"])
