"""Windows, columns, mixtures, subsets and patches on a GPU, against the CPU's reader."""

import numpy as np
import pytest
from nvidia.dali import fn, pipeline_def
from support.gpu_fixtures import to_host

import dali_sampletrack as st

MODES = pytest.mark.parametrize("gds", ["auto", "on", "off"])

st.load_plugin()


def assert_same_on_both(dataset, names, gds, sampler=None, **arguments):
    """The GPU's loader resumes from the CPU's state, and on two shards."""

    def job(device, ranks):
        @pipeline_def(batch_size=4 // ranks, num_threads=2, device_id=0)
        def pipe(rank):
            where = {"device": device, "gds": gds if device == "gpu" else "auto"}
            outputs = fn.sampletrack.reader(
                dataset, seed=7, shard_id=rank, num_shards=ranks, **where, **arguments
            )
            return tuple(outputs) if len(names) > 1 else outputs

        return st.Iterator([pipe(rank) for rank in range(ranks)], names, sampler=sampler)

    cpu, gpu = job("cpu", 1), job("gpu", 2)
    next(cpu)
    gpu.load_state_dict(cpu.state_dict())
    for (expected,), found in zip(cpu.steps(5), gpu.steps(5), strict=True):
        for name in (*names, "index"):
            assert hasattr(found[0][name], "__cuda_array_interface__")
            for rank in range(2):
                np.testing.assert_array_equal(
                    to_host(found[rank][name]), expected[name][rank::2], strict=True
                )


@MODES
@pytest.mark.parametrize("window", [1025, 20_001])
def test_a_mixture_of_windows_from_two_folders(tmp_path, gds, window):
    parts = []
    for seed, name in enumerate(["web", "code"]):
        (tmp_path / name).mkdir()
        np.random.default_rng(seed).integers(0, 50_000, 9 * window, "u2").tofile(
            tmp_path / name / "a.bin"
        )
        parts.append(st.Dataset(tmp_path / name, dtype="u2", window=window, stride=window - 1))
    dataset = st.Dataset.concat(parts)
    sampler = st.MixtureSampler(dataset, [0.7, 0.3])
    assert_same_on_both(dataset, ["tokens"], gds, sampler, subset=range(2, 14))


@MODES
@pytest.mark.parametrize("crop", [(8, 16, 16), (12, 30, 200), (3, 5000, 4)])
def test_patches(tmp_path, gds, crop):
    random = np.random.default_rng(0)
    for i in range(8):
        shape = (6 + 2 * i, 40, 200)
        np.save(tmp_path / f"{i}_x.npy", random.random((2, *shape), np.float32))
        np.save(tmp_path / f"{i}_y.npy", mask := random.integers(0, 200, shape, "u1"))
        np.save(tmp_path / f"{i}_fg.npy", np.argwhere(mask == 0))
    dataset = st.Dataset(tmp_path, fields=["*_x.npy", "*_y.npy"])
    centres = {"crop_centers": "*_fg.npy", "crop_center_prob": 0.5, "return_crop": True}
    assert_same_on_both(dataset, ["x", "y", "at"], gds, crop=crop, fill_value=[-1, 255], **centres)


@MODES
def test_columns_times_and_bits(tmp_path, gds):
    table = np.zeros(8, [("id", "S3"), ("time", "M8[s]"), ("x", "V2", 9000)])
    table["time"] = np.arange(8)
    table["x"] = np.random.default_rng(0).integers(0, 60_000, (8, 9000), "u2").view("V2")
    np.save(tmp_path / "t.npy", table)
    dataset = st.Dataset(tmp_path, fields=["t.npy:time", "t.npy:x"], dtype=[None, "uint16"])
    assert_same_on_both(dataset, ["time", "x"], gds)
