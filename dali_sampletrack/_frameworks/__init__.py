"""How arrays cross between us and each framework: one adapter each, for tables and for batches."""

from .choice import by_name, identify, on_host
from .framework import Framework, cupy
from .jax_arrays import Jax

__all__ = ["Framework", "Jax", "by_name", "cupy", "identify", "on_host"]
