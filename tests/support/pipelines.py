"""Small CPU pipelines around the reader."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from nvidia.dali import Pipeline, fn

import dali_sampletrack as st
from support.places import ROOT

st.load_plugin()


def build(graph, batch_size=1, **options):
    pipeline = Pipeline(batch_size=batch_size, device_id=None, **{"num_threads": 2, **options})
    with pipeline:
        outputs = graph()
        pipeline.set_outputs(*(outputs if isinstance(outputs, (list, tuple)) else [outputs]))
    return pipeline


def reader(batch_size=1, options=None, **arguments):
    """Reads in index order unless it is given a seed."""
    if "seed" not in arguments:
        arguments.setdefault("shuffle", False)
    return build(lambda: fn.sampletrack.numpy_reader(**arguments), batch_size, **(options or {}))


def tracked(batch_size=1, options=None, **arguments):
    return reader(batch_size, options, return_index=True, return_valid=True, **arguments)


def samples(tensor_list):
    return [np.array(tensor_list[i]) for i in range(len(tensor_list))]


def names(tensor_list):
    return [tensor_list[i].source_info() for i in range(len(tensor_list))]


def step(pipeline):
    """The next batch of a `tracked` pipeline over a `numbered` folder, as (index, valid) lists."""
    data, index, valid = (np.array(output.as_tensor()) for output in pipeline.run())
    np.testing.assert_array_equal(data[:, 0, 0], index)
    return index.tolist(), valid.tolist()


def assert_same(actual, expected):
    """`expected` is what np.load gives; the reader's form is native, real and with no times."""
    expected = expected.astype(expected.dtype.newbyteorder("="))
    if expected.dtype.kind in "Mm":
        expected = expected.astype(np.int64)
    if expected.dtype.kind == "c":
        expected = np.stack([expected.real, expected.imag], axis=-1)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def bytes_read():
    """By all of this process's read calls so far."""
    return int(Path("/proc/self/io").read_text().split()[1])


def python(*arguments, succeeds=True, **options):
    """Runs a new interpreter that can import the package and these helpers."""
    paths = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": paths, **options.pop("env", {})},
        capture_output=True,
        text=True,
        timeout=240,
        **options,
    )
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done
