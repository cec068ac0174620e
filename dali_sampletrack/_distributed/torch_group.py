"""The ranks of a job that runs on torch.distributed."""

from __future__ import annotations

import uuid
import weakref
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from .process_group import ProcessGroup, Reduction

# The private group and the device it reduces on. destroy_process_group() ends the group's life.
_groups: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


class TorchStore:
    """torch.distributed's store, as a `KeyValueStore`."""

    _ABSENT = "\0"

    def __init__(self, store: Any) -> None:
        self._store = store

    def get(self, key: str) -> str | None:
        # get() would block on a key deleted since check(). A failed exchange reads without waiting.
        text: str = self._store.compare_set(key, self._ABSENT, self._ABSENT).decode()
        return None if text == self._ABSENT else text

    def set(self, key: str, value: str) -> None:
        self._store.set(key, value)

    def claim(self, key: str, value: str) -> str:
        return str(self._store.compare_set(key, "", value).decode())

    def delete(self, key: str) -> None:
        self._store.delete_key(key)


class TorchGroup(ProcessGroup):
    """Reduces on a private group, so that no call can pair with one of DDP's."""

    def __init__(self) -> None:
        if dist.get_backend() == "mpi":
            raise RuntimeError(
                "torch.distributed's MPI backend has no key-value store for the ranks to meet in; "
                "initialise the process group with the nccl or gloo backend"
            )
        store = TorchStore(c10d._get_default_store())
        super().__init__(dist.get_rank(), dist.get_world_size(), store)

    def _reduce(self, chunk: Any, reduction: Reduction) -> None:
        on_host = isinstance(chunk, np.ndarray)
        group, device = self._private_group(None if on_host else chunk.device.id)
        op = dist.ReduceOp.SUM if reduction == "sum" else dist.ReduceOp.MAX
        # The backends write from their own threads, which inference tensors forbid.
        with torch.inference_mode(False):
            if device.type == "cpu":
                host = chunk if on_host else chunk.get()
                dist.all_reduce(torch.from_numpy(host), op, group)
                if not on_host:
                    chunk.set(host)
                return
            tensor = torch.from_numpy(chunk) if on_host else torch.from_dlpack(chunk)
            moved = tensor.to(device)
            dist.all_reduce(moved, op, group)
            tensor.copy_(moved)
            # CuPy carries on from a stream that knows nothing of PyTorch's.
            torch.cuda.synchronize(device if on_host else tensor.device)

    def _private_group(self, table_gpu: int | None) -> tuple[Any, Any]:
        for group, device in _groups.items():
            if group in c10d._world.pg_map:
                return group, device

        device = _reduction_device(table_gpu)
        # new_group() names its store keys by a counter. After a restart on the same store, it would
        # read the addresses of dead processes. This is what it calls, under a name never used yet.
        name = self.gather(f"sampletrack-{uuid.uuid4().hex}", "creating a process group")[0]
        ranks = list(range(self.size))
        group, _ = c10d._new_process_group_helper(
            self.size,
            self.rank,
            ranks,
            dist.Backend("nccl" if device.type == "cuda" else "gloo"),
            c10d._get_default_store(),
            name,
            timeout=timedelta(minutes=10),
            device_id=dist.group.WORLD.bound_device_id if device.type == "cuda" else None,
        )
        c10d._world.pg_group_ranks[group] = {rank: rank for rank in ranks}
        _groups[group] = device
        return group, device


def _reduction_device(table_gpu: int | None) -> Any:
    """Returns this rank's own GPU if the job uses NCCL, which refuses two ranks on one GPU."""
    if "nccl" not in dist.get_backend_config() or not torch.cuda.is_available():
        return torch.device("cpu")
    bound = dist.group.WORLD.bound_device_id
    if bound is not None:
        return bound
    # A current device of 0 may only mean that the program never chose one.
    return torch.device("cuda", torch.cuda.current_device() or table_gpu or 0)
