"""PyTorch DDP that can be killed at any moment, and resumed on another number of processes.

    torchrun --standalone --nproc-per-node 2 examples/torch_ddp.py FOLDER --epochs 2
    python examples/torch_ddp.py FOLDER --epochs 4

FOLDER receives the data and the checkpoint. The number of processes must divide 96.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from nvidia.dali import fn, pipeline_def
from torch.nn import functional as F

import dali_sampletrack as st

SAMPLES, GLOBAL_BATCH, SAVE_EVERY = 2000, 96, 10


@pipeline_def(num_threads=2)
def pipe(dataset: st.Dataset, device: str) -> Any:
    x, y = fn.sampletrack.reader(dataset, device=device, seed=7)
    return x, y


def train(folder: Path, epochs: int, gpu: int | None, rank: int, world: int) -> None:
    data, checkpoint = folder / "data", folder / "checkpoint.pt"
    if rank == 0 and not data.exists():
        points = np.random.default_rng(0).normal(size=(SAMPLES, 8)).astype(np.float32)
        st.pack(({"x": x, "y": np.int64(x[:3].argmax())} for x in points), data)
    if world > 1:
        dist.barrier()

    st.load_plugin()
    device = "cpu" if gpu is None else "gpu"
    dataset = st.Dataset(data, fields=["x.npy", "y.npy"])
    pipeline = pipe(dataset, device, batch_size=GLOBAL_BATCH // world, device_id=gpu)
    weights = st.SampleWeights(SAMPLES, momentum=0.5, clip=(0.1, 3.0))
    loader = st.Iterator(pipeline, ["x", "y"], framework="torch", track=weights)

    torch.manual_seed(0)
    net = torch.nn.Linear(8, 3, device=gpu)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9)
    parts = {"net": net, "optimizer": optimizer, "loader": loader}
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    model = torch.nn.parallel.DistributedDataParallel(net) if world > 1 else net

    def save() -> None:
        # In mid-epoch this merges the ranks' staged losses, so every rank must take part.
        state = {name: part.state_dict() for name, part in parts.items()}
        if rank == 0:
            torch.save(state, folder / "checkpoint.partial")
            os.replace(folder / "checkpoint.partial", checkpoint)

    for epoch in range(loader.epoch, epochs):
        for step, batch in enumerate(loader, 1):
            loss = F.cross_entropy(model(batch["x"]), batch["y"], reduction="none")
            optimizer.zero_grad()
            # The ranks' last batches differ in length, and this gives every sample one weight.
            ((loss * weights[batch["index"]]).sum() * world / GLOBAL_BATCH).backward()
            optimizer.step()
            weights.update(batch["index"], loss)
            if step % SAVE_EVERY == 0:
                save()
        save()
        if rank == 0:
            print(f"epoch {epoch}: mean weight {float(weights.array.mean()):.5f}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains, or resumes from FOLDER's checkpoint.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=4)
    args = parser.parse_args()

    rank, world = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    gpu = int(os.environ.get("LOCAL_RANK", 0)) if torch.cuda.is_available() else None
    if gpu is not None:
        torch.cuda.set_device(gpu)
    if world > 1:
        dist.init_process_group("gloo" if gpu is None else "nccl")
    train(args.folder, args.epochs, gpu, rank, world)
    if world > 1:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
