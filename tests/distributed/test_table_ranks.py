"""Tables in real torchrun and JAX jobs. Each job plays many scenes, since starting one is slow."""

import pickle

import numpy as np
import pytest
from gpu_double import machines
from support import processes
from workers import table_ranks
from workers.table_ranks import commit, feed, new_tables

pytestmark = pytest.mark.xdist_group("table_ranks")

TRAINING = ["train", "train_in_small_chunks", "train_with_one_rank_on_the_gpu"]
SHARDED = [
    "train_sharded",
    "train_replicated_within_processes",
    "train_replicated_across_processes",
    "train_unlike_shardings",
    "sharded_over_two_gpus",
]
# The kernel's exponential may differ from NumPy's in the last place of a float32.
WITH_KERNELS = ["train_with_one_rank_on_the_gpu", "sharded_over_two_gpus"]
SHARED = [
    "gather",
    "lone_state_dict",
    *TRAINING,
    "resume",
    "any_values",
    "one_rank_updates",
    "opted_out",
    "near_misses",
    "different_size",
    "restored_on_one_rank",
    "bad_index_on_the_gpu",
    "non_finite",
    "leftovers",
]


@pytest.fixture(scope="module")
def alone():
    """The same run in one process."""
    tables = new_tables()
    feed(tables, range(3))
    commit(tables)
    feed(tables, range(3, 5))
    states = [table.state_dict() for table in tables]
    feed(tables, range(5, 7))
    return {"states": states, "final": commit(tables)}


def play(launch, engine, size, folder, scenes, states=None, **options):
    """Returns, for each scene, what every rank observed."""
    (folder / "states.pickle").write_bytes(pickle.dumps(states))
    env = machines.environment(folder, pose="")
    launch(table_ranks.__file__, size, engine, folder, *scenes, env=env, **options).finish()
    ranks = [pickle.loads((folder / f"rank{rank}.pickle").read_bytes()) for rank in range(size)]
    return {scene: [seen[scene] for seen in ranks] for scene in scenes}


@pytest.fixture(scope="module")
def jax_job(tmp_path_factory, alone):
    scenes = ["backends_stay_down", *SHARED, *SHARDED, "sharded_lookup"]
    scenes += ["opted_out_with_replicas", "local_index_with_global_values"]
    folder = tmp_path_factory.mktemp("jax")
    return play(processes.jax_job, "jax", 2, folder, scenes, alone["states"], local_devices=2)


@pytest.fixture(scope="module")
def torch_job(tmp_path_factory, jax_job):
    """Three processes, which resume from what two saved."""
    scenes = [*SHARED, "gradients_beside_a_lone_state_dict", "inference_mode"]
    scenes += ["second_process_group"]
    folder = tmp_path_factory.mktemp("torch")
    return play(processes.torchrun, "torch", 3, folder, scenes, jax_job["train"][0]["states"])


@pytest.fixture(params=["torch_job", "jax_job"])
def job(request):
    return request.getfixturevalue(request.param)


def assert_same_run(ranks, alone, scene=None):
    atol = 1e-7 if scene in WITH_KERNELS else 0
    for name, expected in alone["final"].items():
        np.testing.assert_allclose(ranks[0]["final"][name], expected, 1e-6, atol, err_msg=name)
        assert len({seen["final"][name].tobytes() for seen in ranks}) == 1


def assert_same_staging(ranks, alone, scene):
    assert all(seen["states"] == ranks[0]["states"] for seen in ranks)
    for state, expected in zip(ranks[0]["states"], alone["states"], strict=True):
        for name, row in expected["staged"].items():
            merged = np.frombuffer(state["staged"][name])
            rtol = 1e-6 if name == "probability" and scene in WITH_KERNELS else 1e-12
            np.testing.assert_allclose(merged, np.frombuffer(row), rtol=rtol, err_msg=name)


def test_gather_gives_every_value_in_rank_order(job):
    ranks = job["gather"]
    assert ranks == [[{"rank": rank, "text": "é/\0"} for rank in range(len(ranks))]] * len(ranks)


@pytest.mark.parametrize("scene", TRAINING)
def test_ranks_end_with_the_table_of_one_process(job, alone, scene):
    assert_same_run(job[scene], alone, scene)
    assert_same_staging(job[scene], alone, scene)


def test_restored_updates_count_once_on_more_processes(job, alone):
    assert_same_run(job["resume"], alone)
    assert all(seen["unchanged"] for seen in job["resume"])


def test_restored_updates_count_once_on_one_process(torch_job, alone):
    tables = new_tables()
    for table, state in zip(tables, torch_job["train"][2]["states"], strict=True):
        table.load_state_dict(state)
    feed(tables, range(5, 7))
    assert_same_run([{"final": commit(tables)}], alone)


