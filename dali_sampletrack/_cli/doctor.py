"""Say which read path this machine would use, why, and what to do about each gap.

With a GPU, it reads a small file with and without cuFile, and compares the bytes. That file goes in
a hidden folder under PATH and is removed; in a read-only folder, one of its own .npy files is used.
If PATH is a URL, it is listed and one object is read. cuFile's log is discarded unless
CUFILE_LOGFILE_PATH is set.

The exit status is 0 if the reader works, if only on the CPU or through pinned memory. It is 1 if
the operator cannot be compiled or a read fails or gives wrong bytes, and 2 for a bad argument.
"""

from __future__ import annotations

import argparse
import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from .._base.binding import native
from .._base.locations import files_below, is_file, is_url, start_of
from .._dali.building import release
from .._dali.plugin import library_path
from .._data.dataset import Dataset
from .._frameworks import why_no_gpu

_BLOCK = 4096

# By a part of the reader's message. The first that matches applies.
_GDS_ADVICE = "check the set-up with `gdscheck -p`; in Docker, add -v /run/udev:/run/udev:ro"
_GDS_OFF = '; gds="off" leaves cuFile alone'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", metavar="PATH", nargs="?", default=".", help="the data's folder (default: .)"
    )
    parser.add_argument("--device", type=int, default=0, help="the GPU to try (default: 0)")


def run(args: argparse.Namespace) -> int:
    """Returns 1 if the plugin cannot load or a trial read goes wrong, but 0 with no GPU."""
    if is_url(args.path):
        return int(not all([_check_versions(), _check_bucket(args.path)]))
    path = Path(args.path)
    if not path.exists():
        raise FileNotFoundError(f"{args.path}: no such file or folder")
    healthy = _check_versions()
    if native.has_libdeflate():
        _say("Inflating", "libdeflate")
    else:
        _say("Inflating", "zlib", "compressed .npz files read faster with libdeflate installed")
    has_gpu = _check_gpu(args.device)
    _check_cupy(has_gpu)
    with tempfile.TemporaryDirectory() as scratch, _trial_file(path) as trial:
        # Before cuFile is loaded: it would leave its log in the working folder.
        os.environ.setdefault("CUFILE_LOGFILE_PATH", os.path.join(scratch, "cufile.log"))
        gap = _check_cufile()
        direct_gap = _check_direct(path, trial)
        if not has_gpu:
            _say("Read path", 'device="cpu" only, because there is no GPU')
            return int(not healthy)
        gap = gap or _check_driver(path, args.device)
        file = trial or _write_trial(scratch)
        staged = _compare(file, "off", args.device)
        _count_reads(args.device)
        through_cufile = _compare(file, "on", args.device)
        counts = _count_reads(args.device) if through_cufile else None
    if counts:
        _say("cuFile counts", "{} direct and {} POSIX".format(*counts))
    healthy = healthy and staged is True and through_cufile is not False
    gap = gap or direct_gap or (None if through_cufile else "the trial read through cuFile failed")
    if not staged:
        _say("Read path", 'device="cpu" only, because the trial read to the GPU failed')
    elif through_cufile is False:
        _say("Read path", 'pass gds="off", because cuFile returns wrong bytes')
    elif gap:
        _say("Read path", f"pinned staging, because {gap}")
    else:
        _say(
            "Read path",
            f"cuFile for reads of {native.gds_threshold():,} bytes or more, and pinned staging "
            "for smaller ones",
            _fallback_advice(counts),
        )
    return int(not healthy)


def _count_reads(device: int) -> tuple[int, int] | None:
    """cuFile's direct and POSIX reads since the first call, if it counts them."""
    try:
        return native.count_cufile_reads(device)
    except RuntimeError:
        return None


def _fallback_advice(counts: tuple[int, int] | None) -> str:
    if counts is None:
        return (
            "cuFile can still fall back on its own, and this version does not tell us; with "
            "cufile_stats on in cufile.json, `gds_stats -p PID -l 3` counts its POSIX reads"
        )
    if counts[1]:
        return (
            "that is NOT GPUDirect Storage for this folder, where cuFile made POSIX reads; move "
            'the data to storage that `gdscheck -p` lists as supported, or pass gds="off"'
        )
    return ""


def _say(topic: str, finding: str, advice: str = "") -> None:
    print(f"{topic:<14}{finding}", flush=True)
    if advice:
        print(f"{'':<14}-> {advice}", flush=True)


def _check_bucket(url: str) -> bool:
    try:
        names = (
            [url] if is_file(url) else [os.path.join(url, one) for one in files_below(url, 1000)]
        )
        if names:
            start_of(names[0])
    except RuntimeError as error:
        _say("Storage", str(error))
        return False
    _say("Storage", f"read {names[0]}" if names else f"there is no object or folder {url}")
    if names:
        _say("Read path", "through host memory; to check a GPU, run this on the folder of cache=")
    return bool(names)


def _check_versions() -> bool:
    _say("DALI", str(release.installed_dali() or "not installed"))
    about = f"{release.package_version()}, built for {release.prebuilt_for()}"
    try:
        path = library_path()
    except ImportError as error:
        _say("Plugin", about, str(error))
        return False
    fits = release.installed_dali() == release.prebuilt_for()
    _say("Plugin", about if fits else f"{about}, and for this one in {path.parent}")
    return True


