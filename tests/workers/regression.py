"""The small regression problem that the distributed tests train on, and their shared tools."""

import json
import os
from pathlib import Path

import numpy as np
from nvidia.dali import fn, pipeline_def

import dali_sampletrack as st

# The last global batch holds 5 samples, which 2, 3 and 4 shards cannot share evenly.
SIZE, GLOBAL_BATCH, STEPS = 41, 12, 4
FEATURES, SEED = 3, 7


def make_data(folder, size=SIZE):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(size, FEATURES))
    folder.mkdir(parents=True)
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", x @ [1.0, -0.5, 0.25] + rng.normal(size=size))
    return folder


def pipeline(data, batch_size, seed=SEED, **reader):
    st.load_plugin()

    @pipeline_def(batch_size=batch_size, num_threads=1, device_id=None)
    def pipe():
        x, y = fn.sampletrack.numpy_reader(
            file_root=data, fields=["x.npy", "y.npy"], seed=seed, **reader
        )
        return x, y

    return pipe()


def global_batches(epochs):
    """The sorted indices of every step, from the order alone."""
    return [
        sorted(st.order(SIZE, SEED, epoch)[start : start + GLOBAL_BATCH].tolist())
        for epoch in range(epochs)
        for start in range(0, SIZE, GLOBAL_BATCH)
    ]


def join(ranks):
    """Turns each rank's list of batches into one list of sorted global batches."""
    return [sorted(i for part in step for i in part) for step in zip(*ranks, strict=True)]


def refusal(function, *args, **kwargs):
    """The error that a call raises, as text, or None."""
    try:
        function(*args, **kwargs)
    except (ValueError, TimeoutError) as error:
        return f"{type(error).__name__}: {error}"
    return None


def write_result(folder, name, rank, value):
    partial = Path(folder, f"{name}.{rank}.partial")
    partial.write_text(json.dumps(value, default=lambda array: array.tolist()))
    os.replace(partial, partial.with_suffix(".json"))


def read_results(folder, name, ranks):
    return [json.loads(Path(folder, f"{name}.{rank}.json").read_text()) for rank in range(ranks)]
