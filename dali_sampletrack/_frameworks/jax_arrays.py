"""JAX's arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .cuda import cupy
from .framework import Framework
from .jax_exchange import JaxExchange, ordinal


class Jax(Framework):
    """JAX arrays whose every shard is in this process."""

    def __init__(self, jax: Any) -> None:
        self.jax = jax
        self._exchange = JaxExchange(self.jax)

    def gpu(self, array: Any) -> int | None:
        first = min(array.sharding.addressable_devices, key=lambda device: device.id)
        return ordinal(first)

    def to_host(self, array: Any) -> NDArray[Any]:
        return np.asarray(self.jax.device_get(array))

    def answer_from_host(self, answer: NDArray[Any], like: Any) -> Any:
        # An answer pinned to one device could not meet sharded arrays in a jitted function.
        return self.jax.device_put(answer, like.sharding if like.committed else None)

    def to_gpu(self, arrays: list[Any], gpu: int) -> list[Any]:
        device = self._exchange.device(gpu)
        if device is None:
            raise ValueError(
                f"the table is on GPU {gpu}, which JAX does not use in this process; give the "
                "table a JAX array before reading its .array, so that it settles on JAX's GPU"
            )
        return [cupy().from_dlpack(copy) for copy in self._exchange.copy_out(arrays, device)]

    def answer_from_gpu(self, answer: Any, like: Any) -> Any:
        return self.jax.device_put(self._exchange.copy_in(answer), like.sharding)

    def require_fit(self, name: str, array: NDArray[Any]) -> None:
        """JAX narrows 64-bit integers by default, and wraps around without a word."""
        if array.dtype.kind not in "iu" or array.itemsize != 8 or not array.size:
            return
        low, high = int(array.min()), int(array.max())
        narrowed = self.jax.dtypes.canonicalize_dtype(array.dtype)
        if low < np.iinfo(narrowed).min or high > np.iinfo(narrowed).max:
            raise OverflowError(
                f"{name!r} runs from {low} to {high}, and JAX would narrow it to {narrowed}; set "
                'jax.config.update("jax_enable_x64", True)'
            )

    def from_host(self, array: NDArray[Any], gpu: int | None) -> Any:
        return self.jax.device_put(array, None if gpu is None else self._device(gpu))

    def from_dlpack(self, tensor: Any, gpu: int) -> Any:
        self._device(gpu)
        return self._exchange.copy_in(tensor)

    def from_sample(self, sample: Any, gpu: int | None) -> Any:
        # XLA refuses a view that is not aligned, as a sample within its batch may be.
        return super().from_sample(sample if gpu is None else sample.copy(), gpu)

    def rows_of(self, array: Any, rows: slice | list[int]) -> Any:
        with self._exchange.on_one_device():
            return array[rows if isinstance(rows, slice) else np.array(rows)]

    def copy_of(self, array: Any) -> Any:
        with self._exchange.on_one_device():
            return array.copy()

    def _device(self, gpu: int) -> Any:
        device = self._exchange.device(gpu)
        if device is None:
            raise RuntimeError(
                f"the pipeline runs on GPU {gpu}, which JAX does not use here; JAX needs its CUDA "
                'plugin (`pip install "jax[cuda12]"`), and that GPU among its local devices'
            )
        return device
