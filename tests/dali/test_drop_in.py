"""Programs written for DALI's reader, with only its name changed."""

import os
from functools import partial

import numpy as np
import pytest
from nvidia.dali import Pipeline, fn, ops, pipeline_def
from nvidia.dali.plugin.pytorch import DALIGenericIterator
from support.pipelines import build

import dali_sampletrack as st

pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "error::RuntimeWarning", "ignore:Please set `reader_name`"
)

FORMS = {
    "fn": fn.sampletrack.numpy_reader,
    "ops": lambda **arguments: ops.sampletrack.NumpyReader(**arguments)(),
    "ops, at the call": lambda **arguments: ops.sampletrack.NumpyReader()(**arguments),
}


def values(output):
    return output.as_array()[:, 0, 0].tolist()


@pytest.mark.parametrize("form", ["ops", "ops, at the call"])
@pytest.mark.parametrize("unset", [{}, {"seed": None}, {"seed": -1}], ids=str)
@pytest.mark.parametrize("conditionals", [False, True])
def test_ops_readers_with_no_seed_stay_paired_and_sharded(numbered, form, unset, conditionals):
    @pipeline_def(batch_size=5, num_threads=1, device_id=None, enable_conditionals=conditionals)
    def graph(rank):
        shard = {"file_root": str(numbered(10)), "shard_id": rank, "num_shards": 2, **unset}
        x = FORMS[form](shuffle_after_epoch=True, **shard)
        return x, FORMS[form](shuffle_after_epoch=True, **shard)

    for rank in range(2):
        with pytest.warns(UserWarning, match="has no seed, so it uses seed=0"):
            x, y = graph(rank, seed=12 + rank).run()
        assert values(x) == values(y) == st.order(10, 0)[rank::2].tolist()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("arguments", "seed"),
    [
        ({"shuffle": False}, None),
        ({"shuffle_after_epoch": False}, None),
        ({"seed": 5, "shuffle_after_epoch": True, "num_shards": 1}, 5),
        ({"seed": 5}, 5),
        ({"seed": 5, "shuffle": True}, 5),
        ({"seed": 9, "shuffle_after_epoch": True, "shuffle_after_epoch_seed": 5}, 5),
    ],
)
def test_safe_spellings_do_not_warn(numbered, form, arguments, seed):
    arguments = {"file_root": numbered(10), "num_shards": 2, **arguments}
    (x,) = build(lambda: FORMS[form](**arguments), 5).run()
    order = list(range(10) if seed is None else st.order(10, seed))
    assert values(x) == order[:: arguments["num_shards"]][:5]


@pytest.mark.parametrize("form", FORMS)
def test_a_seed_that_dalis_reader_would_ignore_must_be_compared_or_spelt_anew(numbered, form):
    def shard(rank, seed):
        arguments = {"file_root": numbered(10), "shuffle_after_epoch": True, "num_shards": 2}
        return build(lambda: FORMS[form](seed=seed, shard_id=rank, **arguments), 5)

    for read in (lambda one: one.run(), lambda one: next(st.Iterator(one, "x"))):
        with pytest.raises(ValueError, match=r"seed=12 \+ rank.*write shuffle=True"):
            read(shard(1, 13))
    with pytest.raises(ValueError, match="shard 0 of 2 has seed=12, but shard 1 of 2 has seed=13"):
        DALIGenericIterator([shard(0, 12), shard(1, 13)], ["x"], size=10)
    for iterator in (partial(DALIGenericIterator, size=10), st.Iterator):
        step = next(iterator([shard(0, 13), shard(1, 13)], ["x"]))
        assert step[1]["x"][:, 0, 0].tolist() == st.order(10, 13)[1::2].tolist()


