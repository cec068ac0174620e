"""Has JAX's CPU devices pose as GPUs, to this package and to DLPack.

The arrays are JAX's own, and so are the rules for donating them: an import is a view of the
owner's memory, and an export holds JAX's buffer for as long as the borrower does.
"""

import contextlib
import sys
from functools import cache
from unittest import mock

import cupy
import jax
import jax.dlpack
import numpy as np
from jax._src.array import ArrayImpl

from gpu_double import loans


def _gpu(device):
    return jax.local_devices().index(device)


@cache
def _stream(gpu):
    with cupy.cuda.Device(gpu):
        return cupy.cuda.Stream(non_blocking=True)


def _for_this_package(name, posed):
    real = getattr(jax.Device, name)

    def get(device):
        asker = sys._getframe(1).f_globals["__name__"]
        return posed(device) if asker.startswith("dali_sampletrack") else real.__get__(device)

    return mock.patch.object(jax.Device, name, property(get))


def _from_dlpack(array):
    _, gpu = array.__dlpack_device__()
    capsule = array.__dlpack__(stream=_stream(gpu).ptr)
    assert loans.move_to_host(capsule) == gpu
    loans.catch_up(gpu, _stream(gpu))
    device = jax.local_devices()[gpu]
    view = jax._src.lib._jax.dlpack_managed_tensor_to_buffer(capsule, device, None, False)
    return jax.numpy.asarray(view, dtype=jax.dtypes.canonicalize_dtype(view.dtype))


def _dlpack_device(array):
    (device,) = array.devices()
    return loans.CUDA, _gpu(device)


def _dlpack(array, *, stream=None, max_version=None, real=ArrayImpl.__dlpack__, **options):
    _, gpu = _dlpack_device(array)
    loan = loans.lend(np.array(array), gpu, _stream(gpu), real(array), frees_in_order=False)
    with cupy.cuda.Device(gpu), _stream(gpu):
        return loan.__dlpack__(stream=stream, max_version=max_version)


def _any_backend(real):
    return lambda *args, backend=None: real()


@contextlib.contextmanager
def posing():
    with (
        _for_this_package("platform", lambda device: "gpu"),
        _for_this_package("local_hardware_id", _gpu),
        mock.patch.object(jax, "devices", _any_backend(jax.devices)),
        mock.patch.object(jax, "local_devices", _any_backend(jax.local_devices)),
        mock.patch.object(jax.dlpack, "from_dlpack", _from_dlpack),
        mock.patch.object(ArrayImpl, "__dlpack__", _dlpack),
        mock.patch.object(ArrayImpl, "__dlpack_device__", _dlpack_device),
    ):
        yield


_for_good = contextlib.ExitStack()


def install():
    _for_good.enter_context(posing())
