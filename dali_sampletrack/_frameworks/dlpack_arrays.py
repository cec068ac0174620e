"""CuPy's arrays, and any others that speak DLPack."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .cuda import cupy
from .framework import Framework

_DLPACK_CUDA = (2, 13)  # kDLCUDA and kDLCUDAManaged


class Dlpack(Framework):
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

    def answer_from_host(self, answer: NDArray[Any], like: Any) -> Any:
        if self.gpu(like) is None:
            return answer
        with cupy().cuda.Device(self.gpu(like)):
            return cupy().asarray(answer)


class CuPy(Dlpack):
    def gpu(self, array: Any) -> int:
        return int(array.device.id)

    def stream(self, gpu: int) -> int:
        return int(cupy().cuda.get_current_stream().ptr)

    def to_host(self, array: Any) -> NDArray[Any]:
        with array.device:
            return np.asarray(array.get())

    def to_gpu(self, arrays: list[Any], gpu: int) -> list[Any]:
        return [self._require_on(array, gpu) for array in arrays]
