"""The iterator in real torchrun jobs, compared with one process that is never interrupted."""

import time

import numpy as np
import pytest
from support.places import WORKERS
from support.processes import torchrun
from workers.regression import SIZE, STEPS, global_batches, join, make_data, read_results
from workers.torch_ranks import EPOCHS, SAMPLERS, SIGNALS, Rank

WORKER = WORKERS / "torch_ranks.py"
BATCHES = global_batches(EPOCHS)

pytestmark = pytest.mark.xdist_group("torchrun")


def run_until_killed(folder, ranks, *scenarios):
    with torchrun(WORKER, ranks, folder, *scenarios, "train_until_killed") as job:
        while len(list(folder.glob(f"killed-{ranks}.*.json"))) < ranks:
            assert job.processes[0].poll() is None, job.output
            time.sleep(0.05)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Starting a job takes far longer than a scenario, so two jobs run them all."""
    folder = tmp_path_factory.mktemp("torchrun")
    make_data(folder / "data")
    make_data(folder / "longer", SIZE + 1)
    alone = ["save_alone_in_mid_epoch", "save_alone_between_epochs", "validate_on_rank_zero"]
    signals = ["signals_in_commits", "signal_between_meetings", "save_at_different_steps"]
    run_until_killed(folder, 2, "save_every_step", *alone, *signals, "draws")
    run_until_killed(folder, 3, "resume_every_step", "disagree", "draws", "resumed_draws")
    return folder


@pytest.fixture(scope="module")
def whole(folder):
    result = Rank(folder).train()
    assert join([result["seen"]]) == BATCHES
    return result["outcome"]


def assert_finishes(results, whole, start=0):
    assert join([result["seen"] for result in results]) == BATCHES[start:]
    for result in results:
        np.testing.assert_allclose(result["outcome"], whole, rtol=1e-6)


def test_a_job_killed_on_two_processes_resumes_on_three_and_then_on_one(folder, whole):
    two, three = (
        join([result["seen"] for result in read_results(folder, f"killed-{ranks}", ranks)])
        for ranks in (2, 3)
    )
    one = Rank(folder).train_until_killed()
    # The jobs died after steps 7 and 11, and had last saved after steps 6 and 9.
    assert (two, three) == (BATCHES[:7], BATCHES[6:11])
    history = two[:6] + three[:3] + one["seen"]
    for epoch in range(EPOCHS):
        batches = history[epoch * STEPS : (epoch + 1) * STEPS]
        assert sorted(i for batch in batches for i in batch) == list(range(SIZE))
    assert_finishes([one], whole, start=9)


def test_saving_at_every_step_changes_nothing(folder, whole):
    assert_finishes(read_results(folder, "save_every_step-2", 2), whole)


def test_every_step_resumes_with_no_update_lost_or_doubled(folder, whole):
    for ranks in [
        read_results(folder, "resume_every_step-3", 3),
        [Rank(folder).resume_every_step()],
    ]:
        assert len(ranks[0]) == len(BATCHES)
        for step, results in enumerate(zip(*ranks, strict=True), 1):
            assert_finishes(results, whole, start=step)


def test_a_lone_state_dict_in_mid_epoch_times_out_and_leaves_the_gradients_right(folder, whole):
    results = read_results(folder, "save_alone_in_mid_epoch-2", 2)
    for rank, result in enumerate(results):
        (error,) = result["errors"]
        assert error.startswith("TimeoutError")
        assert f"rank {rank} of 2 gave up waiting for rank {1 - rank}" in error
        assert "between epochs" in error
    assert_finishes(results, whole)


def test_rank_zero_saves_alone_between_epochs(folder, whole):
    assert_finishes(read_results(folder, "save_alone_between_epochs-2", 2), whole, 2 * STEPS)


def test_rank_zero_validates_alone(folder, whole):
    results = read_results(folder, "validate_on_rank_zero-2", 2)
    assert results[0]["validation"] == list(range(SIZE))
    assert_finishes(results, whole)


def test_a_signal_on_one_rank_in_a_commit_counts_the_epoch_once_on_all(folder):
    for result in read_results(folder, "signals_in_commits-2", 2):
        assert result["epochs"] == [SIGNALS + 8] * SIZE and result["commits"] == SIGNALS + 8
        assert len(result["agreed"]) > SIGNALS // 4 and all(result["agreed"])


def test_a_signal_does_not_restart_a_save_that_the_ranks_have_begun(folder):
    assert read_results(folder, "signal_between_meetings-2", 2) == [[True, 0], [True, 1]]


def test_ranks_that_save_at_different_steps_are_refused(folder):
    for errors in read_results(folder, "save_at_different_steps-2", 2):
        assert all("steps, from (epoch, position) (0, 12) to (0, 24)" in one for one in errors)


def test_a_rank_that_differs_stops_every_rank_and_is_named(folder):
    expected = {
        "seed": "rank 1 has seed=8, but rank 0 has seed=7",
        "size": "rank 1 has size 42, but rank 0 has size 41",
        "table": "rank 1 has size 42, but rank 0 has size 41",
        "batch size": "rank 1 has batch_size 5, but rank 0 has batch_size 4",
        "drop_last": "rank 1 has samples in an epoch 36, but rank 0 has samples in an epoch 41",
        "shard": "no rank reads shard 1 of num_shards=3",
        "restore": "rank 1 has position 12, but rank 0 has position 0",
        "sampler": "rank 1 has sampler's order",
        "drift": "rank 1 has sampler's order",
        "unsharded": "the reader '__NumpyReader_0' has no num_shards, so each of the job's 3 ranks",
    }
    for errors in read_results(folder, "disagree-3", 3):
        assert errors.pop("agreed") is None
        assert errors.keys() == expected.keys()
        for fault, message in expected.items():
            assert errors[fault].startswith(f"ValueError: {message}")


def test_draws_are_the_same_on_any_number_of_processes_and_across_a_resume(folder):
    def draws(ranks, name):
        return [[tuple(draw) for draw in step] for step in join([rank[name] for rank in ranks])]

    one, one_resumed = [Rank(folder).draws()], [Rank(folder).resumed_draws()]
    for name in SAMPLERS:
        expected = draws(one, name)
        assert draws(read_results(folder, "draws-2", 2), name) == expected
        assert draws(read_results(folder, "draws-3", 3), name) == expected
        saved_after = (5 if name == "weighted" else STEPS) + 2
        assert len(expected) > saved_after
        assert draws(read_results(folder, "resumed_draws-3", 3), name) == expected[saved_after:]
        assert draws(one_resumed, name) == expected[saved_after:]
