"""Tables on a GPU. Needs CuPy, and PyTorch and JAX built for CUDA; needs no DALI."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from support import processes
from support.gpu_fixtures import assert_close, donate
from support.interrupting import at_every_point
from workers.table_ranks import SIZE, batch, feed, new_tables

from dali_sampletrack import Dynamics, SampleWeights
from dali_sampletrack._frameworks import wrap_stream


@pytest.mark.parametrize("device", ["auto", "gpu"])
def test_the_array_is_float32_cupy(cupy, device):
    array = SampleWeights(2, init=3, device=device).array
    assert isinstance(array, cupy.ndarray)
    assert array.dtype == np.float32
    assert array.tolist() == [3, 3]


def test_epochs_equal_those_on_the_cpu(cupy):
    tables, expected = new_tables(device="gpu"), new_tables(device="cpu")
    for epoch in range(3):
        feed(tables, range(3 * epoch, 3 * epoch + 3), cupy.asarray)
        feed(expected, range(3 * epoch, 3 * epoch + 3))
        assert_close(tables, expected)
    assert isinstance(tables[1].margin, cupy.ndarray)
    index = batch(0)["index"].reshape(3, 4)
    answer = tables[0][cupy.asarray(index)]
    assert answer.dtype == np.float32
    np.testing.assert_allclose(answer.get(), expected[0][index], rtol=1e-6)


def test_steps_never_wait(cupy, never_waits):
    tables, expected = new_tables(device="gpu"), new_tables(device="cpu")
    index = cupy.arange(SIZE)

    def step(number):
        feed(tables, [number], cupy.asarray)
        feed(expected, [number])
        return tables[0][index]

    step(0)  # Loading a kernel for the first time can wait for the GPU.
    with never_waits():
        answer = step(1)
    assert answer.tolist() == [1] * SIZE
    assert_close(tables, expected)


def test_several_streams_feed_one_table(cupy):
    tables, expected = new_tables(device="gpu"), new_tables(device="cpu")
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(3)]
    for _ in range(2):
        for step, stream in enumerate(streams):
            with stream:
                tables[0][cupy.arange(SIZE)]
                feed(tables, [step], cupy.asarray)
            feed(expected, [step])
        assert_close(tables, expected)


def test_host_and_gpu_arrays_mix(cupy):
    weights = SampleWeights(3, device="gpu")
    weights.update([0], [2.0])
    weights.update(np.array([0, 2]), cupy.asarray(np.float16([4, 5])), valid=[True, True])
    weights.commit()
    answer = weights[np.array([2, 0])]
    assert isinstance(answer, np.ndarray)
    assert answer.tolist() == [5, 3]


def test_a_cpu_table_answers_on_the_gpu(cupy):
    weights = SampleWeights(3, device="cpu")
    weights.update(cupy.arange(3), cupy.arange(3))
    weights.commit()
    assert isinstance(weights.array, np.ndarray)
    assert weights[cupy.asarray([2, 1])].get().tolist() == [2, 1]


def test_state_moves_between_gpu_and_cpu_in_mid_epoch(cupy):
    expected = new_tables(device="cpu")
    feed(expected, range(3))
    states = [table.state_dict() for table in new_tables()]
    for step, device in enumerate(["gpu", "cpu", "gpu"]):
        tables = new_tables(device=device)
        feed(tables, [99], cupy.asarray)
        for table, state in zip(tables, states, strict=True):
            table.load_state_dict(state)
        feed(tables, [step], cupy.asarray)
        states = [table.state_dict() for table in tables]
    assert_close(tables, expected)


def test_bad_indices_touch_nothing_and_raise_at_the_commit(cupy):
    weights = SampleWeights(3, device="gpu")
    index = cupy.asarray([-1, 1, 3, 2**40])
    assert weights[index].tolist() == [0, 1, 0, 0]
    weights.update(index, cupy.asarray([9.0] * 4), cupy.asarray([True, True, True, False]))
    for call in (weights.state_dict, weights.commit):
        with pytest.raises(IndexError, match=r"indices outside 0\.\.2 \(5 in all\)"):
            call()
    weights.commit()
    assert weights.array.tolist() == [1, 9, 1]


def test_bad_labels_raise_at_the_commit(cupy):
    dynamics = Dynamics(2, device="gpu")
    dynamics.update(cupy.arange(2), cupy.zeros((2, 3)), cupy.asarray([3, 1]))
    with pytest.raises(IndexError, match=r"labels outside the logits' classes.*valid=False"):
        dynamics.commit()
    dynamics.commit()
    assert dynamics.label.tolist() == [-1, 1]


def test_non_finite_values_are_left_out_and_reported(cupy):
    weights, dynamics = SampleWeights(3, device="gpu"), Dynamics(3, device="gpu")
    weights.update(cupy.arange(3), cupy.asarray([np.nan, np.inf, 2.0]))
    dynamics.update(cupy.arange(3), cupy.asarray([[np.nan, 0], [0, np.nan], [1, 0]]), [0] * 3)
    for table in (weights, dynamics):
        with pytest.warns(RuntimeWarning, match="left out 2 non-finite"):
            table.commit()
    assert weights.array.tolist() == [1, 1, 2]
    assert dynamics.epochs.tolist() == [0, 0, 1]


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_torch_steps_run_on_the_torch_stream(cupy, never_waits, dtype):
    import torch

    weights = SampleWeights(3, device="gpu")
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        index = torch.tensor([2, 0], device="cuda")
        loss = torch.tensor([4, 5], dtype=getattr(torch, dtype), device="cuda", requires_grad=True)

        def step():
            # While the stream is blocked, only work queued behind it sees the product.
            weights.update(index, loss * weights[index].to(loss.dtype), valid=index >= 0)

        step()
        weights.commit()
        with never_waits(wrap_stream(stream.cuda_stream)):
            step()
        weights.commit()
        assert weights[index].device == index.device
        assert weights[index].tolist() == [16, 25]


def test_a_torch_view_with_a_lazy_sign():
    import torch

    weights = SampleWeights(1, device="gpu")
    weights.update([0], torch.tensor([2j], device="cuda").conj().imag)
    weights.commit()
    assert weights.array.tolist() == [-2]


TORCH_ON_ONE_GPU = """
import sys, torch
from dali_sampletrack import SampleWeights

