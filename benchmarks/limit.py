"""Builds and runs limit.cc."""

from __future__ import annotations

import ctypes
import mmap
import os
import subprocess
import tarfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from .workloads import THREADS, Workload

_HEADER = 128
_POINTERS = ["names", "starts", "shifts", "lengths", "mapping", "output"]
_COUNTS = ["spans", "span_bytes", "header_bytes", "batch_size", "batches", "threads", "one_file"]


class _Job(ctypes.Structure):
    _fields_ = (
        ("folder", ctypes.c_char_p),
        *((name, ctypes.c_void_p) for name in _POINTERS),
        *((name, ctypes.c_int64) for name in (*_COUNTS, "cold", "tuned")),
        ("seconds", ctypes.c_double),
    )


def build(data: Path) -> None:
    source = Path(__file__).with_name("limit.cc")
    flags = ["-O2", "-std=c++20", "-shared", "-fPIC", "-pthread"]
    subprocess.run(
        [os.environ.get("CXX", "c++"), *flags, source, "-o", data / "limit.so"], check=True
    )


def on_huge_pages(size: int) -> Any:
    """So many bytes, from a huge page's start, as the reader's own buffers are."""
    memory = mmap.mmap(-1, size + (4 << 20), flags=mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    whole = np.frombuffer(memory, np.uint8)
    return whole[-whole.ctypes.data % (2 << 20) :][:size]


class _Loop:
    """The samples are in the order in which they are read. `job` has the other members."""

    def __init__(self, data: Path, folder: Path, files: list[bytes], **job: Any) -> None:
        self._read_batches: Any = ctypes.CDLL(str(data.resolve() / "limit.so")).read_batches
        self._folder, self._files, self._given = folder, files, job
        self._names = (ctypes.c_char_p * len(files))(*files)
        size = THREADS * job["batch_size"] * len(job["shifts"]) * job["span_bytes"]
        self._output = on_huge_pages(size)
        self._output.fill(0)
        self._job = _Job(
            os.fsencode(folder),
            ctypes.addressof(self._names),
            output=self._output.ctypes.data,
            spans=len(job["shifts"]),
            batches=len(files) // job["batch_size"],
            **{k: v.ctypes.data if isinstance(v, np.ndarray) else v for k, v in job.items()},
        )

    def _run(self, threads: int, seconds: float) -> int:
        self._job.threads, self._job.seconds = threads, seconds
        batches: int = self._read_batches(ctypes.byref(self._job))
        if batches < 0:
            raise RuntimeError("the C++ loop could not read its files")
        return batches

    def _offset(self, slot: int) -> int:
        return int(self._given["starts"][slot])

    def verify(self) -> None:
        self._run(threads=1, seconds=0)
        job = self._given
        expected = b"".join(
            np.fromfile(
                self._folder / self._files[slot].decode(),
                np.uint8,
                job["lengths"][slot] if "lengths" in job else job["span_bytes"],
                offset=self._offset(slot) + shift,
            )
            for slot in range(job["batch_size"])
            for shift in job["shifts"]
        )
        if self._output[: len(expected)].tobytes() != expected:
            raise RuntimeError("the C++ loop read the wrong bytes")

    def measure(self, seconds: float) -> float:
        start = time.perf_counter()
        batches = self._run(THREADS, seconds)
        return batches * self._job.batch_size / (time.perf_counter() - start)


class Limit(_Loop):
    def __init__(self, workload: Workload, data: Path, tuned: bool = False) -> None:
        order = np.random.default_rng(0).permutation(workload.count)
        strides = np.empty(workload.shape, workload.dtype).strides
        span_bytes, shifts = strides[0] * workload.shape[0], np.zeros(1, np.int64)
        starts = np.full(workload.count, _HEADER, np.int64)
        folder, files = data / workload.folder, np.array(workload.names(), bytes)[order].tolist()
        if workload.rows:
            folder, files = data, [workload.stack(data).name.encode()] * workload.count
            starts += order * span_bytes
        if workload.region:  # One span for each plane, as the reader makes them.
            start, stop = workload.region
            shifts = np.arange(start, stop) * strides[0] + start * sum(strides[1:])
            span_bytes = (stop - start - 1) * strides[1] + (stop - start) * strides[2]
        super().__init__(
            data,
            folder,
            files,
            starts=starts,
            shifts=shifts,
            mapping=np.memmap(workload.stack(data), mode="r") if workload.rows else None,
            span_bytes=span_bytes,
            header_bytes=0 if workload.rows or workload.region else _HEADER,
            batch_size=workload.batch_size,
            one_file=workload.rows,
            cold=workload.cold,
            tuned=tuned,
        )


class PhotoLimit(_Loop):
    """It reads a folder's .jpg files, or else copies those of its tars from their mappings."""

    def __init__(self, folder: Path, batch_size: int) -> None:
        photos = [(path, 0, path.stat().st_size) for path in folder.rglob("*.jpg")]
        self._maps = {path: np.memmap(path, mode="r") for path in folder.glob("*.tar")}
        for path in self._maps:
            with tarfile.open(path) as tar:
                photos += [(path, m.offset_data, m.size) for m in tar if m.name.endswith(".jpg")]
        self._photos = [photos[at] for at in np.random.default_rng(0).permutation(len(photos))]
        paths, starts, lengths = map(np.array, zip(*self._photos, strict=True))
        first = next(iter(self._maps.values()), None)
        if first is not None:
            starts += [self._maps[path].ctypes.data - first.ctypes.data for path in paths]
        super().__init__(
            folder.parent,
            folder,
            [os.fsencode(path.relative_to(folder)) for path in paths],
            starts=starts,
            shifts=np.zeros(1, np.int64),
            lengths=lengths,
            mapping=first,
            span_bytes=lengths.max(),
            batch_size=batch_size,
            tuned=True,
        )

    def _offset(self, slot: int) -> int:
        return self._photos[slot][1]

    def verify(self) -> None:
        super().verify()
        self._run(THREADS, 1)  # This fills the mappings' page tables.
