"""Regions, against fn.readers.numpy."""

from random import Random

import numpy as np
import pytest
from nvidia.dali import fn
from support.pipelines import assert_same, build, bytes_read, reader, samples

BATCH = 3
TYPES = ["?", "u1", "i1", "i2", "u4", "i8", "u8", "f2", "f4", "f8"]
FILLS = [0, -1, 0.5, 1.5, 2.5, -2.5, 300, -1e10, 1 / 3, 1e-6]


def outcome(operator, arguments, per_sample):
    def graph():
        inputs = {
            name: fn.external_source([values], cycle=True, batch=True)
            for name, values in per_sample.items()
        }
        return operator(random_shuffle=False, **arguments, **inputs)

    try:
        return samples(build(graph, BATCH, prefetch_queue_depth=1).run()[0])
    except (RuntimeError, ValueError):
        return None


def test_random_regions_equal_the_stock_readers(tmp_path_factory):
    compared = []

    def compare(random):
        code, rank = random.choice(TYPES), random.randint(1, 4)
        root = tmp_path_factory.mktemp("regions")
        for i in range(BATCH):
            shape = [random.choice([5, 6, 8, 11, 40]) for _ in range(rank)]
            values = np.arange(np.prod(shape)).reshape(shape) % 101
            np.save(root / f"{i}.npy", np.array(values.astype(code), order=random.choice("CCF")))
        policy = random.choice(["error", "pad", "trim_to_shape"])
        arguments = {"file_root": str(root), "out_of_bounds_policy": policy}
        # Past a wide integer's range, the stock reader saturates or wraps depending on the shape.
        arguments["fill_value"] = random.choice(FILLS + [1e30] * (code not in ("u4", "i8", "u8")))
        count = random.randint(1, rank)
        if count < rank or random.random() < 0.5:
            axes = random.sample(range(rank), count)
            arguments["roi_axes"] = [axis - random.choice([0, rank]) for axis in axes]
        reach = 0 if policy == "error" and random.random() < 0.8 else 6
        per_sample = {}
        starts = random.choice([[], ["roi_start"], ["rel_roi_start"]])
        ends = random.choice([[], ["roi_end"], ["rel_roi_end"], ["roi_shape"], ["rel_roi_shape"]])
        for name in starts + ends:
            low, high = {"start": (-reach, 2), "end": (2, 5 + reach), "shape": (0, 3 + reach)}[
                name.rpartition("_")[2]
            ]
            drawn = [
                [random.randint(4 * low, 4 * high) / 4 for _ in range(count)] for _ in range(BATCH)
            ]
            values = np.float32(drawn) / 5 if name.startswith("rel") else np.int32(drawn)
            if random.random() < 0.2:
                values = values[:, 0]  # One value for all the axes.
            if random.random() < 0.5:
                per_sample[name] = [np.array(value) for value in values]
            else:
                arguments[name] = values[0].tolist()
        theirs = outcome(fn.readers.numpy, arguments, per_sample)
        ours = outcome(fn.sampletrack.numpy_reader, arguments, per_sample)
        assert (ours is None) == (theirs is None), (arguments, per_sample)
        for actual, expected in zip(ours or [], theirs or [], strict=True):
            np.testing.assert_array_equal(
                actual, expected, str((arguments, per_sample)), strict=True
            )
        compared.append(ours is not None)

    for seed in range(500):
        compare(Random(seed))
    assert 0.7 < np.mean(compared) < 1


@pytest.mark.parametrize("code", ["<f4", ">i2", ">c8"])
@pytest.mark.parametrize("form", ["rows", "deflated"])
def test_regions_of_data_that_the_stock_reader_cannot_read(tmp_path, code, form):
    array = np.arange(2 * 5 * 6).reshape(2, 5, 6).astype(code)
    (np.savez if form == "rows" else np.savez_compressed)(tmp_path / "a.npz", x=array, y=[7, 8])
    x, y = reader(
        2,
        file_root=tmp_path,
        fields=["a.npz:x", "a.npz:y"],
        roi_fields=["a.npz:x"],
        roi_start=[-1, 2],
        roi_shape=[3, 6],
        out_of_bounds_policy="pad",
        fill_value=3,
    ).run()
    fill = 3 + 3j if "c" in code else 3
    expected = np.pad(array, [(0, 0), (1, 0), (0, 2)], constant_values=fill)[:, :3, 2:]
    assert_same(np.stack(samples(x)), expected)
    assert samples(y) == [7, 8]


def test_only_the_spans_of_a_region_are_read(tmp_path):
    volume = np.random.default_rng(0).random((128, 128, 128), np.float32)
    np.save(tmp_path / "a.npy", volume)
    pipeline = reader(file_root=tmp_path, roi_start=[50] * 3, roi_shape=[16] * 3)
    pipeline.build()
    before = bytes_read()
    assert_same(samples(pipeline.run()[0])[0], volume[50:66, 50:66, 50:66])
    # At most five batches have been read by now, each of 16 planes of 16 lines.
    assert bytes_read() - before < 6 * 16 * 16 * 512


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"roi_start": [0, 0], "rel_roi_start": [0, 0]}, "mutually exclusive"),
        ({"roi_end": [1, 1], "roi_shape": [1, 1]}, "mutually exclusive"),
        ({"roi_end": [1, 9]}, r"00000.npy.*0:9 of axis 1 is out of bounds for the shape \(2, 3\)"),
        ({"roi_end": [1, 9], "on_error": "mask"}, "out of bounds"),
        ({"roi_end": [1, 1, 1]}, "3 values for 2 axes"),
        ({"roi_end": [1], "roi_axes": [2]}, "roi_axes has 2"),
        ({"roi_end": [1, 1], "roi_axes": [1, -1]}, "axis 1 twice"),
        ({"rel_roi_end": [float("nan"), 1]}, "cannot start at 0 and end at nan"),
        ({"roi_shape": [2**31 - 1] * 2, "out_of_bounds_policy": "pad"}, "no array can have"),
        ({"roi_end": [1, 1], "roi_fields": [1]}, "roi_fields has 1"),
        ({"roi_end": [1, 1], "roi_fields": ["x.npy"]}, "not one of the fields"),
        ({"out_of_bounds_policy": "wrap"}, 'got "wrap"'),
    ],
)
def test_bad_regions(numbered, arguments, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        reader(file_root=numbered(10), **arguments).run()


def test_a_region_error_names_the_archives_member(tmp_path):
    np.savez(tmp_path / "a.npz", image=np.zeros(9), mask=np.zeros(3))
    fields = ["*.npz:image", "*.npz:mask"]
    with pytest.raises(ValueError, match=r"a\.npz \(sample 0\).*mask"):
        reader(file_root=tmp_path, fields=fields, roi_start=[0], roi_shape=[5]).run()
