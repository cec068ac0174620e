"""What a batch holds."""

import jax
import numpy as np
import pytest
import torch
from nvidia.dali import fn
from support.gpu_fixtures import donate
from support.pipelines import build, reader
from support.ranks import read

import dali_sampletrack as st

KINDS = {None: np.ndarray, "torch": torch.Tensor, "jax": jax.Array}
EXECUTORS = [
    {},
    {"exec_dynamic": False},
    {"exec_dynamic": False, "prefetch_queue_depth": {"cpu_size": 3, "gpu_size": 2}},
    {"exec_async": False, "exec_pipelined": False},
]


@pytest.mark.parametrize("options", EXECUTORS, ids=str)
@pytest.mark.parametrize("framework", KINDS)
def test_kept_batches_hold_their_data_index_and_valid(numbered, framework, options):
    def graph():
        x = fn.sampletrack.numpy_reader(file_root=numbered(49), seed=7)
        return x, fn.zeros_like(x) + x * 2

    loader = st.Iterator(build(graph, 8, **options), ["x", "twice"], framework=framework)
    epochs = [list(loader) for _ in range(3)]
    for epoch, batches in enumerate(epochs):
        assert all(isinstance(value, KINDS[framework]) for value in batches[0].values())
        joined = {key: np.concatenate([np.asarray(b[key]) for b in batches]) for key in batches[0]}
        assert list(joined) == ["x", "twice", "index", "valid"]
        assert joined["valid"].tolist() == [True] * 49
        assert joined["index"].tolist() == st.order(49, 7, epoch).tolist()
        assert joined["x"][:, 1, 2].tolist() == joined["index"].tolist()
        np.testing.assert_array_equal(joined["twice"], joined["x"] * 2)


@pytest.mark.parametrize(
    "code", ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
)
@pytest.mark.parametrize("shape", [(4,), (4, 3), (4, 0)])
def test_every_dtype_reaches_numpy_and_torch(tmp_path, code, shape):
    array = np.arange(np.prod(shape)).reshape(shape).astype(code)
    np.save(tmp_path / "x.npy", array)
    for framework in (None, "torch"):
        (batch,) = st.Iterator(reader(4, file_root=tmp_path, rows=True), "x", framework=framework)
        np.testing.assert_array_equal(np.asarray(batch["x"]), array, strict=True)


def test_a_list_of_pipelines_gives_a_list_of_batches(numbered):
    shards = [reader(4, file_root=numbered(49), seed=7, shard_id=i, num_shards=3) for i in range(3)]
    loader = st.Iterator(shards, ["x"])
    for epoch in range(2):
        assert read(loader).tolist() == st.order(49, 7, epoch).tolist()


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"seed": 8}, "pipeline 1 has seed=8, but pipeline 0 has seed=7"),
        ({"shard_id": 0}, "each needs its own"),
        ({"num_shards": 3}, "num_shards 3"),
        ({"file_filter": "0000*"}, "size 10"),
    ],
)
def test_pipelines_must_agree(numbered, second, message):
    first = {"file_root": numbered(49), "seed": 7, "num_shards": 2}
    with pytest.raises(ValueError, match=message):
        st.Iterator([reader(**first), reader(**{**first, "shard_id": 1, **second})], ["x"])


@pytest.mark.parametrize("framework", KINDS)
def test_pad(tmp_path, framework):
    shapes = [(2, 5), (3, 1), (1, 0), (2, 2)]
    for i, shape in enumerate(shapes):
        np.save(tmp_path / f"{i}.npy", np.full(shape, i + 1, np.float32))
    (batch,) = st.Iterator(reader(4, file_root=tmp_path), ["x"], pad=["x"], framework=framework)
    expected = [
        np.pad(np.full((h, w), i + 1), [(0, 3 - h), (0, 5 - w)]) for i, (h, w) in enumerate(shapes)
    ]
    np.testing.assert_array_equal(batch["x"], expected)
    np.testing.assert_array_equal(batch["x_shape"], shapes)
    loader = st.Iterator(reader(4, file_root=tmp_path), ["x"], framework=framework)
    for _ in range(2):  # The failed batch is not skipped.
        with pytest.raises(ValueError, match=r"\(2, 5\) and \(3, 1\); pass pad=\['x'\]"):
            next(loader)


