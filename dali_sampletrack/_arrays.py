"""Which framework an array belongs to, and how it crosses to NumPy or CuPy and back.

Frameworks are recognised through `sys.modules`: one that made an array is imported already.
"""

from __future__ import annotations

import importlib
import sys
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _jax_gpu

_DLPACK_CUDA = (2, 13)  # kDLCUDA and kDLCUDAManaged

_TRACER_MESSAGE = """\
a table cannot be used inside jax.jit, grad or vmap: the compiled function would keep the values \
it was traced with, and would never record new ones. Pass the weights in and the losses out:

    params, losses = step(params, batch, weights[batch["index"]])
    weights.update(batch["index"], losses, valid=batch["valid"])"""


def cupy() -> Any:
    """Imports CuPy, which is optional and slow to import."""
    return importlib.import_module("cupy")


class Framework:
    """The exchange with one framework. This base serves NumPy arrays, lists and numbers.

    The `*_gpu` methods run with the table's device and the step's stream current. They neither
    wait for the GPU nor copy to the host.
    """

    def gpu(self, array: Any) -> int | None:
        """Returns the ordinal of the GPU that holds `array`, or None if it is on the host."""
        return None

    def stream(self, gpu: int) -> int | None:
        """Returns the stream in whose order the framework computes and frees, if it has one."""
        return None

    def working_on(self, gpu: int) -> AbstractContextManager[Any]:
        """Makes `gpu` current, for a framework that has its own idea of the current device."""
        return nullcontext()

    def to_host(self, array: Any) -> NDArray[Any]:
        return np.asarray(array)

    def from_host(self, answer: NDArray[Any], like: Any) -> Any:
        """Returns `answer` in the framework and on the device of `like`."""
        return answer if answer.ndim else answer[()]

    def to_gpu(self, arrays: list[Any], gpu: int) -> list[Any]:
        """Returns arrays that are on some GPU as CuPy arrays on this one."""
        return [cupy().from_dlpack(self._require_on(array, gpu)) for array in arrays]

    def from_gpu(self, answer: Any, like: Any) -> Any:
        """Returns the CuPy array `answer` in the framework and on the GPU of `like`."""
        return answer

    def _require_on(self, array: Any, gpu: int) -> Any:
        if self.gpu(array) != gpu:
            raise ValueError(
                f"the table is on GPU {gpu} but was given an array on GPU {self.gpu(array)}; copy "
                f"the array to GPU {gpu}, or pass a PyTorch or JAX array, which is moved for you"
            )
        return array


class _Dlpack(Framework):
    """Anything else that speaks DLPack, such as DALI's tensors. Answers are NumPy or CuPy."""

    def gpu(self, array: Any) -> int | None:
        device_type, ordinal = array.__dlpack_device__()
        return (
            int(ordinal)
            if int(getattr(device_type, "value", device_type)) in _DLPACK_CUDA
            else None
        )

    def to_host(self, array: Any) -> NDArray[Any]:
        if self.gpu(array) is None:
            if hasattr(array, "__array_interface__"):
                return np.asarray(array)
            return np.from_dlpack(array)
        with cupy().cuda.Device(self.gpu(array)):
            return np.asarray(cupy().from_dlpack(array).get())

    def from_host(self, answer: NDArray[Any], like: Any) -> Any:
        if self.gpu(like) is None:
            return answer
        with cupy().cuda.Device(self.gpu(like)):
            return cupy().asarray(answer)


class _CuPy(_Dlpack):
    def gpu(self, array: Any) -> int:
        return int(array.device.id)

    def stream(self, gpu: int) -> int:
        return int(cupy().cuda.get_current_stream().ptr)

    def to_host(self, array: Any) -> NDArray[Any]:
        with array.device:
            return np.asarray(array.get())

    def to_gpu(self, arrays: list[Any], gpu: int) -> list[Any]:
        return [self._require_on(array, gpu) for array in arrays]


