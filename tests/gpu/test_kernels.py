"""The tables' kernels against NumPy, for every type, layout and size that they branch on."""

import warnings

import numpy as np
import pytest

from dali_sampletrack import Dynamics, SampleWeights

INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", np.longlong, np.ulonglong]
REALS = [*INTEGERS, "?", "f2", "f4", "f8"]


def staged(table, *arrays):
    """What an update stages, and what it leaves out, as the state shows them."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        table.update(*arrays)
    state = table.state_dict()
    rows = {name: np.frombuffer(row) for name, row in state["staged"].items()}
    return {**rows, "left out": state["non_finite"]}


def assert_as_on_the_host(cupy, kind, size, *arrays, cut=lambda array: array, **tolerance):
    found = staged(kind(size, device="gpu"), *(cut(cupy.asarray(array)) for array in arrays))
    wanted = staged(kind(size, device="cpu"), *map(cut, arrays))
    assert found.keys() == wanted.keys()
    for name in wanted:
        np.testing.assert_allclose(found[name], wanted[name], err_msg=name, **tolerance)
    return found


@pytest.mark.parametrize("dtype", INTEGERS)
def test_an_index_of_each_type(cupy, dtype):
    size = min(np.iinfo(dtype).max, 70_000) + 1
    weights = SampleWeights(size, device="gpu")
    weights.array.set(np.arange(size, dtype=np.float32))
    index = np.array([size - 1, 0, 5, size - 1], dtype)
    assert weights[cupy.asarray(index)].tolist() == index.tolist()
    assert_as_on_the_host(cupy, SampleWeights, size, index, np.float32([1, 2, 3, 4]))


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u8"])
def test_an_index_with_its_top_bit_set_is_outside(cupy, dtype):
    weights = SampleWeights(70_000, device="gpu")
    assert weights[cupy.asarray(np.array([-1, 1]).astype(dtype))].tolist() == [0, 1]
    with pytest.raises(IndexError, match=r"\(1 in all\)"):
        weights.commit()


@pytest.mark.parametrize("dtype", REALS)
def test_values_and_masks_of_each_type(cupy, dtype):
    values = np.array([0, 1, -1, 100, -128, 2**15, 2**31, 2**62]).astype(np.int64)
    with np.errstate(over="ignore"):
        values = values.astype(dtype)
    index = np.arange(len(values))
    assert_as_on_the_host(cupy, SampleWeights, len(values), index, values)
    assert_as_on_the_host(cupy, SampleWeights, len(values), index, index, values)


def test_every_float16(cupy):
    values = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    found = assert_as_on_the_host(cupy, SampleWeights, 1 << 16, np.arange(1 << 16), values, rtol=0)
    assert found["left out"] == 2048


def test_bfloat16_from_cupy(cupy):
    if int(cupy.__version__.partition(".")[0]) < 14:
        pytest.skip("this CuPy has no bfloat16")
    import ml_dtypes

    values = np.array([1.5, -3e38, np.inf, 0.007], ml_dtypes.bfloat16)
    assert_as_on_the_host(cupy, SampleWeights, 4, np.arange(4), values, rtol=0)


def test_a_value_too_large_for_float32_is_left_out(cupy):
    largest = float(np.finfo(np.float32).max)
    values = np.array([largest, -largest, np.nextafter(largest, np.inf), -1e300])
    assert assert_as_on_the_host(cupy, SampleWeights, 4, np.arange(4), values)["left out"] == 2


@pytest.mark.parametrize("count", [0, 1, 255, 256, 257, 3000])
def test_batches_of_each_length_with_repeats(cupy, count):
    random = np.random.default_rng(count)
    index, values = random.integers(50, size=count), random.random(count, np.float32)
    assert_as_on_the_host(cupy, SampleWeights, 50, index, values, values > 0.2)
    weights = SampleWeights(50, init=2, device="gpu")
    assert weights[cupy.asarray(index)].tolist() == [2] * count


@pytest.mark.parametrize(
    "cut",
    [
        lambda a: a[::-2],
        lambda a: a[:, 0],
        lambda a: a[2, 3, ...],
        lambda a: a[:0],
        lambda a: a[1:, 1:],
    ],
    ids=["backwards", "column", "scalar", "empty", "block"],
)
def test_views(cupy, cut):
    random = np.random.default_rng(0)
    index, labels = random.integers(9, size=(6, 5)), random.integers(7, size=(6, 5))
    values, logits = random.random((6, 5)), random.normal(size=(6, 5, 7))
    assert_as_on_the_host(cupy, SampleWeights, 9, index, values, values > 0.2, cut=cut)
    assert_as_on_the_host(cupy, Dynamics, 9, index, logits, labels, cut=cut, rtol=1e-5)
    assert SampleWeights(9, device="gpu")[cut(cupy.asarray(index))].shape == cut(index).shape


@pytest.mark.parametrize("classes", [2, 3, 32, 33, 255, 256, 257, 1000])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4"])
def test_dynamics_with_ties_and_repeats(cupy, classes, dtype):
    random = np.random.default_rng(classes)
    logits = np.asfortranarray(random.integers(-4, 4, (40, classes)).astype(dtype))
    labels = np.where(random.random(40) < 0.5, logits.argmax(1), random.integers(classes, size=40))
    index, valid = random.integers(25, size=40), random.random(40) < 0.9
    found = assert_as_on_the_host(cupy, Dynamics, 25, index, logits, labels, valid, rtol=1e-5)
    assert 0 < found["correct"].sum() < found["count"].sum() == valid.sum()


def test_dynamics_with_every_mix_of_special_scores(cupy):
    special = [0, 1, -np.inf, np.inf, np.nan, 3e38, -3e38]
    logits = np.stack(np.meshgrid(special, special, special), -1).reshape(-1, 3).astype("f4")
    index = np.arange(len(logits))
    for label in range(3):
        labels = np.full(len(logits), label)
        found = assert_as_on_the_host(cupy, Dynamics, len(index), index, logits, labels, rtol=1e-5)
        assert 0 < found["left out"] < len(index)
