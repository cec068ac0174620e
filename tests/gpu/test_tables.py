"""Tables on a real GPU. Needs CuPy, and PyTorch and JAX built for CUDA; needs no DALI."""

import contextlib
import os
import threading

import numpy as np
import processes
import pytest
from table_gpu_checks import GpuChecks

from dali_sampletrack._weights import SampleWeights

# JAX would otherwise take most of the memory that CuPy and PyTorch need beside it.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture(autouse=True)
def cupy():
    import cupy

    assert cupy.cuda.runtime.getDeviceCount() > 0, "these tests need a GPU"
    return cupy


@pytest.fixture
def never_waits(cupy):
    """Blocks the current stream for the length of the block, so that waiting for it stalls."""

    @contextlib.contextmanager
    def guard():
        over, in_time = threading.Event(), []
        stream = cupy.cuda.get_current_stream()
        stream.synchronize()
        stream.launch_host_func(lambda _: in_time.append(over.wait(20)), None)
        try:
            yield
        finally:
            over.set()
            stream.synchronize()
        assert in_time == [True], "the host waited for the GPU"

    return guard


class TestOnHardware(GpuChecks):
    pass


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
        with contextlib.ExitStack() as blocked:
            with cupy.cuda.ExternalStream(stream.cuda_stream):
                blocked.enter_context(never_waits())
            step()
        weights.commit()
        assert weights[index].device == index.device
        assert weights[index].tolist() == [16, 25]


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
from table_gpu_checks import assert_close
from table_ranks import feed, new_tables
from dali_sampletrack._job_torch import TorchJob
from dali_sampletrack import _job

tables, expected = new_tables(device="gpu"), new_tables(device="cpu", distributed=False)
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
rank, size = dist.get_rank(), dist.get_world_size()
_job.current = TorchJob  # Goes through NCCL on a host with one GPU too.
feed(tables, range(3), lambda array: torch.from_numpy(array[rank::size]).cuda())
feed(expected, range(3))
assert_close(tables, expected)
dist.destroy_process_group()
print("merged", rank)
"""


def test_ranks_merge_over_nccl(cupy, tmp_path):
    (tmp_path / "rank.py").write_text(NCCL_RANK)
    size = min(cupy.cuda.runtime.getDeviceCount(), 4)
    job = processes.torchrun(tmp_path / "rank.py", size, env={"NCCL_SOCKET_IFNAME": "lo"})
    assert job.finish().count("merged") == size
