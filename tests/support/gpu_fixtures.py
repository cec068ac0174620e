"""What the tests that need a GPU, or the double of one, share. It needs no DALI."""

import contextlib
import os
import threading

import numpy as np
import pytest
from workers.table_ranks import commit

# JAX would otherwise take most of the memory that CuPy and PyTorch need beside it.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture(autouse=True)
def cupy():
    import cupy

    assert cupy.cuda.runtime.getDeviceCount() > 0, "these tests need a GPU"
    return cupy


@pytest.fixture
def last_gpu(cupy):
    """One that no library takes by default, wherever there are several."""
    return cupy.cuda.runtime.getDeviceCount() - 1


@pytest.fixture
def never_waits(cupy):
    """Blocks a stream, by default the current one, so that waiting for it stalls."""

    @contextlib.contextmanager
    def guard(stream=None, patience=20):
        over, in_time = threading.Event(), []
        stream = stream or cupy.cuda.get_current_stream()
        stream.synchronize()
        stream.launch_host_func(lambda _: in_time.append(over.wait(patience)), None)
        try:
            yield
        finally:
            over.set()
            stream.synchronize()
        assert in_time == [True], "the host waited for the GPU"

    return guard


def assert_close(tables, expected):
    found, wanted = commit(tables), commit(expected)
    for name in wanted:
        np.testing.assert_allclose(found[name], wanted[name], rtol=1e-5, atol=1e-6, err_msg=name)


def to_host(array):
    """Also checks that a PyTorch or CuPy array was on the GPU."""
    if hasattr(array, "is_cuda"):
        assert array.is_cuda
        return array.cpu().numpy()
    return np.array(array) if hasattr(array, "sharding") else array.get()


def donate(array):
    """Gives a JAX array away to a jitted function, and returns its contents."""
    import jax

    result = jax.jit(lambda given: ~given if given.dtype == bool else -given, donate_argnums=0)(
        array
    )
    assert array.is_deleted(), "JAX could not donate it"
    return ~np.array(result) if result.dtype == bool else -np.array(result)
