"""The training examples, run alone and under their launchers."""

import os
import re
import subprocess
import sys

import pytest
from support.places import ROOT
from support.processes import jax_job, torchrun

EXAMPLES = ROOT / "examples"

pytestmark = pytest.mark.xdist_group("training_examples")


def mean_weights(output):
    found = re.findall(r"^epoch (\d+): mean weight (\S+)$", output, re.MULTILINE)
    return {int(epoch): float(weight) for epoch, weight in found}


def alone(example, *args, **env):
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    result = subprocess.run(
        [sys.executable, EXAMPLES / example, *args],
        env={**os.environ, "PYTHONPATH": paths, **env},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    """The PyTorch and Lightning examples train the same model on the same batches."""
    weights = mean_weights(alone("torch_ddp.py", tmp_path_factory.mktemp("whole")))
    assert list(weights) == [0, 1, 2, 3]
    assert weights[3] < weights[0] / 2
    return weights


@pytest.mark.parametrize(
    ("example", "stop", "done"),
    [("torch_ddp.py", "--epochs=2", 2), ("lightning_resume.py", "--steps=30", 1)],
)
def test_two_processes_stop_and_one_resumes(tmp_path, uninterrupted, example, stop, done):
    first = mean_weights(torchrun(EXAMPLES / example, 2, tmp_path, stop).finish())
    rest = mean_weights(alone(example, tmp_path))
    assert (list(first), list(rest)) == (list(range(done)), list(range(done, 4)))
    assert first | rest == pytest.approx(uninterrupted, abs=1e-4)


def test_jax_learns_the_same_in_one_process_and_in_two(tmp_path):
    job = jax_job(EXAMPLES / "jax_sharded.py", 2, tmp_path, "--distributed", local_devices=2)
    two = mean_weights(job.finish())
    one = mean_weights(alone("jax_sharded.py", tmp_path, JAX_NUM_CPU_DEVICES="3"))
    assert list(two) == [0, 1, 2, 3]
    assert two[3] < two[0] / 2
    assert one == pytest.approx(two, abs=1e-4)


def test_the_misfiled_jpegs_have_the_largest_losses():
    names = re.findall(r"\w+/\d+\.jpg", alone("jpeg_sources.py"))
    assert set(names[:3]) == {"blue/013.jpg", "red/042.jpg", "blue/077.jpg"}


def test_the_language_model_holds_its_mixture_learns_and_finds_the_noise(tmp_path):
    output = alone("language_model.py", tmp_path)
    rounds = re.findall(r"(\S+)% prose, validation loss (\S+)", output)
    assert [share for share, _ in rounds] == ["70.0"] * 6
    assert float(rounds[-1][1]) < min(2.2, float(rounds[0][1]) - 0.2)
    assert output.endswith("prose.bin[6400:6465]\n")


def test_five_folds_share_a_table_that_finds_the_wrong_mask(tmp_path):
    output = alone("segmentation.py", tmp_path)
    scores = sorted(map(float, re.findall(r"Dice (\S+)", output)))
    assert len(scores) == 5 and scores[1] > 0.8
    assert output.endswith("13_image.npy\n")