class _Torch(Framework):
    def __init__(self) -> None:
        self._torch: Any = sys.modules["torch"]

    def gpu(self, array: Any) -> int | None:
        return int(array.device.index) if array.is_cuda else None

    def stream(self, gpu: int) -> int:
        return int(self._torch.cuda.current_stream(gpu).cuda_stream)

    def working_on(self, gpu: int) -> AbstractContextManager[Any]:
        # PyTorch exports only from its current device, and does not always notice CuPy's choice.
        guard: AbstractContextManager[Any] = self._torch.cuda.device(gpu)
        return guard

    def to_host(self, array: Any) -> NDArray[Any]:
        host: NDArray[Any] = self._plain(array).numpy(force=True)
        return host

    def from_host(self, answer: NDArray[Any], like: Any) -> Any:
        tensor = self._torch.from_numpy(answer)
        return tensor if like.is_cpu else tensor.to(like.device)

    def to_gpu(self, arrays: list[Any], gpu: int) -> list[Any]:
        # PyTorch orders a copy between GPUs with the current streams of both.
        device = self._torch.device("cuda", gpu)
        return [cupy().from_dlpack(self._plain(array.detach()).to(device)) for array in arrays]

    def from_gpu(self, answer: Any, like: Any) -> Any:
        return self._torch.from_dlpack(answer).to(like.device)

    def _plain(self, array: Any) -> Any:
        """Widens bfloat16, which NumPy and older CuPy lack, and applies a lazy negation."""
        array = array.resolve_neg()
        return array.detach().float() if array.dtype is self._torch.bfloat16 else array


class _Jax(Framework):
    """JAX arrays whose every shard is in this process."""

    def __init__(self) -> None:
        self._jax: Any = sys.modules["jax"]
        self._exchange = _jax_gpu.JaxExchange(self._jax)

    def gpu(self, array: Any) -> int | None:
        first = min(array.sharding.addressable_devices, key=lambda device: device.id)
        return _jax_gpu.ordinal(first)

    def to_host(self, array: Any) -> NDArray[Any]:
        return np.asarray(self._jax.device_get(array))

    def from_host(self, answer: NDArray[Any], like: Any) -> Any:
        # An answer pinned to one device could not meet sharded arrays in a jitted function.
        return self._jax.device_put(answer, like.sharding if like.committed else None)

    def to_gpu(self, arrays: list[Any], gpu: int) -> list[Any]:
        device = self._exchange.device(gpu)
        if device is None:
            raise ValueError(
                f"the table is on GPU {gpu}, which JAX does not use in this process; give the "
                "table a JAX array before reading its .array, so that it settles on JAX's GPU"
            )
        return [cupy().from_dlpack(copy) for copy in self._exchange.copy_out(arrays, device)]

    def from_gpu(self, answer: Any, like: Any) -> Any:
        return self._jax.device_put(self._exchange.copy_in(answer), like.sharding)


def identify(array: Any) -> tuple[Framework, Any]:
    """Returns the framework of `array`, and the array in the form that the framework takes."""
    cls: Any = type(array)
    framework = _framework_of(cls)
    if framework is None:
        return identify(array.as_tensor())
    return framework, array


@lru_cache(maxsize=64)
def _framework_of(cls: type) -> Framework | None:
    """Returns None for a DALI batch, which has to be viewed as one tensor first."""

    def is_a(module: str, name: str) -> bool:
        return issubclass(cls, getattr(sys.modules.get(module), name, ()))

    if is_a("torch", "Tensor"):
        return _Torch()
    if is_a("cupy", "ndarray"):
        return _CuPy()
    if is_a("jax.core", "Tracer"):
        raise TypeError(_TRACER_MESSAGE)
    if hasattr(cls, "addressable_shards"):
        return _Jax()
    if hasattr(cls, "as_tensor"):
        return None
    if hasattr(cls, "__dlpack_device__") and not issubclass(cls, np.ndarray):
        return _Dlpack()
    return Framework()