index = torch.tensor([2, 0], device=f"cuda:{sys.argv[1]}")
weights = SampleWeights(3)
weights.update(index, 4 * weights[index])
weights.commit()
assert weights[index].device == index.device
print(weights[index].tolist(), weights.array.device.id, torch.cuda.current_device())
"""


def test_torch_tensors_need_no_set_device(last_gpu):
    """In a new process, since it matters that PyTorch has never used its current GPU."""
    command = [sys.executable, "-c", TORCH_ON_ONE_GPU, str(last_gpu)]
    assert subprocess.check_output(command, text=True) == f"[4.0, 4.0] {last_gpu} 0\n"


def test_jax_can_donate_whatever_a_table_has_seen_or_given(last_gpu):
    import jax

    device = jax.local_devices(backend="gpu")[last_gpu]
    weights, dynamics = new_tables(device="gpu")
    for step in range(2):
        b = jax.device_put(jax.tree.map(jax.numpy.array, batch(step)), device)
        weights.update(b["index"], b["loss"], b["valid"])
        dynamics.update(b["index"], b["logits"], b["labels"], b["valid"])
        for name in ("loss", "logits", "labels", "valid"):
            np.testing.assert_array_equal(donate(b[name]), batch(step)[name])
        answer = weights[b["index"]]
        np.testing.assert_array_equal(donate(b["index"]), batch(step)["index"])
        assert answer.devices() == {device}
        assert donate(answer).tolist() == [1] * 12
    expected = new_tables(device="cpu")
    feed(expected, range(2))
    assert_close((weights, dynamics), expected)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_weights_pass_through_a_jitted_step(cupy, dtype):
    import jax

    devices = jax.local_devices(backend="gpu")
    sharding = jax.NamedSharding(jax.sharding.Mesh(devices, "x"), jax.sharding.PartitionSpec("x"))
    index = jax.device_put(np.arange(2 * len(devices)), sharding)
    step = jax.jit(lambda weight: (2 * weight).astype(dtype), donate_argnums=0)
    weights = SampleWeights(index.size, device="gpu")
    for _ in range(3):
        weights.update(index, step(weights[index]))
        weights.commit()
    assert weights[index].sharding == sharding
    assert weights.array.tolist() == [8] * index.size


NCCL_RANK = """
import os, torch, torch.distributed as dist
from support.gpu_fixtures import assert_close
from workers.table_ranks import feed, new_tables
from dali_sampletrack._distributed.torch_group import TorchGroup
from dali_sampletrack._distributed import current

tables, expected = new_tables(device="gpu"), new_tables(device="cpu", distributed=False)
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
rank, size = dist.get_rank(), dist.get_world_size()
current.process_group = TorchGroup  # Goes through NCCL on a host with one GPU too.
feed(tables, range(3), lambda array: torch.from_numpy(array[rank::size]).cuda())
feed(expected, range(3))
assert_close(tables, expected)
dist.destroy_process_group()
print("merged", rank)
"""


@pytest.mark.needs_hardware
def test_ranks_merge_over_nccl(cupy, tmp_path):
    (tmp_path / "rank.py").write_text(NCCL_RANK)
    size = min(cupy.cuda.runtime.getDeviceCount(), 4)
    job = processes.torchrun(tmp_path / "rank.py", size, env={"NCCL_SOCKET_IFNAME": "lo"})
    assert job.finish().count("merged") == size


@pytest.mark.parametrize("change", ["update", "commit", "load_state_dict"])
def test_an_interrupted_change_is_made_whole_or_not_at_all(cupy, last_gpu, change):
    with cupy.cuda.Device(last_gpu):
        index, values = cupy.arange(4), cupy.arange(4.0)

    def begin():
        table = SampleWeights(4, momentum=0.5)
        table.update(index, values)
        arguments = {"update": (index, values), "load_state_dict": (SampleWeights(4).state_dict(),)}
        return table, partial(getattr(table, change), *arguments.get(change, ()))

    table, call = begin()
    states = [table.state_dict(), (call(), table.state_dict())[1]]
    assert states[0] != states[1]

    def trial(disturbed):
        table, call = begin()
        disturbed(call)
        assert table.state_dict() in states
        assert cupy.cuda.Device().id == 0

    at_every_point(trial)
