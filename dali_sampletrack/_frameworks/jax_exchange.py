"""How GPU memory crosses into and out of JAX, so that every array that JAX has can be donated.

XLA aborts when it is asked to donate memory that it does not own, and refuses to donate a buffer
that it has exported. So what crosses, in either direction, is a copy.
"""

from __future__ import annotations

import importlib
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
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
        self._copy_all = jax.jit(lambda arrays: [_exportable(jax, array) for array in arrays])
        self._in_use: deque[tuple[Any, Any]] = deque()
        weakref.finalize(self, _wait_for, self._in_use).atexit = False

    def device(self, gpu: int) -> Any:
        """Returns None if JAX does not use that GPU in this process."""
        return next((one for one in self._jax.local_devices() if ordinal(one) == gpu), None)

    def copy_in(self, array: Any) -> Any:
        """Returns JAX's own copy of an array that speaks DLPack."""
        # The owner would reuse the memory as soon as JAX let go of it, which may be before JAX's
        # stream has read it. So it is held until the copy is complete.
        while self._in_use and self._in_use[0][0].is_ready():
            self._in_use.popleft()
        with self.on_one_device():
            view = self._jax.dlpack.from_dlpack(array)
            copy, flag = self._copy_with_flag(view)
        self._in_use.append((flag, (array, view)))
        return copy

    def copy_out(self, arrays: list[Any], device: Any) -> list[Any]:
        """Returns copies on `device` to export, made by one computation."""
        with self.on_one_device():
            return list(self._copy_all(self._jax.device_put(arrays, device)))

    @contextmanager
    def on_one_device(self) -> Iterator[None]:
        """Sets aside the caller's mesh, under which JAX refuses that, and their `disable_jit`."""
        with ExitStack() as settings:
            if hasattr(self._jax, "set_mesh") and not self._jax.sharding.get_abstract_mesh().empty:
                settings.enter_context(self._jax.set_mesh(None))
            settings.enter_context(self._jax.disable_jit(False))
            yield


def _exportable(jax: Any, array: Any) -> Any:
    """Older CuPy lacks bfloat16."""
    return array.astype("float32") if array.dtype.name == "bfloat16" else jax.numpy.copy(array)


def _wait_for(in_use: deque[tuple[Any, Any]]) -> None:
    for flag, _ in in_use:
        flag.block_until_ready()