def test_a_reordering_graph_must_return_its_own_index_and_valid(numbered):
    def graph():
        outputs = fn.sampletrack.numpy_reader(
            file_root=numbered(10), seed=7, return_index=True, return_valid=True
        )
        order = fn.batch_permutation()
        return [fn.permute_batch(output, indices=order) for output in outputs]

    for names in (["x", "a", "b"], ["x", "index", "b"]):
        with pytest.raises(ValueError, match="permute_batch"):
            st.Iterator(build(graph, 8), names)
    batches = list(st.Iterator(build(graph, 8), ["x", "index", "valid"]))
    assert all(b["x"][:, 0, 0].tolist() == b["index"].tolist() for b in batches)
    assert sorted(i for b in batches for i in b["index"][b["valid"]]) == list(range(10))


def test_what_jax_would_narrow_wrongly_is_an_error(tmp_path):
    np.save(tmp_path / "ids.npy", [1, 2**31])
    with pytest.raises(OverflowError, match=r"'x' runs from 1 to 2147483648.*jax_enable_x64"):
        next(st.Iterator(reader(2, file_root=tmp_path, fields=["ids.npy"]), ["x"], framework="jax"))
    np.lib.format.open_memmap(tmp_path / "many.npy", "w+", np.uint8, (2**31 + 1,))
    arguments = {"file_root": tmp_path, "fields": ["many.npy"], "seed": 0}
    with pytest.raises(OverflowError, match="'index' runs from 0 to 2147483648"):
        st.Iterator(reader(2, **arguments), ["x"], framework="jax")
    with jax.enable_x64():
        batch = next(st.Iterator(reader(2, **arguments), ["x"], framework="jax"))
    np.testing.assert_array_equal(batch["index"], st.order(2**31 + 1, 0, stop=2), strict=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"output_map": ["x", "y"]}, r"1 output\(s\), but output_map names 2"),
        ({"pad": ["y"]}, "pad names 'y'"),
        ({"pad": True}, "names of the outputs"),
        ({"sources": st.SourceIndex(["a"]), "sampler": lambda ctx: [0]}, "leave out sources"),
        ({"framework": "tf"}, "framework must be"),
        ({"reader_name": "r"}, "no reader is named 'r'"),
        ({"track": st.SampleWeights(9)}, "9 samples, and the dataset 10"),
        ({"track": np.ones(10)}, "track takes SampleWeights"),
        ({"sampler": [1, 2]}, "callable"),
        ({"sources": ["a"]}, "must be a SourceIndex"),
        ({"sharding": object()}, 'needs framework="jax"'),
    ],
)
def test_bad_arguments_leave_the_pipeline_usable(numbered, arguments, message):
    pipeline = reader(10, file_root=numbered(10))
    with pytest.raises((ValueError, TypeError), match=message):
        st.Iterator(pipeline, **{"output_map": ["x"], **arguments})
    assert next(st.Iterator(pipeline, ["x"]))["index"].tolist() == list(range(10))


def test_a_pipeline_serves_one_iterator(numbered):
    run, taken = reader(file_root=numbered(10)), reader(file_root=numbered(10))
    run.run()
    st.Iterator(taken, ["x"])
    for pipeline, message in ((run, "has been run"), (taken, "has an iterator")):
        with pytest.raises(ValueError, match=message):
            st.Iterator(pipeline, ["x"])


@pytest.mark.parametrize("exec_dynamic", [True, False])
@pytest.mark.parametrize("sharded", [False, True])
def test_jax_can_donate_a_batch(tmp_path, exec_dynamic, sharded):
    rows = np.arange(40 * 4096, dtype=np.float32).reshape(40, -1)
    np.save(tmp_path / "x.npy", rows)
    pipeline = reader(4, {"exec_dynamic": exec_dynamic}, file_root=tmp_path, fields=["x.npy"])
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:1]), "batch")
    sharding = jax.NamedSharding(mesh, jax.P("batch")) if sharded else None
    batches = st.Iterator(pipeline, ["x"], framework="jax", sharding=sharding)
    given = [{name: donate(array) for name, array in batch.items()} for batch in batches]
    np.testing.assert_array_equal(np.concatenate([batch["x"] for batch in given]), rows)
