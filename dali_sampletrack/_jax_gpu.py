"""How GPU memory crosses into and out of JAX, so that every array that JAX has can be donated.

XLA aborts when it is asked to donate memory that it does not own, and refuses to donate a buffer
that it has exported. So what crosses, in either direction, is a copy.
"""

from __future__ import annotations

import importlib
from collections import deque
from contextlib import nullcontext
from typing import Any


def ordinal(device: Any) -> int | None:
    """Returns CUDA's number for a JAX device, or None if it is not a GPU."""
    return int(device.local_hardware_id) if device.platform == "gpu" else None


class JaxExchange:
    def __init__(self, jax: Any) -> None:
        importlib.import_module("jax.dlpack")
        self._jax = jax
        # The outputs of one computation are ready together. The flag is watched, since the copy
        # may have been donated by then.
        self._copy_with_flag = jax.jit(lambda array: (jax.numpy.copy(array), False))
        self._in_use: deque[tuple[Any, Any]] = deque()

    def device(self, gpu: int) -> Any:
        """Returns None if JAX does not use that GPU in this process."""
        return next((one for one in self._jax.local_devices() if ordinal(one) == gpu), None)

    def copy_in(self, array: Any) -> Any:
        """Returns JAX's own copy of an array that speaks DLPack."""
        # The owner would reuse the memory as soon as JAX let go of it, which may be before JAX's
        # stream has read it. So it is held until the copy is complete.
        while self._in_use and self._in_use[0][0].is_ready():
            self._in_use.popleft()
        with self._outside_any_mesh():
            view = self._jax.dlpack.from_dlpack(array)
            copy, flag = self._copy_with_flag(view)
        self._in_use.append((flag, (array, view)))
        return copy

    def copy_out(self, array: Any, device: Any) -> Any:
        """Returns a copy to export. It is float32 for bfloat16, which older CuPy lacks."""
        with self._outside_any_mesh():
            array = self._jax.device_put(array, device)
            if array.dtype.name == "bfloat16":
                return array.astype("float32")
            return self._jax.numpy.copy(array)

    def _outside_any_mesh(self) -> Any:
        """While the caller's mesh is set, JAX refuses to compute on one of its devices alone."""
        if hasattr(self._jax, "set_mesh") and not self._jax.sharding.get_abstract_mesh().empty:
            return self._jax.set_mesh(None)
        return nullcontext()