def test_a_checkpoint_with_a_seed_that_dali_chose_names_the_seed_to_pass(numbered):
    def pipeline(operator, checkpoint=None, **seed):
        def graph():
            return operator(file_root=str(numbered(49)), **seed)()

        return build(graph, 7, seed=3, enable_checkpointing=True, checkpoint=checkpoint)

    unguarded = pipeline(ops.sampletrack.NumpyReader.__base__)
    state = st.Iterator(pipeline(ops.sampletrack.NumpyReader.__base__), ["x"]).state_dict()
    unguarded.run()
    saved = unguarded.checkpoint()
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="seed=") as refusal:
        pipeline(ops.sampletrack.NumpyReader, saved).build()
    seed = int(str(refusal.value).split("seed=")[1].split(",")[0])
    resumed = pipeline(ops.sampletrack.NumpyReader, saved, seed=seed)
    assert values(resumed.run()[0]) == values(unguarded.run()[0])
    with pytest.warns(UserWarning), pytest.raises(ValueError, match=f"saved with seed={seed}"):
        st.Iterator(pipeline(ops.sampletrack.NumpyReader), ["x"]).load_state_dict(state)
    st.Iterator(pipeline(ops.sampletrack.NumpyReader, seed=seed), ["x"]).load_state_dict(state)


@pytest.mark.parametrize("fault", ["size", "seed"])
def test_readers_that_would_not_pair_are_refused_unless_one_is_independent(numbered, fault):
    def pipeline(**said):
        def graph():
            x = fn.sampletrack.numpy_reader(file_root=numbered(10), seed=1, name="x")
            other = {
                "file_root": numbered(7 if fault == "size" else 10),
                "seed": 1 + (fault == "seed"),
            }
            return x, fn.sampletrack.numpy_reader(**other, **said)

        return build(graph, 4)

    for iterator in (DALIGenericIterator, st.Iterator):
        with pytest.raises(ValueError, match=r"(7 samples|seed=2), so .* independent=True"):
            iterator(pipeline(), ["x", "y"], reader_name="x")
        steps = iterator(pipeline(independent=True), ["x", "y"], reader_name="x")
        batches = [next(steps) for _ in range(2)]
        found = [
            i
            for one in batches
            for i in (one[0] if isinstance(one, list) else one)["y"][:, 0, 0].tolist()
        ]
        size, seed = (7, 1) if fault == "size" else (10, 2)
        assert found == [*st.order(size, seed), *st.order(size, seed, 1)][:8]  # with no padding


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("given", ["files", "file_list", "file_filter", "fields"])
def test_names_that_are_not_utf8(tmp_path, form, given):
    root = tmp_path / os.fsdecode(b"d\xe9j\xe0")
    root.mkdir()
    names = [os.fsdecode(b"\xff0\xe9.npy"), os.fsdecode("ü".encode() + b"\xe9.npy")]
    for name in [*names, "other.npy"]:
        np.save(root / name, np.full((1, 1), len(name)))
    (listing := root / os.fsdecode(b"\xe9.txt")).write_bytes(b"\n".join(map(os.fsencode, names)))
    pattern = os.fsdecode(b"*\xe9.npy")
    choice = {"files": names, "file_list": listing, "file_filter": pattern, "fields": [pattern]}
    data = {"file_root": root, given: choice[given]}
    serialized = build(lambda: FORMS[form](shuffle=False, **data), 2).serialize()
    dataset = st.Dataset(**data)
    sources = st.SourceIndex(dataset.source_info(i) for i in range(2))
    (batch,) = st.Iterator(Pipeline.deserialize(serialized), ["x"], sources=sources)
    assert batch["x"].ravel().tolist() == [len(dataset.source_info(i)) for i in range(2)]
    assert sorted(batch["x"].ravel()) == [6, 7] and batch["index"].tolist() == [0, 1]


def test_an_argument_given_to_the_class_cannot_be_given_again_at_the_call(numbered):
    operator = ops.sampletrack.NumpyReader(file_root=numbered(3), seed=1, rows=True)
    with pytest.raises(ValueError, match="already specified"):
        build(lambda: operator(rows=False))