def _check_gpu(device: int) -> bool:
    try:
        version, devices = native.describe_driver()
    except RuntimeError as error:
        _say("Driver", str(error))
        _say("GPU", "none", "if there is one, install its driver, or start Docker with --gpus all")
        return False
    _say("Driver", f"CUDA {version // 1000}.{version % 1000 // 10}")
    _say("GPU", ", ".join(f"{number}: {name}" for number, name in enumerate(devices)))
    if not 0 <= device < len(devices):
        raise ValueError(f"--device is {device}, but the GPUs are numbered 0 to {len(devices) - 1}")
    return True


def _check_cupy(has_gpu: bool) -> None:
    advice = f"pip install cupy-cuda{(release.installed_dali() or release.prebuilt_for()).cuda}x"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            import cupy
    except ImportError as error:
        _say("CuPy", f"cannot be imported: {str(error).strip().splitlines()[0]}", advice)
        return
    if has_gpu and (reason := why_no_gpu()):
        _say("CuPy", f"{cupy.__version__}, but tables stay on the CPU: {reason}", advice)
    else:
        _say("CuPy", cupy.__version__)


def _check_cufile() -> str | None:
    try:
        path, version = native.describe_cufile()
    except RuntimeError as error:
        _say("cuFile", str(error))
        return "cuFile cannot be loaded"
    _say("cuFile", f"{version // 1000}.{version % 1000 // 10} at {path}" if version else path)
    return None


def _check_driver(path: Path, device: int) -> str | None:
    try:
        gap = native.cufile_gap(os.fsencode(path), device)
    except RuntimeError as error:
        _say("GDS", str(error), _GDS_ADVICE + _GDS_OFF)
        return "cuFile's driver cannot be opened"
    _say("GDS", *((gap[0], gap[1] + _GDS_OFF) if gap else ("cuFile has a direct path", "")))
    return "cuFile is in compatibility mode" if gap else None


@contextmanager
def _trial_file(path: Path) -> Iterator[Path | None]:
    """A small array on PATH's file system: a new one, or in a read-only folder one of its own."""
    folder = path if path.is_dir() else path.parent
    with ExitStack() as stack:
        try:
            hidden = tempfile.TemporaryDirectory(prefix=".sampletrack-doctor-", dir=folder)
            trial: Path | None = _write_trial(stack.enter_context(hidden))
        except OSError:
            trial = next(filter(_suits_trial, folder.rglob("*.npy")), None)
        yield trial


def _suits_trial(file: Path) -> bool:
    """A file that is damaged, or that the CPU must decode, would be blamed on the GPU."""
    try:
        array = np.load(file, mmap_mode="r")
    except (OSError, ValueError, EOFError):
        return False
    if not isinstance(array, np.ndarray):
        return False
    plain = array.dtype.kind in "biuf" and array.itemsize <= 8 and array.dtype.isnative
    return plain and array.flags.c_contiguous and 0 < array.nbytes <= 64 << 20


def _write_trial(folder: str) -> Path:
    path = Path(folder, "trial.npy")
    np.save(path, np.random.default_rng(0).integers(0, 256, 1 << 18, np.uint8))
    return path


def _check_direct(path: Path, trial: Path | None) -> str | None:
    if trial is None:
        _say("Direct reads", f"unknown: {path} is read-only and has no small .npy file to try")
        return "direct reads could not be tried"
    system = _file_system(trial)
    advice = "move the data to ext4 or XFS on NVMe, or to a network file system that supports GDS"
    memory = np.empty(2 * _BLOCK, np.uint8)
    aligned = memory[-memory.ctypes.data % _BLOCK :][:_BLOCK]
    try:
        descriptor = os.open(trial, os.O_RDONLY | os.O_DIRECT)
        try:
            os.preadv(descriptor, [aligned.data], 0)
        finally:
            os.close(descriptor)
    except OSError as error:
        _say("Direct reads", f"no: {path} ({system}) refuses O_DIRECT: {error.strerror}", advice)
        return f"{path} refuses direct reads"
    unfit = system in ("tmpfs", "ramfs", "overlay", "zfs", "btrfs") or system.startswith("fuse")
    caveat = f"{system} is not known to support GDS, so cuFile may fall back; {advice}"
    _say("Direct reads", f"yes: {path} ({system}) takes O_DIRECT", caveat if unfit else "")
    return None


def _file_system(path: Path) -> str:
    device = path.stat().st_dev
    number = f"{os.major(device)}:{os.minor(device)}"
    for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
        if line.split()[2] == number:
            return line.partition(" - ")[2].split()[0]
    return "unknown file system"


def _compare(file: Path, mode: str, device: int) -> bool | None:
    """Whether the bytes that reach the GPU are the file's; None if they did not get there."""
    topic = "Staged read" if mode == "off" else "cuFile read"
    try:
        arrived = native.read_through_gpu({"files": [os.fsencode(file)], "gds": mode}, device)
    except RuntimeError as error:
        _say(topic, f"failed: {str(error).partition('. Run `sampletrack')[0]}")
        return None
    same: bool = arrived == Dataset(files=[file])[0].tobytes()
    verdict = "match the file" if same else "DIFFER from the file"
    _say(topic, f"{len(arrived):,} bytes {verdict}", "" if same else "do not train on this path")
    return same
