"""The ranks of a job that runs on multi-process JAX."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .process_group import ProcessGroup, Reduction


class JaxStore:
    """The key-value store of JAX's coordination service, as a `KeyValueStore`."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def get(self, key: str) -> str | None:
        try:
            return str(self._client.key_value_try_get(key))
        except jax.errors.JaxRuntimeError as error:
            if "NOT_FOUND" not in str(error):
                raise
            return None

    def set(self, key: str, value: str) -> None:
        self._client.key_value_set(key, value, allow_overwrite=True)

    def claim(self, key: str, value: str) -> str:
        while True:
            try:
                self._client.key_value_set(key, value)
                return value
            except jax.errors.JaxRuntimeError as error:
                if "ALREADY_EXISTS" not in str(error):
                    raise
            if (held := self.get(key)) is not None:
                return held

    def delete(self, key: str) -> None:
        self._client.key_value_delete(key)


class JaxGroup(ProcessGroup):
    """Reduces over a mesh of one device per process."""

    def __init__(self, rank: int, size: int, client: Any) -> None:
        super().__init__(rank, size, JaxStore(client))

    def _reduce(self, chunk: Any, reduction: Reduction) -> None:
        on_host = isinstance(chunk, np.ndarray)
        host = chunk if on_host else chunk.get()
        first: dict[int, Any] = {}
        for device in jax.devices():
            first.setdefault(device.process_index, device)
        mesh = Mesh(np.array([first[process] for process in sorted(first)]), ("ranks",))
        enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64
        # The caller may have set a mesh of its own, which jit would hold against this one.
        with enable_x64(True), getattr(jax, "set_mesh", nullcontext)(mesh):
            rows = jax.make_array_from_single_device_arrays(
                (len(first), len(host)),
                NamedSharding(mesh, PartitionSpec("ranks")),
                [jax.device_put(host[None], first[jax.process_index()])],
            )
            reduce = jax.jit(
                _sum if reduction == "sum" else _max,
                out_shardings=NamedSharding(mesh, PartitionSpec()),
            )
            reduced = jax.device_get(reduce(rows).addressable_data(0))
        if on_host:
            chunk[:] = reduced
        else:
            chunk.set(reduced)


# At module level, so that jit finds them in its cache.
def _sum(rows: Any) -> Any:
    return jnp.sum(rows, axis=0)


def _max(rows: Any) -> Any:
    return jnp.max(rows, axis=0)
