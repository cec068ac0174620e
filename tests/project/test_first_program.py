"""The README's program is right on any number of ranks, and its longer form resumes exactly."""

import json
import re
import shutil

import numpy as np
import pytest
import torch
from support.places import ROOT
from support.processes import plain, torchrun, wait_until

SHORTEST = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
PROGRAM = (ROOT / "examples/resumable.py").read_text()

# Runs it as it stands, noting each step's samples. Rank 0 stops for good at the step STOP.
WATCHER = """
import os, pathlib, runpy, signal
import dali_sampletrack as st

rank, update, steps = os.getenv("RANK", "0"), st.SampleWeights.update, []

def noting(table, index, values):
    steps.append(index)
    if (rank, str(len(steps))) == ("0", os.getenv("STOP")):
        pathlib.Path("stopped").touch()
        signal.pause()
    with open(f"read.{rank}", "a") as file:
        print(*index.tolist(), file=file)
    update(table, index, values)

st.SampleWeights.update = noting
runpy.run_path("train.py")
"""


def start(folder, ranks, **env):
    folder.mkdir(exist_ok=True)
    (folder / "train.py").write_text(PROGRAM)
    (folder / "watcher.py").write_text(WATCHER)
    if ranks == 1:
        return plain("watcher.py", env=env, cwd=folder)
    return torchrun("watcher.py", ranks, env=env, cwd=folder)


def take_steps(folder):
    """Each step's samples on all ranks, as far as all got."""
    logs = sorted(folder.glob("read.*"))
    steps = list(zip(*(log.read_text().splitlines() for log in logs), strict=False))
    for log in logs:
        log.unlink()
    return [[int(i) for part in step for i in part.split()] for step in steps]


def assert_five_epochs(steps):
    read = [i for step in steps for i in step]
    assert [sorted(read[i : i + 500]) for i in range(0, len(read), 500)] == [[*range(500)]] * 5


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_shortest_reads_every_sample_once_in_each_epoch(tmp_path, ranks):
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data/x.npy", np.zeros((500, 8), "float32"))
    np.save(tmp_path / "data/y.npy", np.arange(500))
    setup = "import os, sys, torch\nsys.stdout = open(f\"out.{os.getenv('RANK')}\", 'w')\n"
    setup += "torch.distributed.init_process_group()\n" * (ranks > 1)
    (tmp_path / "train.py").write_text(setup + SHORTEST)
    if ranks == 1:
        plain("train.py", cwd=tmp_path).finish()
    else:
        torchrun("train.py", ranks, cwd=tmp_path).finish()

    outputs = [re.findall(r"(?m)^\[.*?\]", one.read_text()) for one in tmp_path.glob("out.*")]
    assert len(outputs) == ranks
    assert_five_epochs(json.loads(part) for step in zip(*outputs, strict=True) for part in step)


@pytest.mark.parametrize("ranks", [1, 2])
def test_it_resumes_exactly(tmp_path, ranks):
    whole, killed, moved = (tmp_path / name for name in ("whole", "killed", "moved"))
    assert "The hardest sample is x.npy[" in start(whole, ranks).finish()
    assert_five_epochs(expected := take_steps(whole))

    with start(killed, ranks, STOP=21) as job:
        wait_until(lambda: (killed / "stopped").exists() or job.processes[0].poll() is not None)
    before = take_steps(killed)
    assert before == expected[:20], job.output
    shutil.copytree(killed, moved)
    start(killed, ranks).finish()
    assert take_steps(killed) == expected[20:]
    ours, theirs = (torch.load(folder / "run.pt") for folder in (killed, whole))
    assert ours["loader"] == theirs["loader"]
    torch.testing.assert_close(ours["net"], theirs["net"], rtol=0, atol=0)

    if ranks > 1:
        start(moved, 1).finish()
        assert_five_epochs(before + take_steps(moved))
