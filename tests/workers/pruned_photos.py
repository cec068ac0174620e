"""One rank of a pruned run on JPEGs: `pruned_photos.py FOLDER [STEP AT WHICH TO BE KILLED]`."""

import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from nvidia.dali import fn
from support.pipelines import build
from workers.regression import write_result

import dali_sampletrack as st

SIZE, GLOBAL_BATCH, EPOCHS = 120, 12, 4


def train(folder, last_step=None):
    """Returns [epoch, [[index, shade, weight], ...]] for each step."""
    rank, world = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    photos = st.Dataset.from_files(folder / "photos")

    def graph():
        jpeg, label = fn.sampletrack.reader(photos, seed=7, shard_id=rank, num_shards=world)
        return fn.resize(fn.decoders.image(jpeg), size=[4, 4]), label

    losses = st.SampleWeights(len(photos), device="cpu")
    loader = st.Iterator(
        build(graph, GLOBAL_BATCH // world),
        ["x", "y"],
        framework="torch",
        track=losses,
        sampler=st.PruningSampler(losses, epochs=10),
    )
    if (saved := folder / "state.pt").exists():
        loader.load_state_dict(torch.load(saved))
    steps = []
    for epoch in range(loader.epoch, EPOCHS):
        for batch in loader:
            shade, valid = batch["x"][:, 0, 0, 0], batch["valid"]
            losses.update(batch["index"], (shade * 7 + epoch) % 32 + 1.0, valid=valid)
            columns = (one[valid].tolist() for one in (batch["index"], shade, batch["weight"]))
            steps.append([epoch, [list(row) for row in zip(*columns, strict=True)]])
            if len(steps) == last_step:
                state = loader.state_dict()
                if rank == 0:
                    torch.save(state, saved)
            elif last_step and len(steps) > last_step:  # It gets further than its checkpoint.
                write_result(folder, f"steps-{world}", rank, steps[:last_step])
                dist.barrier()
                os.kill(os.getpid(), signal.SIGKILL)
    write_result(folder, f"steps-{world}", rank, steps)
    return steps


if __name__ == "__main__":
    dist.init_process_group("gloo")
    train(Path(sys.argv[1]), *map(int, sys.argv[2:]))
    dist.destroy_process_group()
