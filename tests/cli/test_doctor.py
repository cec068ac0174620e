"""`sampletrack doctor`, with no GPU, and with the real cuFile on the double of the driver."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gpu_double import machines

# Root ignores permissions, and tmpfs takes O_DIRECT on new kernels, so both refusals are staged.
READ_ONLY = """
make = os.mkdir
def mkdir(path, *rest):
    if ".sampletrack-doctor-" in str(path):
        raise OSError(errno.EROFS, "Read-only file system")
    make(path, *rest)
os.mkdir = mkdir
"""
NO_DIRECT = """
open_ = os.open
def refusing(path, flags, *rest, **named):
    if flags & os.O_DIRECT:
        raise OSError(errno.EINVAL, "Invalid argument")
    return open_(path, flags, *rest, **named)
os.open = refusing
"""


class Report:
    def __init__(self, process):
        self.code, self.errors = process.returncode, process.stderr
        self.topics = {}
        topic = ""
        for line in process.stdout.splitlines():
            topic = line[:14].strip() or topic
            self.topics[topic] = self.topics.get(topic, "") + line[14:]

    def __getitem__(self, topic):
        return self.topics[topic]


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


@pytest.fixture
def doctor(tmp_path, tmp_path_factory, data):
    """Runs it in a new process, and checks that it leaves no file behind and breaks no rule.

    With a `fault`, cuFile is the double too, since the real one cannot be made to fail.
    """

    def run(*arguments, machine="gds", fault="", prelude="", **variables):
        environment = machines.environment(tmp_path_factory.mktemp("machine"), machine)
        del environment["CUFILE_LOGFILE_PATH"]
        if fault:
            double = str(machines.LIBRARIES / "libgpu_double.so")
            environment.update(SAMPLETRACK_LIBCUDA=double, SAMPLETRACK_LIBCUFILE=double)
        environment.update(TMPDIR=str(tmp_path), GPU_DOUBLE=fault, **variables)
        program = f"import errno, os, runpy\n{prelude}\nrunpy.run_module('dali_sampletrack')"
        before = set(tmp_path.rglob("*"))
        process = subprocess.run(
            [sys.executable, "-c", program, "doctor", *(arguments or ["data"])],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert set(tmp_path.rglob("*")) == before
        assert "GPU double:" not in process.stderr
        assert "Traceback" not in process.stderr
        return Report(process)

    return run


def test_with_no_driver_it_says_so_and_finds_the_real_cufile_without_a_log(doctor):
    report = doctor(SAMPLETRACK_LIBCUDA="/nowhere/libcuda.so.1")
    assert report.code == 0
    assert "cannot load libcuda.so.1 (tried /nowhere/libcuda.so.1" in report["Driver"]
    assert report["GPU"].startswith("none")
    assert Path(report["cuFile"].partition(" at ")[2]).is_file()
    assert report["DALI"] in report["Plugin"]
    assert report["Read path"] == 'device="cpu" only, because there is no GPU'


def test_with_no_gpu_it_never_opens_cufile_which_could_hang(doctor, tmp_path):
    # The double writes this log when its driver is opened, and the fixture would find it.
    report = doctor(fault="no-gpu", CUFILE_LOGFILE_PATH=str(tmp_path / "opened.log"))
    assert report.code == 0
    assert "no CUDA-capable device" in report["Driver"]
    assert "there is no GPU" in report["Read path"]


def test_with_gds_both_trial_reads_match(doctor):
    report = doctor("data", "--device", "1", SAMPLETRACK_GDS_THRESHOLD="1M")
    assert report.code == 0
    assert report["Driver"] == "CUDA 12.9"
    assert report["GPU"] == "0: Double 0, 1: Double 1"
    assert report["GDS"] == "cuFile has a direct path"
    assert report["Direct reads"].startswith("yes: data")
    assert report["Staged read"] == report["cuFile read"] == "262,144 bytes match the file"
    assert report["Read path"].startswith("cuFile for reads of 1,048,576 bytes or more")


@pytest.mark.parametrize("gpu", ["0", "1"])
def test_it_shows_cufiles_count_of_the_reads_that_were_not_direct(doctor, gpu):
    report = doctor("data", "--device", gpu, SAMPLETRACK_LIBCUFILE=machines.CUFILES["cu13"])
    assert report["cuFile counts"] == "0 direct and 1 POSIX"
    assert "NOT GPUDirect Storage" in report["Read path"]


def test_a_cufile_that_does_not_count_is_not_vouched_for(doctor):
    report = doctor(SAMPLETRACK_LIBCUFILE=machines.CUFILES["cu12"])
    assert report["cuFile"].startswith("1.14 at ")
    assert "cuFile counts" not in report.topics
    assert "can still fall back" in report["Read path"]


@pytest.mark.parametrize(
    ("setup", "topic", "finding", "reason"),
    [
        ({"machine": "no-module"}, "GDS", "load the nvidia-fs module", "compatibility mode"),
        ({"machine": "no-module-list"}, "GDS", "/proc/modules cannot", "cannot be opened"),
        ({"machine": "no-storage-driver"}, "GDS", "install a storage driver", "compatibility mode"),
        ({"fault": "no-open"}, "GDS", "cuFile error 5001", "cannot be opened"),
        ({"fault": "no-files"}, "cuFile read", "cuFile error 5008", "through cuFile failed"),
        ({"SAMPLETRACK_LIBCUFILE": "/nowhere"}, "cuFile", "pip install", "cannot be loaded"),
        ({"prelude": NO_DIRECT}, "Direct reads", "move the data", "refuses direct reads"),
    ],
    ids=[
        "no-module",
        "no-module-list",
        "no-storage-driver",
        "no-open",
        "no-files",
        "no-cufile",
        "no-direct",
    ],
)
def test_each_gap_has_a_cause_and_leaves_staging(doctor, setup, topic, finding, reason):
    report = doctor(**setup)
    assert report.code == 0
    assert finding in report[topic]
    assert "match the file" in report["Staged read"]
    assert report["Read path"].startswith("pinned staging")
    assert reason in report["Read path"]


def test_wrong_bytes_fail(doctor):
    report = doctor(fault="corrupt")
    assert report.code == 1
    assert "DIFFER" in report["cuFile read"]
    assert 'gds="off"' in report["Read path"]


def test_a_failed_staged_read_fails(doctor):
    report = doctor(fault="no-pinning")
    assert report.code == 1
    assert "cuMemHostAlloc failed: out of memory" in report["Staged read"]
    assert report["Read path"].startswith('device="cpu" only')


def test_a_read_only_folder_is_tried_with_a_plain_file_of_its_own(doctor, data):
    (data / "damaged.npy").write_bytes(b"not an array")
    np.save(data / "swapped.npy", np.ones(9, ">f4"))
    np.save(data / "fortran.npy", np.ones((3, 4), order="F"))
    assert doctor(prelude=READ_ONLY)["Direct reads"].startswith("unknown")

    np.save(data / "plain.npy", np.arange(100, dtype=np.int32))
    report = doctor(prelude=READ_ONLY)
    assert report["cuFile read"] == "400 bytes match the file"
    assert report["Read path"].startswith("cuFile")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["absent"], "absent: no such file"), (["data", "--device", "2"], "numbered 0 to 1")],
)
def test_bad_arguments(doctor, arguments, message):
    report = doctor(*arguments)
    assert report.code == 2
    assert message in report.errors
