"""`make test-gpu-without-dali`, on the double, with all that a GPU host may lack taken away."""

import re
import subprocess
import sys

import pytest
from gpu_double import machines

# Groups start first, and so its long test does not run alone at the end.
pytestmark = pytest.mark.xdist_group("gpu_host")

SCRIPT = machines.REPOSITORY / "tests/gpu/without_dali.py"
MISSING = "nvidia.dali hypothesis jinja2 tqdm lightning sklearn"


@pytest.mark.timeout(900)
def test_it_passes_and_writes_every_result(tmp_path):
    (tmp_path / "gtest").mkdir()
    for header in ("zlib.h", "gtest/gtest.h"):
        (tmp_path / header).write_text("#error missing")
    env = machines.environment(tmp_path, "no-module", CPATH=str(tmp_path), GPU_DOUBLE_HIDE=MISSING)
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    results = tmp_path / "results.md"
    options = f"OPTIONS=--quick --minutes 30 --results {results} --build {tmp_path / 'build'}"
    command = ["make", "test-gpu-without-dali", f"PYTHON={sys.executable}", options]
    done = subprocess.run(command, cwd=machines.REPOSITORY, env=env, check=False)
    text = results.read_text()
    assert done.returncode == 0, text

    assert len(re.findall(r"^## .*: passed", text, re.MULTILINE)) == 6
    assert "Double 0; CUDA" in text
    assert text.endswith("Verdict: every step passed\n")
    assert "failed" not in text
    assert '| gds="auto" | gds="on" | gds="off" | plain cuFile | cupy.load |' in text
    titles = re.findall(r"^\| ([\w ]+) \| \d", text, re.MULTILINE)
    assert titles == [
        "CuPy",
        "PyTorch",
        "JAX",
        "cold cache",
        "warm cache",
        "1",
        "2",
        "4",
        "8",
        "16",
    ]

    env["GPU_DOUBLE"] = "no-gpu"
    assert subprocess.run(command, cwd=machines.REPOSITORY, env=env, check=False).returncode != 0
    assert "There is no GPU to test" in results.read_text()
    assert results.read_text().endswith("Verdict: FAILED: Machine\n")


def test_an_interrupted_run_is_not_taken_for_a_pass(tmp_path):
    command = [sys.executable, SCRIPT, "--results", tmp_path / "r.md", "--build", tmp_path / "b"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline().startswith("+ cmake")
    process.terminate()
    process.communicate()
    assert process.returncode == 1
    assert "Verdict: INTERRUPTED" in (tmp_path / "r.md").read_text()


def test_a_step_that_runs_out_of_time_is_reported(tmp_path):
    options = ["--minutes", "0", "--results", tmp_path / "results.md", "--build", tmp_path / "b"]
    assert subprocess.run([sys.executable, SCRIPT, *options], check=False).returncode == 1
    assert "## Build: FAILED: out of time" in (tmp_path / "results.md").read_text()
