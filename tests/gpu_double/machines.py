"""The machines that a process on the double can find itself on, as cuFile would see them."""

import os
import sysconfig
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = REPOSITORY / os.environ.get("SAMPLETRACK_TEST_BUILD", "build/dev")
LIBRARIES = BUILD / "native/tests/double"
DRIVER = LIBRARIES / "hosted/libcuda.so.1"
CUFILES = {
    cuda: f"{sysconfig.get_path('platlib')}/nvidia/{wheel}/lib/libcufile.so.0"
    for cuda, wheel in (("cu12", "cufile"), ("cu13", "cu13"))
}

_BARE = {"proc/modules": "nvidia 1 0 - Live 0x0\n"}
_NVIDIA_FS = {
    "proc/modules": "nvidia_fs 1 0 - Live 0x0\n" + _BARE["proc/modules"],
    "proc/driver/nvidia-fs/version": "version: 2.26\n",
    "proc/driver/nvidia-fs/devcount": "16\n",
    "proc/driver/nvidia-fs/modules": "",
    "proc/driver/nvidia-fs/bridges": "",
    "proc/driver/nvidia-fs/peer_distance": "",
}
_DEVICES = {f"dev/nvidia-fs{number}": Path("/dev/zero") for number in range(16)}
_NVME = {"proc/driver/nvidia-fs/modules": "nvme: 1.0\n"}
MACHINES = {
    "no-module-list": {},
    "empty-module-list": {"proc/modules": ""},
    "no-module": _BARE,
    "no-storage-driver": {**_NVIDIA_FS, **_DEVICES},
    # A container that was not given the module's devices.
    "no-devices": {**_NVIDIA_FS, **_NVME},
    "gds": {**_NVIDIA_FS, **_DEVICES, **_NVME},
}


def _hardware(folder):
    """Two GPUs with 64 GiB of BAR1, and a disk with ext4 under `folder`."""
    disk = Path(folder).stat().st_dev
    bars = [(0xF0000000, 1 << 24), (1 << 40, 1 << 36), (0, 1), (1 << 41, 1 << 25)] + [(0, 1)] * 9
    resource = "".join(f"{at:#018x} {at + size - 1:#018x} {0x14220C:#018x}\n" for at, size in bars)
    return {
        f"run/udev/data/b{os.major(disk)}:{os.minor(disk)}": (
            "E:ID_FS_TYPE=ext4\nE:ID_FS_USAGE=filesystem\n"
        ),
        **{f"sys/bus/pci/devices/0000:a{gpu}:00.0/resource": resource for gpu in range(2)},
    }


def environment(folder, machine="gds", *, pose="torch jax", **variables):
    """Describes the machine under `folder`, and returns the variables of a process on it.

    `pose` names the frameworks whose CPU builds pose as CUDA builds there.
    """
    assert DRIVER.is_file(), "build with -DSAMPLETRACK_TESTS=ON, in SAMPLETRACK_TEST_BUILD"
    root = Path(folder, machine)
    for name, contents in {**_hardware(folder), **MACHINES[machine]}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(contents, str):
            (root / name).write_text(contents)
        elif not (root / name).exists():
            (root / name).symlink_to(contents)
    paths = [Path(__file__).with_name("site"), REPOSITORY, REPOSITORY / "tests"]
    return {
        **os.environ,
        "LD_PRELOAD": f"{LIBRARIES / 'libsystem_files.so'}:{DRIVER}",
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "PYTEST_PLUGINS": "gpu_double.plugin",
        "GPU_DOUBLE_ROOT": str(root),
        "GPU_DOUBLE_POSE": pose,
        "DALI_DISABLE_NVML": "1",
        "DALI_USE_VMM": "0",
        # CUB's kernels come compiled, so they could not run.
        "CUPY_ACCELERATORS": "",
        "CUPY_CACHE_DIR": str(BUILD / "kernels"),
        "CUFILE_LOGFILE_PATH": str(root / "cufile.log"),
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "2",
        **variables,
    }
