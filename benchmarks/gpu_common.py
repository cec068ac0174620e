"""What the GPU benchmarks share. It needs no DALI. Run alone, it describes the machine."""

from __future__ import annotations

import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dali_sampletrack._base.binding import native


@dataclass(frozen=True)
class Workload:
    count: int
    sample_bytes: int
    batch_size: int

    def sample(self, index: int) -> NDArray[np.uint8]:
        return np.random.default_rng(index).integers(0, 256, self.sample_bytes, np.uint8)

    def write(self, folder: Path) -> list[Path]:
        paths = [folder / f"{index:06}.npy" for index in range(self.count)]
        for index, path in enumerate(paths):
            np.save(path, self.sample(index))
        os.sync()
        return paths


def drop_from_cache(folder: Path) -> None:
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def describe_machine(folder: Path | None) -> str:
    """Raises RuntimeError if there is no GPU."""
    version, devices = native.describe_driver()
    try:
        gap = native.cufile_gap(os.fsencode(folder or tempfile.gettempdir()), 0)
        _, release = native.describe_cufile()
        cufile = f"cuFile {release // 1000}.{release % 1000 // 10}: {gap or 'it has a direct path'}"
    except RuntimeError as error:
        cufile = str(error)
    cores = len(os.sched_getaffinity(0))
    return f"{devices[0]}; CUDA {version // 1000}.{version % 1000 // 10}; {cores} cores; {cufile}"


if __name__ == "__main__":
    try:
        print(describe_machine(None))
    except RuntimeError as problem:
        sys.exit(f"There is no GPU to test: {problem}")
