"""Which shard a process reads, going by the job that it runs in."""

from __future__ import annotations

import os
import sys
from typing import Any

from . import current

ADVICE = (
    "To split the data, pass shard_id=rank and num_shards=world_size; to read all of it on this "
    "rank, pass num_shards=1"
)


def ranks_of(group: Any) -> tuple[int, ...] | None:
    """The job's numbers for the members of a process group or a mesh, in the group's order."""
    if group is None:
        return None
    dist: Any = sys.modules.get("torch.distributed")
    if hasattr(group, "mesh_dim_names"):
        if group.ndim != 1:
            raise ValueError(
                f"group is a mesh with {group.ndim} dimensions; pass its data-parallel one, such "
                'as mesh["dp"]'
            )
        group = group.get_group()
    if not (dist and isinstance(group, dist.ProcessGroup)):
        raise TypeError(
            "group must be this rank's data-parallel torch.distributed process group, or a "
            f"one-dimensional DeviceMesh, not {group!r:.60}"
        )
    return tuple(dist.get_process_group_ranks(group))


def own_shard(
    shard_id: int | None, num_shards: int | None, peers: tuple[int, ...] | None
) -> tuple[int | None, int | None]:
    """Fills in what was left out. With no job and no `peers` there is nothing to go by."""
    if peers is not None:
        shard = peers.index(sys.modules["torch.distributed"].get_rank()), len(peers)
        if shard_id not in (None, shard[0]) or num_shards not in (None, shard[1]):
            raise ValueError(
                f"group gives this rank shard {shard[0]} of {shard[1]}, so leave out shard_id and "
                "num_shards"
            )
        return shard
    if num_shards == 1 or (shard_id is not None and num_shards is not None):
        return shard_id, num_shards
    refuse_data_loader_workers()
    if not (job := current.process_group()):
        refuse_a_job_to_come()
        return shard_id, num_shards
    if num_shards not in (None, job.size):
        raise ValueError(
            f"num_shards={num_shards} in a job of {job.size} ranks needs a shard_id; or pass "
            "group=, the data-parallel process group, in place of both"
        )
    return job.rank if shard_id is None else shard_id, job.size


def refuse_a_job_to_come() -> None:
    """For a reader with no shards. The launcher's variables alone would mislead a rank's child."""
    size = os.environ.get("WORLD_SIZE", "")
    if "RANK" in os.environ and size.isdecimal() and int(size) > 1:
        raise RuntimeError(
            f"this process was launched as one of {size} ranks, but torch.distributed is not "
            "running, so each would read every sample. Create the reader after "
            f"init_process_group(), or in Lightning's train_dataloader(). {ADVICE}"
        )


def refuse_data_loader_workers() -> None:
    data = sys.modules.get("torch.utils.data")
    if data and data.get_worker_info() is not None:
        raise RuntimeError(
            "this is a DataLoader's worker, each of which would read every sample, and always the "
            "same epoch. st.Iterator takes the DataLoader's place: loop over it directly, with the "
            "reader's num_threads for num_workers"
        )
