"""One of four ranks whose readers find their own shards: `sharded_ranks.py FOLDER`."""

import sys
from pathlib import Path
from unittest import mock

import numpy as np
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from nvidia.dali import fn, pipeline_def
from nvidia.dali.plugin.pytorch import DALIGenericIterator
from torch.distributed.device_mesh import init_device_mesh
from workers.regression import SEED, SIZE, pipeline, refusal, write_result

import dali_sampletrack as st


@pipeline_def(batch_size=3, num_threads=1, device_id=None)
def noisy(dataset, group=None):
    return fn.sampletrack.reader(dataset, seed=SEED, group=group), fn.random.uniform()


def read(loader, key="index"):
    return [batch[key].tolist() for batch in loader]


def update(tables, batch):
    """Each sample is staged with its own index, and into one entry that all of them share."""
    index = batch["index"]
    tables[0].update(index, np.stack([index, 0 * index], 1) * 1.0, 0 * index)
    tables[1].update(index, index * 1.0)
    tables[2].update(0 * index, index * 1.0)


def tracked(dataset, **reader):
    tables = [st.Dynamics(SIZE), st.SampleTable(SIZE), st.SampleWeights(SIZE)]
    reader = st.Reader(dataset, batch_size=3, seed=SEED, num_threads=1, **reader)
    return st.Iterator(reader, "x", track=tables), tables


def outcome(tables):
    sightings = np.frombuffer(tables[0].state_dict()["columns"]["sightings"], np.int64)
    return [sightings, tables[1].array, tables[2].array[0]]


def train(dataset, updates=True, **reader):
    """It is saved and restored after two steps."""
    loader, tables = tracked(dataset, **reader)
    for batch in loader.steps(2):
        if updates:
            update(tables, batch)
    state = loader.state_dict()
    loader, tables = tracked(dataset, **reader)
    loader.load_state_dict(state)
    for batch in loader:
        if updates:
            update(tables, batch)
    return outcome(tables)


def scenarios(folder):
    dataset, rank = st.Dataset(folder / "data", fields=["x.npy"]), dist.get_rank()
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    group, names = mesh["dp"].get_group(), ["x", "noise"]
    yield "st.Reader", read(tracked(dataset)[0])
    yield "pipeline", read(st.Iterator(noisy(dataset), names))
    yield "mesh", read(tracked(dataset, group=mesh["dp"])[0])
    yield "group", read(st.Iterator(noisy(dataset, group), names))
    yield "noise", read(st.Iterator(noisy(dataset, group), names), "noise")
    yield "whole mesh", refusal(tracked, dataset, group=mesh)
    yield "no shard_id", refusal(tracked, dataset, num_shards=2)
    yield "rank seeds", refusal(st.Iterator, noisy(dataset, group, seed=rank), names)
    yield "data parallel", train(dataset)
    yield "tensor parallel", train(dataset, group=group)
    yield "last stage", train(dataset, updates=rank % 2, group=group)
    yield "every rank reads all", train(dataset, num_shards=1)
    for name, seed in [("one seed", 3), ("own seeds", 3 + rank)]:
        own = {"shard_id": rank, "num_shards": 4, "shuffle_after_epoch": True, "name": "r"}
        pipe = pipeline(folder / "data", 3, seed, **own)
        yield name, refusal(DALIGenericIterator, pipe, ["x", "y"], reader_name="r")
    own = {"shard_id": rank, "num_shards": 4}
    yield "no iterator", refusal(pipeline(folder / "data", 3, 3 + rank, **own).run)

    loader = st.Iterator(noisy(dataset), names)
    if rank == 0:
        next(iter(loader))
    dist.barrier()
    yield "after a peek", read(loader)
    if rank == 0:
        for _ in loader:
            break
    yield "after a lone break", refusal(read, loader)
    list((loader := st.Iterator(noisy(dataset), names)).steps(1 + (rank == 0)))
    with mock.patch("torch.distributed.checkpoint.state_dict_saver._save_state_dict"):
        yield "saved apart", refusal(dcp.save, {"loader": loader}, checkpoint_id=folder / "apart")

    loader, tables = tracked(dataset)
    for batch in loader.steps(2):
        update(tables, batch)
    dcp.save({"loader": loader, "table": tables[1]}, checkpoint_id=folder / "checkpoint")


if __name__ == "__main__":
    st.load_plugin()
    dist.init_process_group("gloo")
    folder = Path(sys.argv[1])
    write_result(folder, "results", dist.get_rank(), dict(scenarios(folder)))
    dist.destroy_process_group()