def test_values_of_any_shape_merge_and_only_the_staged_ones_are_sent(job):
    batches = [table_ranks.batch(step) for step in range(4)]
    b = {name: np.concatenate([one[name][one["valid"]] for one in batches]) for name in batches[0]}
    groups = [b["index"] == i for i in np.unique(b["index"])]
    for sent, (means, highest) in job["any_values"]:
        assert sent < 2000 and means.tobytes() == job["any_values"][0][1][0].tobytes()
        np.testing.assert_allclose(means, [b["logits"][g].mean(0) for g in groups], atol=2e-3)
        assert highest.tolist() == [2**60 + b["labels"][g].max() for g in groups]


def test_a_rank_without_updates_takes_part_in_the_commit(job):
    assert all(seen == [1, 1, 5] for seen in job["one_rank_updates"])


def test_a_table_can_opt_out(job):
    assert job["opted_out"][:2] == [[1, 7, 1], [1, 1, 1]]


def test_a_lone_state_dict_times_out_and_spares_the_commit(job):
    ranks = job["lone_state_dict"]
    mean = (len(ranks) - 1) / 2
    missing = {2: ["rank 1", "rank 0"], 3: ["ranks 1, 2", "ranks 0, 2"]}[len(ranks)]
    for lone in range(2):
        kind, message = ranks[lone].pop(lone)
        assert kind == "TimeoutError"
        assert "state_dict()" in message
        assert f"waiting for {missing[lone]} " in message
        assert "between epochs" in message
    assert ranks == [[mean, mean]] * len(ranks)


def test_ranks_agree_on_whether_they_met(job):
    ranks = job["near_misses"]
    assert ranks == [(ranks[0][0], list(range(len(ranks))))] * len(ranks)


@pytest.mark.parametrize(
    ("scene", "first", "second"),
    [
        ("different_size", "5 samples", "6 samples"),
        ("restored_on_one_rank", "3 commits", "0 commits"),
    ],
)
def test_differing_tables_stop_every_rank(job, scene, first, second):
    for kind, message in job[scene]:
        assert kind == "ValueError"
        assert message.index(first) < message.index("rank 1 has") < message.index(second)


def test_a_bad_index_on_one_gpu_stops_every_rank(job):
    for (kind, message), afterwards in job["bad_index_on_the_gpu"]:
        assert kind == "IndexError"
        assert "outside 0..2 on rank 1" in message
        assert afterwards == [2, 1, 1]


def test_every_rank_hears_of_a_non_finite_value(job):
    for (message,), weight in job["non_finite"]:
        assert "left out 1 non-finite" in message
        assert weight == 4


def test_keys_descriptors_and_threads_do_not_pile_up(job):
    for early, late in job["leftovers"]:
        assert all(after <= before for before, after in zip(early, late, strict=True))


def test_a_lone_state_dict_leaves_ddp_gradients_right(torch_job):
    errors, gradients = zip(*torch_job["gradients_beside_a_lone_state_dict"], strict=True)
    assert errors[0][0] == "TimeoutError"
    assert gradients == pytest.approx([2, 2, 2])


def test_commit_works_in_inference_mode(torch_job):
    assert torch_job["inference_mode"] == [[1, 1, 5]] * 3


def test_commit_works_in_a_second_process_group(torch_job):
    assert torch_job["second_process_group"] == [(None, [1, 1, 5])] * 3


def test_commit_works_after_torchrun_restarts_the_workers(tmp_path):
    job = play(processes.torchrun, "torch", 2, tmp_path, ["restart"], max_restarts=1)
    assert job["restart"] == [("1", [1, 1, 5])] * 2


def test_finding_the_job_starts_no_jax_backend(jax_job):
    assert jax_job["backends_stay_down"] == [True, True]


@pytest.mark.parametrize("scene", SHARDED)
def test_global_arrays_count_each_sample_once(jax_job, alone, scene):
    assert_same_run(jax_job[scene], alone, scene)
    assert_same_staging(jax_job[scene], alone, scene)


def test_a_global_index_is_answered_with_its_sharding(jax_job):
    assert jax_job["sharded_lookup"] == [(True, True)] * 2
    for seen in jax_job["sharded_over_two_gpus"]:
        assert seen["on_gpu"]
        assert seen["lookup"] == (True, True)


def test_a_local_table_counts_its_own_replica(jax_job):
    assert jax_job["opted_out_with_replicas"] == [[1, 0, 1]] * 2


def test_global_values_need_a_global_index(jax_job):
    for kind, message in jax_job["local_index_with_global_values"]:
        assert kind == "ValueError"
        assert "pass the global index" in message
