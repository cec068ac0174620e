"""What an adapter to a framework does, and the one for NumPy."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .cuda import cupy, wrap_stream


class Framework:
    """This base takes NumPy arrays, lists and numbers, and gives NumPy or, on a GPU, CuPy."""

    #: Whether its batches may have samples of different shapes.
    takes_any_shapes = False

    # From the framework's arrays to a table, and back. The `*_gpu` methods run with the table's
    # device and the step's stream current. They neither wait for the GPU nor copy to the host.

    def plain(self, array: Any) -> Any:
        """Returns `array` in the form that the other methods take."""
        return array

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

    def answer_from_host(self, answer: NDArray[Any], like: Any) -> Any:
        """Returns `answer` in the framework and on the device of `like`."""
        return answer if answer.ndim else answer[()]

    def to_gpu(self, arrays: list[Any], gpu: int) -> list[Any]:
        """Returns arrays that are on some GPU as CuPy arrays on this one."""
        return [cupy().from_dlpack(self._require_on(array, gpu)) for array in arrays]

    def answer_from_gpu(self, answer: Any, like: Any) -> Any:
        """Returns the CuPy array `answer` in the framework and on the GPU of `like`."""
        return answer

    def _require_on(self, array: Any, gpu: int) -> Any:
        if self.gpu(array) != gpu:
            raise ValueError(
                f"the table is on GPU {gpu} but was given an array on GPU {self.gpu(array)}; copy "
                f"the array to GPU {gpu}, or pass a PyTorch or JAX array, which is moved for you"
            )
        return array

    # From a batch to the framework's arrays. GPU tensors cross by DLPack, where the framework
    # passes their owner its current stream.

    def require_fit(self, name: str, array: NDArray[Any]) -> None:
        """Raises if the framework would change the array's values."""

    def from_host(self, array: NDArray[Any], gpu: int | None) -> Any:
        """Hands over `array`, or copies it to `gpu` without waiting."""
        if gpu is None:
            return array
        with cupy().cuda.Device(gpu):
            return cupy().asarray(array)

    def from_dlpack(self, tensor: Any, gpu: int) -> Any:
        with cupy().cuda.Device(gpu):
            return cupy().from_dlpack(tensor)

    def from_sample(self, sample: Any, gpu: int | None) -> Any:
        """Hands over one NumPy or CuPy array that is no batch."""
        return self.from_host(sample, None) if gpu is None else self.from_dlpack(sample, gpu)

    def from_samples(self, samples: list[Any]) -> Any:
        """Hands over NumPy or CuPy arrays as one batch, if it `takes_any_shapes`."""
        raise NotImplementedError

    def rows_of(self, array: Any, rows: slice | list[int]) -> Any:
        """Some of the samples of a batch's entry."""
        return array[rows]

    def copy_of(self, array: Any) -> Any:
        """Of a batch's entry, so that changing or donating one leaves the other alone."""
        return copy.deepcopy(array)

    @contextmanager
    def on_stream(self, gpu: int) -> Iterator[None]:
        """Makes `gpu` CuPy's current device, and the framework's stream there CuPy's too."""
        with cupy().cuda.Device(gpu):
            own = self.stream(gpu)
            with nullcontext() if own is None else wrap_stream(own):
                yield
