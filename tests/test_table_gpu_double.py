"""The CuPy branch of the tables, against the double."""

import gc
import inspect
import sys
import types
import weakref

import cupy as real_cupy
import cupy_double
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from cupy_double import Foreign, HostView, Violation
from table_gpu_checks import GpuChecks
from table_ranks import feed, new_tables

from dali_sampletrack._weights import SampleWeights


@pytest.fixture
def cupy(monkeypatch):
    return cupy_double.install(monkeypatch)


@pytest.fixture
def never_waits(cupy):
    return cupy.double.never_waits


class TestAgainstTheDouble(GpuChecks):
    pass


def places(cupy):
    return {(launch.device, launch.stream) for launch in cupy.double.launches}


def test_a_table_settles_on_the_gpu_and_stream_of_its_first_batch(cupy, never_waits):
    tables = new_tables(device="gpu")
    with never_waits(), cupy.cuda.Device(1), cupy.cuda.Stream() as stream:
        feed(tables, [0], cupy.asarray)
    assert places(cupy) == {(1, stream.ptr)}
    tables[0].commit()
    assert tables[0].array.device.id == 1
    assert cupy.cuda.Device().id == 0


def test_a_cupy_array_on_another_gpu_is_refused(cupy):
    weights = SampleWeights(3)
    weights[cupy.arange(3)]
    with cupy.cuda.Device(1), pytest.raises(ValueError, match=r"on GPU 0 but .* on GPU 1"):
        weights[cupy.arange(3)]


def test_a_dali_like_batch_is_read_on_the_current_stream(cupy, never_waits):
    class Batch:
        def as_tensor(self):
            return index

    index = Foreign([2, 0])
    weights = SampleWeights(3, init=4)
    with never_waits(), cupy.cuda.Stream() as stream:
        answer = weights[Batch()]
    assert index.consumer_streams == [stream.ptr]
    stream.synchronize()
    assert answer.tolist() == [4, 4]


def test_borrowed_memory_is_held_until_the_gpu_has_read_it(cupy):
    weights = SampleWeights(3)
    index = Foreign([2, 0])
    memory = weakref.ref(index._data)
    weights[index]
    del index
    weights[cupy.arange(3)]
    gc.collect()
    assert memory() is not None
    cupy.cuda.get_current_stream().synchronize()
    weights[cupy.arange(3)]
    assert memory() is None


@pytest.mark.parametrize(("module", "reason"), [(None, "install cupy"), (0, "cudaErrorNoDevice")])
def test_without_a_gpu_auto_falls_back_and_gpu_does_not(monkeypatch, module, reason):
    monkeypatch.setitem(sys.modules, "cupy", None if module is None else cupy_double.build(0))
    with pytest.raises(RuntimeError, match=reason):
        SampleWeights(3, device="gpu")
    assert isinstance(SampleWeights(3).array, np.ndarray)


class CudaTensor(torch.Tensor):
    """A CPU tensor that claims to be on GPU 0."""

    is_cuda = True
    device = torch.device("cuda", 0)

    def to(self, device):
        assert device == self.device
        return self

    def __dlpack_device__(self):
        return cupy_double.CUDA, 0

    def __dlpack__(self, *, stream):
        assert stream == (torch.cuda.current_stream(0).cuda_stream or 1)
        return self.as_subclass(torch.Tensor).__dlpack__()


def cuda_tensor(values, **options):
    return torch.tensor(values, **options).as_subclass(CudaTensor)


