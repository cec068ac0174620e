"""What only the double shows of a batch: whose memory it is, and what it launches."""

import numpy as np
import pytest
from gpu_double import driver
from nvidia.dali import fn, pipeline_def
from support.gpu_fixtures import to_host

import dali_sampletrack as st

st.load_plugin()


@pytest.mark.parametrize("pad", [[], ["x"]])
def test_jax_gets_no_view_since_xla_would_abort_on_donating_one(cupy, tmp_path, pad):
    np.save(tmp_path / "x.npy", np.ones((4, 100), np.float32))
    arguments = {"file_root": tmp_path, "fields": ["x.npy"], "seed": 0, "device": "gpu"}
    define = pipeline_def(batch_size=4, num_threads=1, device_id=0)
    pipeline = define(lambda: fn.sampletrack.numpy_reader(**arguments))()
    array = next(st.Iterator(pipeline, ["x"], framework="jax", pad=pad))["x"]
    assert array.sum() == 400
    # What JAX allocates here is on the host, so the driver does not know it.
    found = cupy.cuda.runtime.pointerGetAttributes(array.unsafe_buffer_pointer())
    assert found.type == cupy.cuda.runtime.memoryTypeUnregistered


@pytest.mark.parametrize("framework", [None, "torch"])
@pytest.mark.parametrize("source", ["st.Reader", "pipeline"])
def test_padding_is_one_launch(tmp_path, source, framework):
    st.pack(({"x": np.ones((1 + i % 3, i), "f4")} for i in range(16)), tmp_path / "pack")
    dataset = st.Dataset(tmp_path / "pack", fields=["x.npy"])
    arguments = {"shuffle": False, "device": "gpu"}
    define = pipeline_def(batch_size=8, num_threads=1, device_id=0)
    pipeline = define(lambda: fn.sampletrack.reader(dataset, **arguments))()
    reader = st.Reader(dataset, batch_size=8, **arguments) if source == "st.Reader" else pipeline
    loader = st.Iterator(reader, ["x"], framework=framework, pad=["x"])
    driver.take_launches()
    batch = next(loader)
    assert len(driver.take_launches()) == 1
    assert to_host(batch["x"]).sum(axis=(1, 2)).tolist() == [(1 + i % 3) * i for i in range(8)]
