"""One rank of a run on patches of two mixed datasets: `mixed_patches.py FOLDER STEPS`."""

import sys
from pathlib import Path

import torch
import torch.distributed as dist
from nvidia.dali import fn
from support.pipelines import build
from workers.regression import write_result

import dali_sampletrack as st

GLOBAL_BATCH = 6


def train(folder, count):
    """Returns each step's samples with their patches' starts, and then the table."""
    rank, world = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    both = st.Dataset.concat([st.Dataset(folder / name) for name in ("ct", "mri")])
    options = {"subset": range(1, len(both)), "crop": (3, 3), "return_crop": True, "seed": 7}
    corners = st.SampleWeights(len(both), device="cpu")
    loader = st.Iterator(
        build(
            lambda: fn.sampletrack.reader(both, shard_id=rank, num_shards=world, **options),
            GLOBAL_BATCH // world,
        ),
        ["x", "at"],
        track=corners,
        sampler=st.MixtureSampler(both, [0.7, 0.3]),
    )
    if (saved := folder / "state.pt").exists():
        loader.load_state_dict(torch.load(saved))
    steps = []
    for batch in loader.steps(count):
        corners.update(batch["index"], batch["x"][:, 0, 0], valid=batch["valid"])
        rows = zip(batch["index"].tolist(), batch["at"].tolist(), batch["valid"], strict=True)
        steps.append([[index, at] for index, at, valid in rows if valid])
    state = loader.state_dict()
    if rank == 0 and world > 1:
        torch.save(state, saved)
    write_result(folder, f"steps-{world}", rank, steps)
    return steps, corners


if __name__ == "__main__":
    dist.init_process_group("gloo")
    folder = Path(sys.argv[1])
    _, corners = train(folder, int(sys.argv[2]))
    write_result(folder, "table", dist.get_rank(), corners.array.tolist())
    dist.destroy_process_group()
