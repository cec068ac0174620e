"""Which framework an array belongs to, or a name means.

Arrays are recognised through `sys.modules`: a framework that made one is imported already.
"""

from __future__ import annotations

import importlib
import sys
from functools import lru_cache
from typing import Any

import numpy as np

from .._base.mistakes import nearest
from . import dynamic_batches
from .dlpack_arrays import CuPy, Dlpack
from .framework import Framework
from .jax_arrays import Jax
from .torch_arrays import Torch

_TRACER_MESSAGE = """\
a table cannot be used inside jax.jit, grad or vmap: the compiled function would keep the values \
it was traced with, and would never record new ones. Pass the weights in and the losses out:

    params, losses = step(params, batch, weights[batch["index"]])
    weights.update(batch["index"], losses, valid=batch["valid"])"""


def by_name(name: str | None) -> Framework:
    """Imports the framework that an iterator's `framework=` names."""
    if name in (None, "numpy"):
        return Framework()
    if name == "dali":
        try:
            return dynamic_batches.Dynamic(importlib.import_module(dynamic_batches.MODULE))
        except ModuleNotFoundError as error:
            raise ImportError('framework="dali" needs DALI 2.x') from error
    if name not in ("torch", "jax"):
        hint = nearest(name, ["numpy", "torch", "jax", "dali"])
        raise ValueError(f'framework must be "numpy", "torch", "jax" or "dali", not {name!r}{hint}')
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ImportError(f'framework="{name}" needs `pip install {name}`') from error
    return Torch(module) if name == "torch" else Jax(module)


def identify(array: Any) -> tuple[Framework, Any]:
    """Returns the framework of `array`, and the array in the form that the framework takes."""
    cls: Any = type(array)
    framework = _framework_of(cls)
    if framework is None:
        return identify(array.as_tensor())
    return framework, framework.plain(array)


def on_host(values: Any) -> Any:
    """Returns `values` in a form that `np.asarray` takes, if their framework's is not one."""
    if _is_a(type(values), "torch", "Tensor") or is_cupy(values):
        return identify(values)[0].to_host(values)
    return values


def is_cupy(array: Any) -> bool:
    return _is_a(type(array), "cupy", "ndarray")


def _is_a(cls: type, module: str, name: str) -> bool:
    return issubclass(cls, getattr(sys.modules.get(module), name, ()))


@lru_cache(maxsize=64)
def _framework_of(cls: type) -> Framework | None:
    """Returns None for a DALI batch, which has to be viewed as one tensor first."""
    if _is_a(cls, "torch", "Tensor"):
        return Torch(sys.modules["torch"])
    if _is_a(cls, "cupy", "ndarray"):
        return CuPy()
    if _is_a(cls, "jax.core", "Tracer"):
        raise TypeError(_TRACER_MESSAGE)
    if hasattr(cls, "addressable_shards"):
        return Jax(sys.modules["jax"])
    if (batched := _is_a(cls, dynamic_batches.MODULE, "Batch")) or _is_a(
        cls, dynamic_batches.MODULE, "Tensor"
    ):
        return dynamic_batches.Dynamic(sys.modules[dynamic_batches.MODULE], batched=batched)
    if hasattr(cls, "as_tensor"):
        return None
    if hasattr(cls, "__dlpack_device__") and not issubclass(cls, np.ndarray):
        return Dlpack()
    return Framework()
