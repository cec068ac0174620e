"""How DALI's tensors and host arrays become each framework's arrays.

GPU tensors cross by DLPack, where the framework passes DALI its current stream.
"""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays import cupy
from .._jax_gpu import JaxExchange


class Arrays:
    """NumPy on the host and CuPy on a GPU."""

    def from_host(self, name: str, array: NDArray[Any], gpu: int | None) -> Any:
        """Hands over `array`, or copies it to `gpu` without waiting."""
        if gpu is None:
            return array
        with cupy().cuda.Device(gpu):
            return cupy().asarray(array)

    def view(self, tensor: Any, gpu: int) -> Any:
        with cupy().cuda.Device(gpu):
            return cupy().from_dlpack(tensor)

    def assemble(
        self, shape: tuple[int, ...], parts: list[tuple[Any, Any]], gpu: int, wait: bool
    ) -> Any:
        """Copies each (place, DALI tensor) into new zeros. With `wait`, it ends the copying."""
        cp = cupy()
        with cp.cuda.Device(gpu):
            views = [(place, cp.from_dlpack(tensor)) for place, tensor in parts]
            array = cp.zeros(shape, views[0][1].dtype)
            for place, view in views:
                array[place] = view
            if wait:
                cp.cuda.get_current_stream().synchronize()
        return array


class Torch(Arrays):
    def __init__(self) -> None:
        self._torch = _load("torch")

    def from_host(self, name: str, array: NDArray[Any], gpu: int | None) -> Any:
        tensor = self._torch.from_numpy(array)
        return tensor if gpu is None else tensor.pin_memory().to(f"cuda:{gpu}", non_blocking=True)

    def view(self, tensor: Any, gpu: int) -> Any:
        return self._torch.from_dlpack(tensor)

    def assemble(
        self, shape: tuple[int, ...], parts: list[tuple[Any, Any]], gpu: int, wait: bool
    ) -> Any:
        views = [(place, self._torch.from_dlpack(tensor)) for place, tensor in parts]
        array = views[0][1].new_zeros(shape)
        for place, view in views:
            array[place] = view
        if wait:
            self._torch.cuda.current_stream(gpu).synchronize()
        return array


class Jax(Arrays):
    def __init__(self, keep_on_host: bool) -> None:
        self.jax = _load("jax")
        self._exchange = JaxExchange(self.jax)
        self._keep_on_host = keep_on_host

    def require_fit(self, name: str, dtype: Any, low: int, high: int) -> None:
        """JAX narrows 64-bit integers by default, and wraps around without a word."""
        narrowed = self.jax.dtypes.canonicalize_dtype(dtype)
        if low < np.iinfo(narrowed).min or high > np.iinfo(narrowed).max:
            raise OverflowError(
                f"{name!r} runs from {low} to {high}, and JAX would narrow it to {narrowed}; set "
                'jax.config.update("jax_enable_x64", True)'
            )

    def from_host(self, name: str, array: NDArray[Any], gpu: int | None) -> Any:
        if array.dtype.kind in "iu" and array.itemsize == 8 and array.size:
            self.require_fit(name, array.dtype, int(array.min()), int(array.max()))
        if self._keep_on_host:
            return array
        return self.jax.device_put(array, None if gpu is None else self._device(gpu))

    def view(self, tensor: Any, gpu: int) -> Any:
        self._device(gpu)
        return self._exchange.copy_in(tensor)

    def assemble(
        self, shape: tuple[int, ...], parts: list[tuple[Any, Any]], gpu: int, wait: bool
    ) -> Any:
        # CuPy does the placing, since JAX would compile anew for every sample's shape.
        with cupy().cuda.Device(gpu):
            return self.view(super().assemble(shape, parts, gpu, wait), gpu)

    def _device(self, gpu: int) -> Any:
        device = self._exchange.device(gpu)
        if device is None:
            raise RuntimeError(
                f"the pipeline runs on GPU {gpu}, which JAX does not use here; JAX needs its CUDA "
                'plugin (`pip install "jax[cuda12]"`), and that GPU among its local devices'
            )
        return device


def choose(framework: str | None, sharded: bool) -> Arrays:
    if framework not in (None, "torch", "jax"):
        raise ValueError(f'framework must be None, "torch" or "jax", not {framework!r}')
    if sharded and framework != "jax":
        raise ValueError('sharding= needs framework="jax"')
    if framework == "jax":
        return Jax(keep_on_host=sharded)
    return Torch() if framework == "torch" else Arrays()


def _load(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ImportError(f'framework="{name}" needs `pip install {name}`') from error
