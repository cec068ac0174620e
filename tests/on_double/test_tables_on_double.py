"""What only the double shows of a table: its kernels, their streams, and a second GPU."""

import gc
import sys
import weakref

import jax
import numpy as np
import pytest
import torch
from gpu_double import torch_pose
from gpu_double.driver import take_launches, take_violations
from workers.table_ranks import batch, feed, new_tables

from dali_sampletrack import SampleWeights


@pytest.fixture(autouse=True)
def fresh_start(cupy, monkeypatch):
    cupy.cuda.runtime.setDevice(0)
    monkeypatch.setattr(torch_pose, "state", torch_pose.State())
    take_launches()


PLACES = {
    "cupy": lambda array: sys.modules["cupy"].asarray(array),
    "torch": lambda array: torch.from_numpy(array).cuda(),
    "jax": jax.numpy.asarray,
}


@pytest.mark.parametrize("framework", PLACES)
@pytest.mark.parametrize("index_type", ["i4", "i8"])
def test_each_call_is_one_kernel(framework, index_type):
    weights, dynamics = new_tables(device="gpu")
    arrays = {**batch(0), "index": batch(0)["index"].astype(index_type).reshape(-1, 1)}
    b = {name: PLACES[framework](array) for name, array in arrays.items()}
    for call in (
        lambda: weights[b["index"]],
        lambda: weights.update(b["index"], b["loss"], b["valid"]),
        lambda: dynamics.update(b["index"], b["logits"], b["labels"], b["valid"]),
    ):
        take_launches()
        call()
        assert len(take_launches()) == 1


def test_a_table_settles_on_the_gpu_and_stream_of_its_first_batch(cupy, never_waits):
    tables = new_tables(device="gpu")
    with cupy.cuda.Device(1), cupy.cuda.Stream() as stream, never_waits():
        feed(tables, [0], cupy.asarray)
    assert set(take_launches()) == {(1, stream.ptr)}
    tables[0].commit()
    assert tables[0].array.device.id == 1
    assert cupy.cuda.Device().id == 0


def test_a_cupy_array_on_another_gpu_is_refused(cupy):
    weights = SampleWeights(3)
    weights[cupy.arange(3)]
    with cupy.cuda.Device(1), pytest.raises(ValueError, match=r"on GPU 0 but .* on GPU 1"):
        weights[cupy.arange(3)]


def test_borrowed_memory_is_held_until_the_gpu_has_read_it(cupy):
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

        __dlpack_device__ = None

    weights = SampleWeights(3)
    index = cupy.arange(3)
    memory = weakref.ref(index)
    weights[Foreign(index)]
    del index
    weights[cupy.arange(3)]
    gc.collect()
    assert memory() is not None
    cupy.cuda.get_current_stream().synchronize()
    weights[cupy.arange(3)]
    assert memory() is None


@pytest.mark.parametrize("side", [False, True], ids=["default stream", "side stream"])
def test_the_torch_stream_gets_the_kernels_and_waits_for_cupy_arrays(cupy, side):
    weights = SampleWeights(2)
    assert isinstance(weights.array, cupy.ndarray)  # The upload would order the streams too.
    stream = torch.cuda.Stream() if side else torch.cuda.default_stream()
    with torch.cuda.stream(stream), cupy.cuda.Stream(non_blocking=True):
        index = cupy.arange(2)
        take_launches()
        weights.update(index, torch.tensor([4.0, 5.0], device="cuda"))
        assert take_launches() == [(0, stream.cuda_stream)]
        stream.synchronize()
    weights.commit()
    assert weights.array.tolist() == [4, 5]


def test_torch_refuses_to_export_from_another_gpu_whatever_cupy_has_chosen(cupy):
    index = torch.tensor([2, 0], device="cuda:1")
    with cupy.cuda.Device(1), pytest.raises(BufferError, match="different CUDA device"):
        cupy.from_dlpack(index)


def test_torch_tensors_on_another_gpu_are_moved_there_and_back():
    weights = SampleWeights(3)
    weights.update(torch.tensor([0], device="cuda:1"), torch.tensor([4.0], device="cuda:0"))
    weights.commit()
    answer = weights[torch.tensor([0, 1], device="cuda:0")]
    assert (answer.device.index, answer.tolist()) == (0, [4, 1])
    assert {gpu for gpu, stream in take_launches()} == {1}


def test_without_cupy_gpu_tensors_work_with_one_warning(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    weights = SampleWeights(2)
    with pytest.warns(RuntimeWarning, match="stays on the CPU.*install cupy") as caught:
        weights.update(torch.tensor([0]).cuda(), torch.tensor([4.0]).cuda())
        weights.update(torch.tensor([1]).cuda(), torch.tensor([5.0]).cuda())
    weights.commit()
    assert [warning.filename for warning in caught] == [__file__]
    assert weights.array.tolist() == [4, 5]


@pytest.mark.parametrize(
    "stall",
    [
        lambda cupy: cupy.arange(3).get(),
        lambda cupy: cupy.cuda.Device().synchronize(),
        lambda cupy: torch.ones(1, device="cuda").item(),
    ],
)
def test_the_double_catches_a_wait(cupy, never_waits, stall):
    with pytest.raises(AssertionError, match="the host waited"), never_waits(patience=0.01):
        stall(cupy)


def test_the_double_holds_kernels_back_and_catches_a_race(cupy):
    writer, reader = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    array = cupy.zeros(3)
    array.get()
    with writer:
        array.fill(7)
    assert array.get(stream=reader).tolist() == [0, 0, 0]
    assert array.get(stream=writer).tolist() == [7, 7, 7]
    array.set(np.ones(3), stream=writer)
    array.get(stream=reader)
    assert "races with another stream" in take_violations()[0]
    writer.synchronize()
