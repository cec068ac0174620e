"""Programs written for DALI's reader, with only its name changed."""

import os
import warnings

import numpy as np
import pytest
from nvidia.dali import Pipeline, fn, ops, pipeline_def
from nvidia.dali.plugin.pytorch import DALIGenericIterator, LastBatchPolicy
from support.pipelines import build

import dali_sampletrack as st

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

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
def test_a_seed_that_dalis_reader_would_ignore_warns_with_several_shards(numbered, form):
    arguments = {"file_root": numbered(10), "shuffle_after_epoch": True, "num_shards": 2}
    with pytest.warns(UserWarning, match=r"seed=12 \+ rank") as caught:
        (x,) = build(lambda: FORMS[form](seed=13, shard_id=1, **arguments), 5).run()
    assert caught[0].filename == __file__
    assert values(x) == st.order(10, 13)[1::2].tolist()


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


@pytest.mark.parametrize("size", range(22, 38))
@pytest.mark.parametrize("drop_last", [False, True])
def test_the_drop_policy_is_right_or_warns(tmp_path, size, drop_last):
    np.save(tmp_path / "x.npy", np.arange(size))

    def shard(rank):
        arguments = {"file_root": tmp_path, "rows": True, "seed": 1, "drop_last": drop_last}
        read = fn.sampletrack.numpy_reader
        return build(lambda: read(name="R", shard_id=rank, num_shards=3, **arguments), 4)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        batches = DALIGenericIterator(
            [shard(rank) for rank in range(3)],
            ["x"],
            reader_name="R",
            last_batch_policy=LastBatchPolicy.DROP,
            auto_reset=True,
        )
    epochs = [sorted(i for step in batches for b in step for i in b["x"].tolist()) for _ in "abc"]
    right = epochs == [sorted(st.order(size, 1, e, stop=size // 12 * 12)) for e in range(3)]
    warned = [one for one in caught if "give the reader 'R' drop_last=True" in str(one.message)]
    assert right == (not warned) == (drop_last or size not in (25, 26, 37))
    assert all(one.filename == __file__ for one in warned)


def test_other_policies_and_readers_are_not_warned(numbered):
    ours, stock = fn.sampletrack.numpy_reader, fn.readers.numpy
    arguments = {"file_root": str(numbered(10)), "num_shards": 3, "pad_last_batch": True}
    for read, policy in ((ours, LastBatchPolicy.PARTIAL), (stock, LastBatchPolicy.DROP)):
        pipeline = build(lambda read=read: read(name="R", random_shuffle=False, **arguments), 3)
        assert len(DALIGenericIterator(pipeline, ["x"], reader_name="R", last_batch_policy=policy))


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
