"""Readers with no shard arguments in a real job of four ranks, and where they must be refused."""

import sys

import jax
import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from support.places import FIXTURES, WORKERS
from support.processes import torchrun
from workers.regression import SEED, SIZE, make_data, pipeline, read_results
from workers.sharded_ranks import outcome, tracked, update

import dali_sampletrack as st

pytestmark = [
    pytest.mark.xdist_group("shards"),
    pytest.mark.filterwarnings("ignore:torch.distributed is disabled"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return make_data(tmp_path_factory.mktemp("shards") / "data").parent


@pytest.fixture(scope="module")
def dataset(folder):
    return st.Dataset(folder / "data", fields=["x.npy"])


@pytest.fixture(scope="module")
def results(folder):
    torchrun(WORKERS / "sharded_ranks.py", 4, folder).finish()
    ranks = read_results(folder, "results", 4)
    return {name: [rank[name] for rank in ranks] for name in ranks[0]}


def assert_each_counts_once(found):
    sightings, values, mean = found
    assert (list(sightings), list(values)) == ([1] * SIZE, list(range(SIZE)))
    assert mean == (SIZE - 1) / 2


@pytest.mark.parametrize("name", ["st.Reader", "pipeline", "after a peek", "mesh", "group"])
def test_the_shard_is_the_jobs_or_the_groups(results, name):
    count = 2 if name in ("mesh", "group") else 4
    shards = [[i for batch in rank for i in batch] for rank in results[name]]
    assert sorted(i for shard in shards[:: 4 // count] for i in shard) == list(range(SIZE))
    for rank, shard in enumerate(shards):
        assert shard[:9] == st.order(SIZE, SEED)[rank * count // 4 :: count][:9].tolist()


def test_ranks_that_share_a_shard_get_the_same_augmentations(results):
    first, twin, other, its_twin = results["noise"]
    assert first == twin and other == its_twin and first[0] != other[0]
    assert sum("augment their one shard" in (one or "") for one in results["rank seeds"]) == 2


@pytest.mark.parametrize(
    "name", ["data parallel", "tensor parallel", "last stage", "every rank reads all"]
)
def test_tables_count_each_sample_once(results, name):
    for rank in results[name]:
        assert_each_counts_once(rank)


def test_an_unclear_shard_is_refused(results):
    assert all('such as mesh["dp"]' in one for one in results["whole mesh"])
    assert all("needs a shard_id; or pass group=" in one for one in results["no shard_id"])


def test_dalis_iterators_compare_the_ranks_seeds(results):
    assert results["one seed"] == [None] * 4
    assert sum("the same seed" in (one or "") for one in results["own seeds"]) == 3


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("no iterator", "shards whose seeds differ"),
        ("after a lone break", "rank 0 took only 1 batch(es) of epoch 1"),
        ("saved apart", "ranks that save at different steps"),
    ],
)
def test_ranks_that_drift_apart_are_stopped(results, name, cause):
    assert any(cause in (one or "") for one in results[name])


def test_a_distributed_checkpoint_keeps_staged_values_on_another_number_of_ranks(
    results, folder, dataset
):
    (loader, tables), alone = tracked(dataset), st.SampleTable(SIZE)
    dcp.load({"loader": loader, "table": alone}, checkpoint_id=folder / "checkpoint")
    for batch in loader:
        update(tables, batch)
    assert_each_counts_once(outcome(tables))
    alone.commit()
    assert np.flatnonzero(alone.seen).tolist() == sorted(st.order(SIZE, SEED)[:24])


def test_a_distributed_checkpoint_of_version_1_loads(dataset):
    """It was saved by one rank after two steps."""
    loader, tables = tracked(dataset)
    planner = dcp.DefaultLoadPlanner(allow_partial_load=True)
    stored = FIXTURES / "distributed_checkpoint_v1"
    dcp.load({"loader": loader}, checkpoint_id=stored, planner=planner)
    for batch in loader:
        update(tables, batch)
    assert_each_counts_once(outcome(tables))


def test_a_launched_rank_needs_its_job_or_its_shard(dataset, folder, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(RuntimeError, match=r"one of 2 ranks.*init_process_group"):
        tracked(dataset)
    with pytest.raises(RuntimeError, match="one of 2 ranks"):
        next(st.Iterator(pipeline(folder / "data", 3), ["x", "y"]))
    assert len(tracked(dataset, num_shards=1)[0]) == 14


def test_a_jax_job_that_cannot_be_asked_is_not_taken_for_one_process(dataset, monkeypatch):
    monkeypatch.delitem(sys.modules, "jax._src.distributed")
    assert len(tracked(dataset)[0]) == 14
    monkeypatch.setattr(jax.distributed, "is_initialized", lambda: True)
    for call in (lambda: tracked(dataset), st.SampleWeights(3).commit):
        with pytest.raises(RuntimeError, match="cannot ask JAX"):
            call()


@pytest.mark.filterwarnings("ignore:os.fork", "ignore:This process")
@pytest.mark.parametrize("made", ["before", "in the worker"])
def test_a_data_loaders_workers_are_refused(dataset, made):
    class Wrapper(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(tracked(dataset)[0] if loader is None else loader)

    loader = tracked(dataset)[0] if made == "before" else None
    with pytest.raises(RuntimeError, match="this is a DataLoader's worker"):
        list(torch.utils.data.DataLoader(Wrapper(), batch_size=None, num_workers=1))


def test_an_iterator_is_no_data_loaders_dataset(dataset):
    with pytest.raises(TypeError, match="takes the DataLoader's place"):
        list(torch.utils.data.DataLoader(tracked(dataset)[0]))
