"""st.Reader into CuPy arrays and against np.load, and on to a PyTorch step. Needs no DALI."""

import numpy as np
import pytest
from support.gpu_fixtures import donate, to_host

import dali_sampletrack as st

MODES = pytest.mark.parametrize("gds", ["auto", "on", "off"])


def assert_reads(cupy, dataset, expected, gds, threads=4, gpu=0, **arguments):
    """Queues two epochs on one stream before it looks at any of them."""
    arguments |= {"device": "gpu", "device_id": gpu, "gds": gds, "shuffle": False}
    reader = st.Reader(dataset, batch_size=3, num_threads=threads, **arguments)
    loader = st.Iterator(reader, ["x"], pad=["x"])
    with cupy.cuda.Device(gpu), cupy.cuda.Stream(non_blocking=True):
        batches = list(loader.steps(2 * len(expected) // 3))
        arrived = [
            one for b in batches for one in zip(b["x"].get(), b["x_shape"].get(), strict=True)
        ]
    for (padded, shape), sample in zip(arrived, [*expected, *expected], strict=True):
        np.testing.assert_array_equal(padded[tuple(map(slice, shape))], sample, strict=True)
        assert np.count_nonzero(padded) == np.count_nonzero(sample)


def noise(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, count, np.uint8)


@MODES
@pytest.mark.parametrize(("threads", "ahead"), [(1, "512M"), (16, "512M"), (4, "0")])
def test_files_around_a_block_the_threshold_and_a_chunk(
    cupy, tmp_path, monkeypatch, gds, threads, ahead
):
    monkeypatch.setenv("SAMPLETRACK_GPU_READ_AHEAD", ahead)
    monkeypatch.setenv("SAMPLETRACK_CHUNK_SIZE", "64K")
    sizes = [1, 3968, 4096, 4097, 16383, 16384, (64 << 10) - 128, 64 << 10, (160 << 10) + 1]
    for number, size in enumerate(sizes):
        np.save(tmp_path / f"{number}.npy", noise(size, number))
    expected = [np.load(tmp_path / f"{number}.npy") for number in range(len(sizes))]
    assert_reads(cupy, st.Dataset(file_root=tmp_path), expected, gds, threads=threads)


@MODES
@pytest.mark.parametrize("name", ["rows.npy", "rows.npz:x"])
def test_rows_that_straddle_blocks(cupy, tmp_path, last_gpu, gds, name):
    rows = noise(12 * 20001).reshape(12, -1)
    np.save(tmp_path / "rows.npy", rows)
    np.savez(tmp_path / "rows.npz", x=rows)
    assert_reads(cupy, st.Dataset(file_root=tmp_path, fields=[name]), rows, gds, gpu=last_gpu)


@MODES
@pytest.mark.parametrize("width", [7, 20000, 30000])
def test_regions_inside_and_over_the_edge(cupy, tmp_path, gds, width):
    volumes = noise(3 * 4 * 6 * 25000).reshape(3, 4, 6, -1)
    np.save(tmp_path / "x.npy", volumes)
    expected = np.pad(volumes, [(0, 0)] * 3 + [(0, 9000)])[:, 1:3, 2:5, 11 : 11 + width]
    dataset = st.Dataset(file_root=tmp_path, fields=["x.npy"])
    assert_reads(
        cupy,
        dataset,
        expected,
        gds,
        roi_start=[1, 2, 11],
        roi_shape=[2, 3, width],
        out_of_bounds_policy="pad",
    )


@pytest.mark.parametrize("gds", ["auto", "off"])
def test_layouts_that_the_cpu_decodes(cupy, tmp_path, gds):
    array = np.arange(60000, dtype="<f4").reshape(200, 300)
    for number, stored in enumerate([array.astype(">f4"), np.asfortranarray(array), array]):
        np.save(tmp_path / f"{number}.npy", stored)
    assert_reads(cupy, st.Dataset(file_root=tmp_path), [array] * 3, gds)


@MODES
def test_through_a_cache_whose_chunks_lie_in_another_order(cupy, tmp_path, gds):
    (data := tmp_path / "data").mkdir()
    rows = noise(9 * 300_001).reshape(9, -1)
    np.save(data / "x.npy", rows)
    dataset, cache = st.Dataset(file_root=data, fields=["x.npy"]), str(tmp_path / "cache")
    assert_reads(cupy, dataset, rows[[7, 1, 4]], gds, cache=cache, subset=[7, 1, 4])
    assert_reads(cupy, dataset, rows, gds, cache=cache)


@MODES
def test_small_files_that_share_the_caches_blocks(cupy, tmp_path, gds):
    expected = [noise(size) for size in (1, 3000, 5000, 70, 16000, 17000)]
    for number, array in enumerate(expected):
        np.save(tmp_path / f"{number}.npy", array)
    assert_reads(cupy, st.Dataset(file_root=tmp_path), expected, gds, cache=str(tmp_path))


@pytest.mark.parametrize("dtype", ["?", "f2", "i4", "u8"])
def test_padding_on_every_axis(cupy, tmp_path, dtype):
    shapes = [(2, 3, 4), (0, 9, 1), (3, 1, 5), (1, 1, 1), (4, 2, 0), (2, 7, 3)]
    expected = [(noise(shape) | 1).astype(dtype) for shape in shapes]
    for number, array in enumerate(expected):
        np.save(tmp_path / f"{number}.npy", array)
    assert_reads(cupy, st.Dataset(tmp_path), expected, "off")


@pytest.mark.parametrize("framework", [None, "torch", "jax"])
def test_each_framework_on_a_gpu_that_is_not_current(tmp_path, last_gpu, framework):
    np.save(tmp_path / "x.npy", rows := noise((10, 20000)))
    arguments = {"seed": 1, "device": "gpu", "device_id": last_gpu, "return_valid": True}
    reader = st.Reader(st.Dataset(tmp_path, fields=["x.npy"]), batch_size=4, **arguments)
    batches = list(st.Iterator(reader, ["x", "v"], framework=framework))
    assert {one.__dlpack_device__()[1] for b in batches for one in b.values()} == {last_gpu}
    assert [to_host(b["v"]).sum() for b in batches] == [4, 4, 2]
    take = donate if framework == "jax" else to_host
    assert np.array_equal(
        np.concatenate([take(b["x"]) for b in batches])[:10], rows[st.order(10, 1)]
    )


@MODES
def test_from_storage_to_a_torch_step_and_the_weights_and_on_after_a_resume(cupy, tmp_path, gds):
    import torch

    x = np.random.default_rng(0).normal(size=(30, 5000)).astype("f4")
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", y := np.arange(30, dtype="f4"))
    dataset = st.Dataset(tmp_path, fields=["x.npy", "y.npy"])

    def start(batch_size):
        reader = st.Reader(dataset, batch_size=batch_size, seed=7, device="gpu", gds=gds)
        weights = st.SampleWeights(30)
        return st.Iterator(reader, ["x", "y"], framework="torch", track=weights), weights

    slope, total = torch.full((5000,), 0.01, device="cuda", requires_grad=True), []

    def train(batches, weights):
        for b in batches:
            loss = (b["x"] @ slope - b["y"]) ** 2
            (loss * weights[b["index"]] * b["valid"]).sum().backward()
            weights.update(b["index"], loss, valid=b["valid"])
            total.append(slope.grad.clone())
            slope.grad = None

    with torch.cuda.stream(torch.cuda.Stream()):
        first, weights = start(4)
        train(first.steps(3), weights)
        second, weights = start(7)
        second.load_state_dict(first.state_dict())
        train(second, weights)
        gradient = to_host(sum(total))
    errors = x.sum(axis=1) * 0.01 - y
    assert isinstance(weights.array, cupy.ndarray)
    np.testing.assert_allclose(weights.array.get(), errors**2, rtol=1e-2, atol=1e-2)
    np.testing.assert_allclose(gradient, 2 * errors @ x, rtol=1e-2, atol=0.5)


def test_a_gpu_that_is_not_there(tmp_path):
    np.save(tmp_path / "x.npy", noise(3))
    with pytest.raises(ValueError, match="device_id is 99, but this process sees"):
        st.Reader(st.Dataset(tmp_path), batch_size=1, seed=0, device="gpu", device_id=99)
