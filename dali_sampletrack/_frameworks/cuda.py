"""Our way to CUDA, which is CuPy: whether it works here, and other frameworks' streams in it."""

from __future__ import annotations

import importlib
from typing import Any


def cupy() -> Any:
    """Imports CuPy, which is optional and slow to import."""
    return importlib.import_module("cupy")


def why_no_gpu() -> str | None:
    """Returns the reason why CuPy can use no GPU here, or None if it can."""
    try:
        module = cupy()
    except ImportError as error:
        return f"CuPy cannot be imported ({error}); install cupy-cuda12x or cupy-cuda13x"
    try:
        count = module.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        return f"CuPy finds no usable GPU ({error})"
    return None if count else "CuPy finds no GPU"


class _StreamHandle:
    def __init__(self, pointer: int) -> None:
        self._pointer = pointer

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._pointer


def wrap_stream(pointer: int) -> Any:
    cuda = cupy().cuda
    if pointer == 0:
        return cuda.Stream.null
    if hasattr(cuda.Stream, "from_external"):  # CuPy 14 deprecates ExternalStream.
        return cuda.Stream.from_external(_StreamHandle(pointer))
    return cuda.ExternalStream(pointer)