@pytest.fixture(params=["default stream", "side stream"])
def torch_stream(request, cupy, monkeypatch):
    pointer = 0 if request.param == "default stream" else cupy.cuda.Stream().ptr
    stream = types.SimpleNamespace(cuda_stream=pointer)
    on_host = torch.from_dlpack

    def from_dlpack(array):
        return on_host(HostView(array.__dlpack__(stream=pointer or 1))).as_subclass(CudaTensor)

    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: stream)
    monkeypatch.setattr(torch, "from_dlpack", from_dlpack)
    return pointer


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_torch_steps_run_on_the_torch_stream(cupy, never_waits, torch_stream, dtype):
    weights = SampleWeights(3)
    index = cuda_tensor([2, 0])
    with never_waits(), cupy.cuda.Stream():
        weights[index]
        cupy.double.launches.clear()  # The table's upload.
        weights.update(index, cuda_tensor([4, 5], dtype=dtype, requires_grad=True), index >= 0)
        weights[index]
    assert places(cupy) == {(0, torch_stream)}
    weights.commit()
    assert isinstance(weights[index], CudaTensor)
    assert weights[index].tolist() == [4, 5]


def test_the_torch_stream_waits_for_cupy_arrays(cupy, never_waits, torch_stream):
    weights = SampleWeights(2)
    with never_waits(), cupy.cuda.Stream():
        weights.update(cupy.arange(2), cuda_tensor([4.0, 5.0]))
    weights.commit()
    assert weights.array.tolist() == [4, 5]


def test_without_cupy_gpu_tensors_work_with_one_warning(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    weights = SampleWeights(2)
    with pytest.warns(RuntimeWarning, match="stays on the CPU.*install cupy") as caught:
        weights.update(cuda_tensor([0]), cuda_tensor([4.0]))
        weights.update(cuda_tensor([1]), cuda_tensor([5.0]))
    weights.commit()
    assert [warning.filename for warning in caught] == [__file__]
    assert weights.array.tolist() == [4, 5]


@pytest.fixture
def jax_on_gpu_1(cupy):
    with cupy_double.jax_on_gpus(cupy, lambda device: device.id + 1):
        yield


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_jax_steps_stay_on_the_gpu(cupy, never_waits, jax_on_gpu_1, dtype):
    weights = SampleWeights(3)
    index = jnp.array([2, 0])
    with never_waits():
        weights.update(index, jnp.array([4, 5], dtype))
    weights.commit()
    with never_waits():
        weights[index].delete()
        answer = weights[index]
    assert places(cupy) == {(1, 0)}
    assert answer.sharding == index.sharding
    assert answer.tolist() == [4, 5]


@pytest.mark.parametrize(
    "stall",
    [
        lambda cupy, array: array.get(),
        lambda cupy, array: bool(array.sum()),
        lambda cupy, array: array[array > 0],
        lambda cupy, array: cupy.cuda.Device().synchronize(),
    ],
)
def test_the_double_catches_a_wait(cupy, never_waits, stall):
    with never_waits(), pytest.raises(Violation):
        stall(cupy, cupy.arange(3))


def test_the_double_catches_a_wrong_device_and_a_race(cupy):
    array = cupy.arange(3)
    with cupy.cuda.Device(1), pytest.raises(Violation, match="on GPU 0"):
        array.copy()
    with cupy.cuda.Stream(), pytest.raises(Violation, match="races"):
        array.copy()


def test_the_double_offers_only_what_cupy_has(cupy):
    def public(owner):
        return {name: getattr(owner, name) for name in vars(owner) if not name.startswith("_")}

    pairs = [(cupy, real_cupy), (cupy.ndarray, real_cupy.ndarray), (cupy.cuda, real_cupy.cuda)]
    pairs += [(cupy.cuda.runtime, real_cupy.cuda.runtime)]
    pairs += [
        (getattr(cupy.cuda, name), getattr(real_cupy.cuda, name))
        for name in ("Device", "Event", "Stream")
    ]
    for double, real in pairs:
        assert set(public(double)) - {"double"} <= set(dir(real))
    for name in ("asarray", "zeros", "arange", "copyto"):
        ours, theirs = (inspect.signature(getattr(xp, name)) for xp in (cupy, real_cupy))
        assert set(ours.parameters) <= set(theirs.parameters)
