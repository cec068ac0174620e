"""One wheel, from a git URL, installed away from the checkout beside DALI 2.0 and the newest."""

import email
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import numpy as np
import pytest
from support.pipelines import ROOT

pytestmark = [pytest.mark.timeout(1200), pytest.mark.xdist_group("packaging")]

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
VERSION = "from nvidia import dali; print(dali.__version__)"
# Between them they use every private member of DALI that the package does.
TESTS = ["tests/reader", "tests/iterator", "tests/dali/test_reader.py", "tests/dali/test_plugin.py"]
SLOW = ["huggingface", "lightning", "interrupts"]


def start(*command, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env["XDG_CACHE_HOME"] = str(cwd / "cache")
    env["PIP_COMPILE"] = "0"  # Unlike --no-compile, it reaches the build's environment.
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, cwd=cwd, env=env, text=True, **pipes)


def output_of(process):
    output = process.communicate()[0]
    assert process.returncode == 0, output
    return output


def run(*command, cwd):
    return output_of(start(*command, cwd=cwd))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = (folder := tmp_path_factory.mktemp("wheel")) / "source"
    for name in run("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        run("git", *command, cwd=source)
    # The build in the checkout is the optimised one, which takes much longer.
    quick = "-Ccmake.define.CMAKE_CXX_FLAGS_RELEASE=-O0"
    run(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        quick,
        f"git+{source.as_uri()}",
        cwd=folder,
    )
    shutil.rmtree(source)
    (built,) = folder.glob("*.whl")
    return built


def test_it_requires_a_range_and_not_the_wheel_that_hides_dali(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = archive.read(next(name for name in names if name.endswith("/METADATA")))
    requirements = email.message_from_bytes(metadata).get_all("Requires-Dist")
    assert {"nvidia-dali-cuda120<3,>=2.0", "cupy-cuda12x"} <= set(requirements)
    assert not [one for one in requirements if "cccl" in one]
    assert not [name for name in names if "test" in name or "double" in name]


@pytest.mark.parametrize("release", ["2.0.0", "newest"])
def test_it_keeps_the_users_dali_and_passes_the_tests_there(wheel, tmp_path, release):
    def here(*command):
        return run(*command, cwd=tmp_path)

    here(sys.executable, "-m", "venv", "--without-pip", "venv")
    python, command = tmp_path / "venv/bin/python", tmp_path / "venv/bin/sampletrack"
    install = [sys.executable, "-m", "pip", "--python", python, "install"]
    (site,) = tmp_path.glob("venv/lib/python*/site-packages")
    if is_old := release != "newest":
        # As a container's is to a virtual environment, where an nvidia/__init__.py would hide it.
        here(*install, "--target=venv/system", f"nvidia-dali-cuda120=={release}")
        (site / "system.pth").write_text(str(tmp_path / "venv/system"))
        shutil.copy(tmp_path / "venv/system/bin/tfrecord2idx", python.parent)
    here(*install, wheel)
    version = here(python, "-c", VERSION).strip()
    assert (version == "2.0.0") == is_old

    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data/x.npy", np.arange(10))
    ranks = [start(python, "-c", USE, cwd=tmp_path) for _ in range(4 if is_old else 1)]
    outputs = list(map(output_of, ranks))
    assert "".join(outputs).count(f"compiling the operator for DALI {version}") == is_old
    (library,) = {output.splitlines()[-1] for output in outputs}
    assert library.startswith(str(tmp_path / ("cache" if is_old else "venv")))
    assert f"DALI {version}" in here(command, "doctor")
    here(command, "report", "weights.npz", "--data", "data", "--rows")
    assert "x.npy[3]" in (tmp_path / "weights-report.html").read_text()

    shutil.rmtree(tmp_path / "cache", ignore_errors=True)
    assert ("dali_sampletrack.built" if is_old else "nothing to compile") in here(command, "build")

    # The tests' own packages come from this environment, behind the new one's.
    (site / "zz_tests.pth").write_text(sysconfig.get_path("purelib"))
    for name in ("tests", "benchmarks"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    assert here(python, "-c", VERSION).strip() == version
    skipped = [f"--ignore=tests/iterator/test_{name}.py" for name in SLOW]
    assert " passed" in here(python, "-m", "pytest", "-q", "--tb=short", *skipped, *TESTS)
    assert not (tmp_path / "cache/dali-sampletrack").exists()
    shutil.rmtree(tmp_path / "venv")
