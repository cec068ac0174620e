"""The iterator's CuPy branch: a CPU pipeline whose outputs pose as DALI's GPU batches."""

import cupy_double
import numpy as np
import pytest
from pipelines import reader

import dali_sampletrack as st

GPU = 1


class Tensor(cupy_double.Foreign):
    def shape(self):
        return list(self._data.shape)


class GpuBatch:
    def __init__(self, host, lent):
        self._host, self._lent = host, lent
        self.shape, self.is_dense_tensor = host.shape, host.is_dense_tensor

    def device_id(self):
        return GPU

    def _lend(self, tensor):
        self._lent.append(Tensor(tensor, GPU))
        return self._lent[-1]

    def as_tensor(self):
        return self._lend(self._host.as_tensor())

    def __getitem__(self, slot):
        return self._lend(self._host[slot])


def on_gpu(pipeline):
    lent, share = [], pipeline.share_outputs
    pipeline.share_outputs = lambda: [GpuBatch(output, lent) for output in share()]
    return pipeline, lent


@pytest.fixture
def cupy(monkeypatch):
    return cupy_double.install(monkeypatch)


def test_a_weighted_epoch_never_leaves_the_gpu_or_the_callers_stream(cupy, numbered):
    pipeline, lent = on_gpu(reader(8, file_root=numbered(49), seed=7))
    weights = st.SampleWeights(49)
    loader = st.Iterator(pipeline, ["x"], track=weights)
    with cupy.cuda.Device(GPU), cupy.cuda.Stream() as stream:
        assert isinstance(weights.array, cupy.ndarray)
        for epoch in range(2):
            read = []
            with cupy.double.never_waits():
                for _ in range(len(loader)):
                    batch = next(loader)
                    assert {value.device.id for value in batch.values()} == {GPU}
                    read.append((batch["index"], weights[batch["index"]]))
                    weights.update(batch["index"], batch["x"][:, 0, 0], valid=batch["valid"])
            loader.end_epoch()
            for index, values in read:
                np.testing.assert_array_equal(values.get(), index.get() if epoch else 1)
    assert {pointer for tensor in lent for pointer in tensor.consumer_streams} == {stream.ptr}


def test_padding_stays_on_the_gpu(cupy, tmp_path):
    for i in range(3):
        np.save(tmp_path / f"{i}.npy", np.full(i + 1, i + 1))
    loader = st.Iterator(on_gpu(reader(3, file_root=tmp_path))[0], ["x"], pad=["x"])
    with cupy.double.never_waits():
        batch = next(loader)
    with cupy.cuda.Device(GPU):
        assert batch["x"].get().tolist() == [[1, 0, 0], [2, 2, 0], [3, 3, 3]]
        assert batch["x_shape"].get().tolist() == [[1], [2], [3]]


def test_the_legacy_executors_memory_is_copied(cupy, numbered):
    pipeline, lent = on_gpu(reader(4, {"exec_dynamic": False}, file_root=numbered(10)))
    batch = next(st.Iterator(pipeline, ["x"]))
    lent[0]._data[...] = -1
    with cupy.cuda.Device(GPU):
        assert batch["x"].get()[:, 0, 0].tolist() == [0, 1, 2, 3]
