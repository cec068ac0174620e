"""Several ranks' pipelines in one process, and their batches joined in the order's positions."""

import numpy as np
from nvidia.dali import fn

import dali_sampletrack as st
from support.pipelines import build


def shards(dataset, ranks=1, global_batch=6, options=None, **arguments):
    arguments.setdefault("seed", 7)
    return [
        build(
            lambda rank=rank: fn.sampletrack.reader(
                dataset, shard_id=rank, num_shards=ranks, **arguments
            ),
            global_batch // ranks,
            **(options or {}),
        )
        for rank in range(ranks)
    ]


def loader_of(dataset, names=("x",), ranks=1, global_batch=6, sampler=None, track=None, **reader):
    pipelines = shards(dataset, ranks, global_batch, **reader)
    return st.Iterator(pipelines, names, sampler=sampler, track=track)


def joined(step, key="index"):
    """The valid samples of one step. Shard r has every n-th position from r."""
    slots = np.concatenate([np.arange(len(batch["valid"])) for batch in step])
    order = np.argsort(slots, kind="stable")
    values, valid = (np.concatenate([batch[name] for batch in step]) for name in (key, "valid"))
    return values[order][valid[order]]


def read(steps, key="index"):
    return np.concatenate([joined(step, key) for step in steps])
