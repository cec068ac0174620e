"""A resumed run has the augmentations of one that was never stopped."""

import numpy as np
import pytest
from nvidia.dali import Pipeline, fn, pipeline_def

import dali_sampletrack as st

SIZE = 300

st.load_plugin()


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    np.save(folder / "x.npy", np.random.default_rng(0).integers(0, 256, (SIZE, 8, 8, 3), "u1"))
    return st.Dataset(folder, fields=["x.npy"])


@pipeline_def(num_threads=1, device_id=None, enable_conditionals=True)
def pipe(dataset, branch=False, shard_id=0, num_shards=1, pad_last_batch=None):
    layout = {"shard_id": shard_id, "num_shards": num_shards, "pad_last_batch": pad_last_batch}
    x = fn.reshape(fn.sampletrack.reader(dataset, seed=7, **layout), layout="HWC")
    if branch:  # noqa: SIM102
        if fn.random.coin_flip():
            x = fn.noise.gaussian(x, stddev=30.0)
    return fn.random_resized_crop(x, size=[4, 4]), fn.random.uniform(shape=[2])


def loader_of(pipeline, **given):
    return st.Iterator(pipeline, ["crop", "noise"], **given)


def values(batches):
    return [{name: entry.tolist() for name, entry in batch.items()} for batch in batches]


SETTINGS = {
    "plain": {},
    "legacy executor": {"exec_dynamic": False},
    "checkpointing": {"enable_checkpointing": True},
    "filled": {"pad_last_batch": False},
    "in a branch": {"branch": True},
    "in a branch, filled": {"branch": True, "pad_last_batch": False},
}


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
@pytest.mark.parametrize("sampled", [False, True])
def test_one_shards_state_restores_every_shard(dataset, settings, sampled):
    def shard(rank):
        layout = {"shard_id": rank, "num_shards": 2, "batch_size": 2, "seed": 12 + rank}
        filled = "pad_last_batch" in settings
        sampler = (
            st.MixtureSampler(np.arange(SIZE) % 2) if filled else st.WeightedSampler(np.ones(SIZE))
        )
        return loader_of(pipe(dataset, **layout, **settings), sampler=sampler if sampled else None)

    whole, saving, resumed = values(shard(1).steps(160)), shard(0), shard(1)
    done = 0
    for stop in (3, 64, 70, 75, 80):
        list(saving.steps(stop - done))
        resumed.load_state_dict(saving.state_dict())
        assert values(resumed.steps(75)) == whole[stop : stop + 75]
        done = stop


def test_a_run_that_is_not_stopped_draws_as_the_bare_pipeline_does(dataset):
    bare, loader = (
        pipe(dataset, batch_size=100, seed=3),
        loader_of(pipe(dataset, batch_size=100, seed=3)),
    )
    for batch in loader.steps(7):
        np.testing.assert_array_equal(batch["crop"], bare.run()[0].as_array())


@pytest.mark.parametrize("form", ["no seed", "built", "deserialized"])
def test_any_form_of_pipeline_goes_on_after_a_break_too(dataset, form):
    serialized = pipe(dataset, batch_size=4, seed=1).serialize()

    def make():
        if form == "deserialized":
            return loader_of(Pipeline.deserialize(serialized))
        pipeline = pipe(dataset, batch_size=4, seed=1 if form == "built" else None)
        pipeline.build()
        return loader_of(pipeline)

    first, resumed = make(), make()
    next(first), first.end_epoch(), next(first)
    resumed.load_state_dict(first.state_dict())
    assert values(resumed.steps(99)) == values(first.steps(99))


def test_pipelines_with_no_seed_differ_and_operators_keep_their_own(dataset):
    @pipeline_def(batch_size=4, num_threads=1, device_id=None)
    def graph():
        x = fn.sampletrack.reader(dataset, seed=7)
        return x, fn.random.uniform(), fn.random.uniform(), fn.random.uniform(seed=5)

    one, other = (values([next(st.Iterator(graph(), [*"xabc"]))])[0] for _ in range(2))
    assert one["a"] != one["b"] and one["a"] != other["a"] and one["c"] == other["c"]


@pytest.mark.parametrize("branch", [False, True])
@pytest.mark.parametrize("way", ["smaller", "larger", "version 2", "set_epoch"])
def test_nothing_is_replayed_on_another_layout_or_with_no_count(dataset, branch, way):
    def noise(batches):
        return {tuple(row) for batch in batches for row in batch["noise"].tolist()}

    size = {"smaller": 2, "larger": 16}.get(way, 4)
    first, resumed = (loader_of(pipe(dataset, branch, batch_size=one, seed=1)) for one in (4, size))
    before, state = noise(first.steps(30)), first.state_dict()
    if way == "version 2":
        state = {**state, "version": 2, "random": None}
    resumed.set_epoch(1) if way == "set_epoch" else resumed.load_state_dict(state)
    assert len(before) == 120 and not before & noise(resumed.steps(40))
