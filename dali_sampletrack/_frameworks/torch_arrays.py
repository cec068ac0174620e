"""PyTorch's tensors."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

from numpy.typing import NDArray

from .cuda import cupy
from .framework import Framework


class Torch(Framework):
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._numpy_floats = torch.float32, torch.float16, torch.float64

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

    def answer_from_host(self, answer: NDArray[Any], like: Any) -> Any:
        tensor = self._torch.from_numpy(answer)
        return tensor if like.is_cpu else tensor.to(like.device)

    def to_gpu(self, arrays: list[Any], gpu: int) -> list[Any]:
        # PyTorch orders a copy between GPUs with the current streams of both.
        device = self._torch.device("cuda", gpu)
        return [cupy().from_dlpack(self._plain(array.detach()).to(device)) for array in arrays]

    def answer_from_gpu(self, answer: Any, like: Any) -> Any:
        return self._torch.from_dlpack(answer).to(like.device)

    def from_host(self, array: NDArray[Any], gpu: int | None) -> Any:
        tensor = self._torch.from_numpy(array)
        return tensor if gpu is None else tensor.pin_memory().to(f"cuda:{gpu}", non_blocking=True)

    def from_dlpack(self, tensor: Any, gpu: int) -> Any:
        return self._torch.from_dlpack(tensor)

    def _plain(self, array: Any) -> Any:
        """Widens floats that NumPy lacks, such as bfloat16, and applies a lazy negation."""
        array = array.resolve_neg()
        narrow = array.is_floating_point() and array.dtype not in self._numpy_floats
        return array.detach().float() if narrow else array
