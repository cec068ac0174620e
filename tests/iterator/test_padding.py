"""pad= against np.pad."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from nvidia.dali import fn
from support.pipelines import build

import dali_sampletrack as st

SHAPES = some.integers(0, 4).flatmap(
    lambda rank: some.lists(some.tuples(*[some.integers(0, 4)] * rank), min_size=1, max_size=5)
)


@pytest.mark.parametrize("source", ["st.Reader", "pipeline", "samples that lie apart"])
@settings(max_examples=25)
@given(
    shapes=SHAPES, dtype=some.sampled_from(["?", "u1", "f2", "i4", "f8"]), value=some.integers(0, 1)
)
def test_any_shapes_and_type(tmp_path_factory, source, shapes, dtype, value):
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    samples = [np.asarray(rng.integers(1, 99, shape), dtype) for shape in shapes]
    for i, sample in enumerate(samples):
        np.save(folder / f"{i}.npy", sample)
    dataset, count = st.Dataset(folder), len(samples)

    def graph():
        x = fn.sampletrack.reader(dataset, shuffle=False)
        if source == "pipeline":
            return x
        half = fn.external_source(lambda: list(np.arange(count) % 2 == 0), batch=True)
        parts = fn._conditional.split(x, predicate=half)
        return fn._conditional.merge(fn.copy(parts[0]), parts[1], predicate=half)

    reader = st.Reader(dataset, batch_size=count, shuffle=False)
    loader = st.Iterator(
        reader if source == "st.Reader" else build(graph, count), "x", pad={"x": value}
    )
    largest = np.max(shapes, axis=0)
    expected = np.stack(
        [
            np.pad(x, np.c_[0 * largest, largest - x.shape], constant_values=value) if x.ndim else x
            for x in samples
        ]
    )
    for batch in loader.steps(2):
        np.testing.assert_array_equal(batch["x"], expected, strict=True)
        assert list(map(tuple, batch["x_shape"])) == shapes


def test_recycled_memory_is_zeroed_and_a_kept_batch_is_left_alone(tmp_path):
    st.pack(({"x": np.full((200 + i % 7, 90 + i % 5), i + 1)} for i in range(64)), tmp_path / "p")
    reader = st.Reader(st.Dataset(tmp_path / "p", fields=["x.npy"]), batch_size=4, seed=0)
    loader = st.Iterator(reader, "x", pad="x")
    kept = next(loader)
    for batch in loader.steps(40):
        for one in (batch, kept):
            sums = (one["index"] + 1) * one["x_shape"].prod(axis=1)
            assert one["x"].sum(axis=(1, 2)).tolist() == sums.tolist()


@pytest.fixture
def lengths(tmp_path):
    samples = ({"ids": np.full(n, 5, "u2"), "labels": np.full(n, 5)} for n in (1, 2000, 3))
    st.pack(samples, tmp_path / "p")
    dataset = st.Dataset(tmp_path / "p", fields=["ids.npy", "labels.npy"])
    return lambda **given: st.Iterator(
        st.Reader(dataset, batch_size=2, shuffle=False), ["ids", "labels"], **given
    )


def test_each_output_has_its_own_value(lengths):
    batch = next(lengths(pad={"ids": 65535, "labels": -100}))
    assert batch["ids"][0].tolist() == [5] + [65535] * 1999
    assert batch["labels"][0].tolist() == [5] + [-100] * 1999


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"pad": {"ids": -100, "labels": 0}}, "-100, which does not fit its uint16"),
        ({"pad": {"ids": 0, "labels": 0.5}}, "0.5, which does not fit its int64"),
        ({"pad": {"ids": 0, "labels": float("nan")}}, "nan, which does not fit"),
        ({"pad": {"ids": "0"}}, "a number to pad it with"),
        ({"pad": {"label": 0}}, "did you mean labels"),
        ({"pad": "ids", "ragged": "ids"}, "both pad and ragged"),
        ({"ragged": {"ids": 0}}, "takes the names"),
    ],
)
def test_a_wrong_value_or_name_is_refused(lengths, given, message):
    with pytest.raises((ValueError, TypeError), match=message):
        next(lengths(**given))


@pytest.mark.parametrize("framework", ["numpy", "torch", "jax"])
def test_ragged_outputs_are_lists_in_every_batch(lengths, framework):
    loader = lengths(ragged="labels", pad="ids", framework=framework)
    peeked = next(iter(loader))
    batches = [peeked, *loader]
    found = [[one.tolist() for one in batch["labels"]] for batch in batches]
    assert found == [[[5], [5] * 2000]] * 2 + [[[5] * 3]]
    assert all(type(batch["labels"]) is list for batch in batches)
    assert type(peeked["labels"][0]) is type(peeked["ids"])


@pytest.mark.parametrize("use", ["input", "argument", "second output"])
def test_a_field_that_the_pipeline_uses_again_is_seen_unpadded_there(tmp_path, use):
    st.pack(({"x": np.ones(n, "f4")} for n in (1, 3)), tmp_path / "p")

    def graph():
        x = fn.sampletrack.reader(st.Dataset(tmp_path / "p", fields=["x.npy"]), shuffle=False)
        if use == "argument":
            return x, fn.random.uniform(values=x)
        return x, fn.copy(x) if use == "input" else x

    batch = next(st.Iterator(build(graph, 2), ["x", "y"], pad={"x": -1}, ragged=["y"]))
    assert batch["x"].tolist() == [[1, -1, -1], [1, 1, 1]]
    assert [one.tolist() for one in batch["y"]] == ([1, 1] if use == "argument" else [[1], [1] * 3])


def test_the_reader_pads_the_right_field_of_a_pipeline_that_swaps_them(tmp_path, monkeypatch):
    st.pack(({"a": np.full(n, 1), "b": np.full(4 - n, 2.0)} for n in (1, 3)), tmp_path / "p")
    dataset = st.Dataset(tmp_path / "p", fields=["a.npy", "b.npy"])
    pipeline = build(lambda: tuple(fn.sampletrack.reader(dataset, shuffle=False))[::-1], 2)
    monkeypatch.delattr("dali_sampletrack._iterator.batching.padding.HostPadder.__call__")
    batch = next(st.Iterator(pipeline, ["b", "a"], pad={"a": 7, "b": 0.5}))
    assert batch["a"].tolist() == [[1, 7, 7], [1, 1, 1]]
    assert batch["b"].tolist() == [[2, 2, 2], [2, 0.5, 0.5]]
    assert (batch["a_shape"].tolist(), batch["b_shape"].tolist()) == ([[1], [3]], [[3], [1]])
