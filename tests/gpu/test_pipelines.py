"""Whole DALI pipelines on a real GPU. Needs CuPy, cuFile, and PyTorch and JAX built for CUDA.

The data goes under TMPDIR, which should be on the file system that GDS is set up for.
"""

import numpy as np
import pytest
from nvidia.dali import fn, pipeline_def, types

import dali_sampletrack as st

DEVICE = "gpu"
SIZE = 22
BATCH_SIZE = 4
SEED = 7
MODES = ["auto", "on", "off"]
EXECUTORS = pytest.mark.parametrize("exec_dynamic", [True, False], ids=["dynamic", "legacy"])


@pytest.fixture(scope="module", autouse=True)
def cupy():
    import cupy

    assert cupy.cuda.runtime.getDeviceCount() > 0, "these tests need a GPU"
    st.load_plugin()
    return cupy


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Images that take two chunks, labels below the threshold, and clips on both sides of it."""
    root = tmp_path_factory.mktemp("data")
    random = np.random.default_rng(0)
    for index in range(SIZE):
        np.save(root / f"{index:02}_image.npy", random.random((3, 400, 500), np.float32))
        np.save(root / f"{index:02}_clip.npy", random.integers(1, 99, (3, 1 + 400 * index), "i2"))
    np.save(root / "labels.npy", np.arange(SIZE) * 10)
    return root


def stored(data, kind, index):
    return np.load(data / f"{index:02}_{kind}.npy")


def images(data, indices):
    return np.stack([stored(data, "image", index) for index in indices])


def read(data, fields=("*_image.npy", "labels.npy"), device=DEVICE, **arguments):
    return fn.sampletrack.numpy_reader(
        file_root=data, fields=list(fields), device=device, seed=SEED, name="reader", **arguments
    )


def build(graph, batch_size=BATCH_SIZE, **options):
    define = pipeline_def(batch_size=batch_size, num_threads=3, device_id=0, **options)
    return define(lambda: tuple(graph()))()


def to_host(array):
    """Also checks that the array was on the GPU."""
    if hasattr(array, "is_cuda"):
        assert array.is_cuda
        return array.cpu().numpy()
    return array.get()


def samples(output):
    on_host = output.as_cpu() if hasattr(output, "as_cpu") else output
    return [np.array(on_host[slot]) for slot in range(len(on_host))]


@EXECUTORS
@pytest.mark.parametrize("gds", MODES)
def test_the_gpu_reader_equals_the_cpu_reader(data, gds, exec_dynamic):
    fields = ["*_image.npy", "*_clip.npy", "labels.npy"]
    shared = {"return_index": True, "return_valid": True, "shard_id": 1, "num_shards": 3}
    gpu = build(lambda: read(data, fields, gds=gds, **shared), exec_dynamic=exec_dynamic)
    cpu = build(lambda: read(data, fields, device="cpu", **shared))
    for _ in range(6):
        for found, expected in zip(gpu.run(), cpu.run(), strict=True):
            for slot, (a, b) in enumerate(zip(samples(found), samples(expected), strict=True)):
                np.testing.assert_array_equal(a, b, strict=True)
                assert found[slot].source_info() == expected[slot].source_info()


@EXECUTORS
@pytest.mark.parametrize("framework", [None, "torch"])
@pytest.mark.parametrize("reader_device", [DEVICE, "cpu"])
def test_kept_batches_hold_what_a_later_kernel_made(data, reader_device, framework, exec_dynamic):
    def graph():
        image, label = read(data, device=reader_device)
        return -image.gpu(), label.gpu()

    loader = st.Iterator(build(graph, exec_dynamic=exec_dynamic), ["x", "y"], framework=framework)
    for epoch in range(2):
        seen = []
        for batch in list(loader):
            index, valid = to_host(batch["index"]), to_host(batch["valid"])
            np.testing.assert_array_equal(to_host(batch["x"]), -images(data, index))
            np.testing.assert_array_equal(to_host(batch["y"]), index * 10)
            seen.extend(index[valid])
        assert seen == st.order(SIZE, SEED, epoch).tolist()


def test_a_consumer_on_its_own_stream_sees_finished_batches(data):
    import torch

    loader = st.Iterator(build(lambda: read(data)), ["x", "y"], framework="torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        copies = [(batch["index"], batch["x"].clone()) for batch in loader]
    torch.cuda.synchronize()
    assert len(copies) == len(loader)
    for index, copy in copies:
        np.testing.assert_array_equal(to_host(copy), images(data, to_host(index)))


@pytest.mark.parametrize("framework", [None, "torch"])
def test_padding_variable_shapes(data, framework):
    pipeline = build(lambda: [read(data, ["*_clip.npy"])])
    batch = next(st.Iterator(pipeline, ["clip"], framework=framework, pad=["clip"]))
    clips = [stored(data, "clip", index) for index in to_host(batch["index"])]
    longest = max(clip.shape[1] for clip in clips)
    padded = [np.pad(clip, [(0, 0), (0, longest - clip.shape[1])]) for clip in clips]
    np.testing.assert_array_equal(to_host(batch["clip"]), padded)
    np.testing.assert_array_equal(to_host(batch["clip_shape"]), [clip.shape for clip in clips])


@pytest.mark.parametrize("gds", MODES)
@pytest.mark.parametrize("shape", [(100, 500), (33, 7)])
def test_a_random_region_for_each_sample(data, gds, shape):
    def graph():
        start = fn.random.uniform(range=[0, 250], shape=[2], dtype=types.INT32)
        region = {"roi_start": start, "roi_shape": shape, "roi_axes": [1, 2]}
        padding = {"out_of_bounds_policy": "pad", "fill_value": 5}
        return start, *read(data, ["*_image.npy"], gds=gds, return_index=True, **region, **padding)

    pipeline = build(graph)
    for _ in range(3):
        for (top, left), cut, index in zip(*map(samples, pipeline.run()), strict=True):
            image = stored(data, "image", int(index))
            padded = np.pad(image, [(0, 0), (0, 0), (0, 250)], constant_values=5)
            expected = padded[:, top : top + shape[0], left : left + shape[1]]
            np.testing.assert_array_equal(cut, expected)


@pytest.mark.parametrize("framework", [None, "torch"])
def test_weights_stay_on_the_gpu_and_follow_the_epochs(data, framework):
    weights = st.SampleWeights(SIZE, device=DEVICE)
    loader = st.Iterator(build(lambda: read(data)), ["x", "y"], framework=framework, track=weights)
    for epoch in range(2):
        for batch in loader:
            expected = to_host(batch["y"]) * 0.5 if epoch else np.ones(BATCH_SIZE)
            np.testing.assert_array_equal(to_host(weights[batch["index"]]), expected)
            weights.update(batch["index"], batch["y"] * 0.5, valid=batch["valid"])


@EXECUTORS
def test_dalis_checkpoint_resumes_on_the_cpu_with_another_batch_size(data, exec_dynamic):
    options = {"enable_checkpointing": True, "exec_dynamic": exec_dynamic}
    first = build(lambda: read(data), **options)
    first.run()
    first.run()
    resumed = build(lambda: read(data, device="cpu"), 3, checkpoint=first.checkpoint(), **options)
    np.testing.assert_array_equal(samples(resumed.run()[1]), st.order(SIZE, SEED)[8:11] * 10)


def test_the_iterators_state_resumes_mid_epoch(data):
    first, second = (st.Iterator(build(lambda: read(data)), ["x", "y"]) for _ in range(2))
    next(first)
    second.load_state_dict(first.state_dict())
    expected = st.order(SIZE, SEED)[BATCH_SIZE : 2 * BATCH_SIZE]
    np.testing.assert_array_equal(to_host(next(second)["x"]), images(data, expected))


def test_dalis_own_gpu_reader_outlives_ours(data):
    def stock_graph():
        return [fn.readers.numpy(file_root=str(data), file_filter="*_image.npy", device=DEVICE)]

    stock = build(stock_graph)
    for step in range(4):
        ours = build(lambda: read(data, gds="on"))
        ours.run()
        del ours
        indices = range(step * BATCH_SIZE, (step + 1) * BATCH_SIZE)
        np.testing.assert_array_equal(samples(stock.run()[0]), images(data, indices))


@EXECUTORS
@pytest.mark.parametrize("sharded", [False, True])
def test_jax_arrays_and_weights(data, exec_dynamic, sharded):
    import jax

    device = jax.devices("gpu")[0]
    mesh = jax.sharding.Mesh(np.array([device]), "batch")
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("batch"))
    weights = st.SampleWeights(SIZE, device="gpu")
    loader = st.Iterator(
        build(lambda: read(data), exec_dynamic=exec_dynamic),
        ["image", "label"],
        framework="jax",
        sharding=sharding if sharded else None,
        track=weights,
    )
    for epoch in range(2):
        for batch in loader:
            assert all(array.devices() == {device} for array in batch.values())
            np.testing.assert_array_equal(batch["image"], images(data, batch["index"].tolist()))
            np.testing.assert_array_equal(weights[batch["index"]], batch["label"] if epoch else 1)
            weights.update(batch["index"], batch["label"], valid=batch["valid"])
