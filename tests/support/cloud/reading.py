"""Writes small datasets, and reads pipelines in a form that can be compared."""

import contextlib
import itertools
from pathlib import Path

import numpy as np
from nvidia.dali import fn

import dali_sampletrack as st
from support.make_cases import npy
from support.media import described
from support.pipelines import build, names, samples

AHEAD = 700  # More samples than a reader, with DALI's queue, holds beyond those consumed.


def write_numbered(folder, count, length=40):
    """File i is full of i."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for i in range(count):
        np.save(Path(folder, f"{i:05d}.npy"), np.full(length, i))
    return folder


def pipeline_of(dataset, batch_size=4, options=None, **arguments):
    """Shuffled, with the index as the last output."""
    arguments = {"seed": 7, "return_index": True, **arguments}
    return build(lambda: fn.sampletrack.reader(dataset, **arguments), batch_size, **(options or {}))


def take(pipeline, count, root=""):
    """For each sample, each output's dtype, shape, bytes and name, the last less `root`."""

    def batch():
        return zip(*map(output, pipeline.run()), strict=True)

    def output(tensors):
        pairs = zip(samples(tensors), names(tensors), strict=True)
        return [(*described(array), name.replace(str(root), "")) for array, name in pairs]

    return list(itertools.islice(itertools.chain.from_iterable(iter(batch, None)), count))


def assert_reads_numbered(pipeline, count):
    """Of a `pipeline_of` a dataset in which sample i is full of i. Returns the indices."""
    indices = []
    while len(indices) < count:
        data, *_, index = map(samples, pipeline.run())
        assert all((x == i).all() and x.size for x, i in zip(data, index, strict=True))
        indices += map(int, index)
    return indices[:count]


def shorten_time_limit(bucket, monkeypatch):
    """To two seconds. That starts a new client, whose imports can take longer on busy cores."""
    monkeypatch.setenv("SAMPLETRACK_CLOUD_TIMEOUT", "2")
    bucket.put("started/x.npy", npy(np.zeros(1)))
    for _ in range(15):
        with contextlib.suppress(RuntimeError):
            st.Dataset(bucket.url("started"))
            return
    st.Dataset(bucket.url("started"))
