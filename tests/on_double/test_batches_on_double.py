"""What only the double shows of a batch: whose memory it is."""

import numpy as np
import pytest
from nvidia.dali import fn, pipeline_def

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
