"""From a git URL to a wheel, and from the wheel to a working install, away from the checkout."""

import email
import os
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from support.pipelines import ROOT

USE = """
import dali_sampletrack as st
from nvidia.dali import fn, pipeline_def
st.load_plugin()
graph = lambda: fn.sampletrack.numpy_reader(file_root="data", rows=True, seed=7)
weights = st.SampleWeights(10)
pipeline = pipeline_def(graph)(batch_size=10, num_threads=1, device_id=None)
(batch,) = st.Iterator(pipeline, ["x"], track=weights)
assert batch["x"].tolist() == batch["index"].tolist() == st.order(10, 7).tolist()
weights.update(batch["index"], batch["x"])
weights.commit()
weights.save("weights.npz")
print(st.library_path())
"""


@pytest.mark.timeout(900)
def test_a_wheel_built_from_a_git_url_installs_and_works(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command, cwd=tmp_path):
        done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    source = tmp_path / "source"
    for name in run("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        run("git", *command, cwd=source)
    # The build in the checkout is the optimised one, which takes much longer.
    quick = ["-Ccmake.define.CMAKE_CXX_FLAGS_RELEASE=-O0"]
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", *quick, f"git+{source.as_uri()}")
    shutil.rmtree(source)

    (wheel,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    python, command = tmp_path / "venv/bin/python", tmp_path / "venv/bin/sampletrack"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", wheel)
    version = run(python, "-c", "from nvidia import dali; print(dali.__version__)").strip()
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = archive.read(next(name for name in names if name.endswith("/METADATA")))
    requirements = email.message_from_bytes(metadata).get_all("Requires-Dist")
    assert {f"nvidia-dali-cuda120=={version}", "cupy-cuda12x"} <= set(requirements)
    assert not [name for name in names if "test" in name or "double" in name]

    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data/x.npy", np.arange(10))
    assert run(python, "-c", USE).startswith(str(tmp_path / "venv"))
    assert f"built for DALI {version}" in run(command, "doctor")
    run(command, "report", "weights.npz", "--data", "data", "--rows")
    assert "x.npy[3]" in (tmp_path / "weights-report.html").read_text()
    shutil.rmtree(tmp_path / "venv")
