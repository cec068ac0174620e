"""How arrays cross between us and each framework: one adapter each, for tables and for batches."""

from .choice import by_name, identify, is_cupy, on_host
from .cuda import cupy, why_no_gpu, wrap_stream
from .framework import Framework
from .jax_arrays import Jax

__all__ = [
    "Framework",
    "Jax",
    "by_name",
    "cupy",
    "identify",
    "is_cupy",
    "on_host",
    "why_no_gpu",
    "wrap_stream",
]
