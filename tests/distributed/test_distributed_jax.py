"""The iterator with JAX's global arrays, in real jobs, compared with plain NumPy."""

import numpy as np
import pytest
from support.places import WORKERS
from support.processes import jax_job
from workers.regression import (
    FEATURES,
    GLOBAL_BATCH,
    SIZE,
    STEPS,
    global_batches,
    join,
    make_data,
    read_results,
)

WORKER = WORKERS / "jax_ranks.py"
BATCHES = global_batches(3)

pytestmark = pytest.mark.xdist_group("jax")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Starting a job takes far longer than a scenario, so two jobs run most of them."""
    folder = tmp_path_factory.mktemp("jax")
    make_data(folder / "data")
    scenarios = ["save", "layouts", "local_arrays", "faults"]
    jax_job(WORKER, 2, folder, "job", *scenarios, local_devices=2).finish()
    jax_job(WORKER, 1, folder, "alone", "resume", "layouts", local_devices=4).finish()
    return folder


def expected_outcome(data):
    x, y = np.load(data / "x.npy"), np.load(data / "y.npy")
    slope, weights, losses = np.zeros(FEATURES), np.ones(SIZE), np.zeros(SIZE)
    for step, index in enumerate(BATCHES, 1):
        error = x[index] @ slope - y[index]
        losses[index] = error**2
        slope -= 0.05 * 2 * (error * weights[index]) @ x[index] / GLOBAL_BATCH
        if step % STEPS == 0:
            weights = np.clip((weights + losses) / 2, 0.5, 2.0)
    return np.concatenate([slope, weights])


def assert_finishes(result, folder, start=0, name=""):
    assert result["seen"] == BATCHES[start:], name
    expected = expected_outcome(folder / "data")
    np.testing.assert_allclose(result["outcome"], expected, rtol=1e-4, err_msg=name)


def test_two_processes_save_in_mid_epoch_and_one_resumes_with_three_pipelines(folder):
    for result in read_results(folder, "save-2", 2):
        assert_finishes(result, folder)
    assert_finishes(*read_results(folder, "resume-1", 1), folder, start=6)


def test_every_layout_gives_the_same_global_batches_model_and_table(folder):
    for layouts in read_results(folder, "layouts-2", 2) + read_results(folder, "layouts-1", 1):
        assert len(layouts) == 8
        for name, result in layouts.items():
            assert_finishes(result, folder, name=name)


def test_local_arrays_cover_the_epoch_and_merge_into_one_table(folder):
    results = read_results(folder, "local_arrays-2", 2)
    assert join([result["seen"] for result in results]) == BATCHES[:STEPS]
    for result in results:
        assert result["weights"] == [i**2 for i in range(SIZE)]


def test_faults_stop_every_process(folder):
    for errors in read_results(folder, "faults-2", 2):
        assert "rank 1 has seed=8, but rank 0 has seed=7" in errors["seed"]
        assert "global batch of 10 samples does not divide evenly" in errors["uneven"]
        assert "12 of the global batch's 12 rows, but its pipelines read 6" in errors["rows"]
        assert "pad= cannot be used with sharding=" in errors["pad"]


def test_processes_that_hold_the_same_rows_must_read_the_same_shard(tmp_path):
    make_data(tmp_path / "data")
    jax_job(WORKER, 4, tmp_path, "job", "shared_rows").finish()
    for result in read_results(tmp_path, "shared_rows-4", 4):
        assert "processes 0 and 1 the same rows" in result["error"]
        assert_finishes(result, tmp_path)
