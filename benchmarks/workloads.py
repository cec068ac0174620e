"""The benchmark's datasets, and the checksums by which every contender's bytes are checked."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

THREADS = 2
_SCRATCH = bytearray(1 << 20)


def read_through(paths: Iterable[str | Path]) -> None:
    """A kernel may drop pages that have been idle for a while."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        while os.readv(descriptor, [_SCRATCH]) == len(_SCRATCH):
            pass
        os.close(descriptor)


@dataclass(frozen=True)
class Workload:
    key: str
    title: str
    folder: str
    count: int
    shape: tuple[int, ...]
    dtype: str
    batch_size: int
    target: float  # as a ratio to fn.readers.numpy on one file per sample
    cold: bool = False
    rows: bool = False  # the same samples, as one array beside the folder
    region: tuple[int, int] | None = None  # start and stop on every axis
    # For a pipeline, where DALI's threads take enough of the two cores to call for less.
    pipeline_target: float | None = None
    share_of_loop: float = 0.8

    def target_of(self, without_dali: bool) -> float:
        return self.target if without_dali else self.pipeline_target or self.target

    @property
    def is_bound_by_memory(self) -> bool:
        return not self.cold and np.empty(self.shape, self.dtype).nbytes > 100_000

    def names(self) -> list[str]:
        return [f"{index:06d}.npy" for index in range(self.count)]

    def stack(self, data: Path) -> Path:
        return data / f"{self.folder}-rows.npy"

    def cut(self, sample: Any) -> Any:
        return sample[(slice(*self.region),) * len(self.shape)] if self.region else sample

    def checksums(self, data: Path) -> set[int]:
        return set(np.load(data / f"{self.folder}-checksums.npy").tolist())

    def create(self, data: Path) -> None:
        """Writes random bytes, unless a complete copy is there."""
        sums = data / f"{self.folder}-checksums.npy"
        if not sums.exists():
            (data / self.folder).mkdir(parents=True, exist_ok=True)
            rng = np.random.default_rng(0)
            size = int(np.prod(self.shape)) * np.dtype(self.dtype).itemsize
            checksums = []
            for name in self.names():
                sample = np.frombuffer(rng.bytes(size), self.dtype).reshape(self.shape)
                np.save(data / self.folder / name, sample)
                checksums.append(zlib.crc32(self.cut(sample).tobytes()))
            np.save(sums, checksums)
        if self.rows and not self.stack(data).exists():
            rows = [np.load(data / self.folder / name) for name in self.names()]
            np.save(self.stack(data), np.stack(rows))
        os.sync()

    def warm(self, data: Path) -> None:
        stack = [self.stack(data)] * self.rows
        read_through([*(f"{data}/{self.folder}/{name}" for name in self.names()), *stack])

    def evict(self, data: Path) -> None:
        """Drops the files' contents from the page cache. Their inodes stay cached."""
        for name in self.names():
            descriptor = os.open(data / self.folder / name, os.O_RDONLY)
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            os.close(descriptor)


_SMALL = ("small", 50_000, (32, 32, 3), "uint8", 256)
_MEDIUM = ("medium", 6_000, (224, 224, 3), "uint8", 64)
_LARGE = ("large", 256, (1024, 1024), "float32", 8)
_VOLUMES = ("volumes", 96, (256, 256, 256), "float32", 2)

WORKLOADS = {
    workload.key: workload
    for workload in (
        Workload("small", "3 KB files", *_SMALL, target=4),
        Workload(
            "medium", "150 KB files", *_MEDIUM, target=2.5, pipeline_target=2.2, share_of_loop=0.77
        ),
        Workload("large", "4 MB files", *_LARGE, target=5),
        Workload("rows", "3 KB rows of one array", *_SMALL, target=12, rows=True),
        Workload("small-cold", "3 KB files, cold", *_SMALL, target=2, cold=True),
        Workload("medium-cold", "150 KB files, cold", *_MEDIUM, target=1.5, cold=True),
        Workload("region", "64³ of 256³, cold", *_VOLUMES, target=2, cold=True, region=(96, 160)),
    )
}
