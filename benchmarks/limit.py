"""Builds and runs limit.cc."""

from __future__ import annotations

import ctypes
import mmap
import os
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np

from .workloads import THREADS, Workload

_HEADER = 128
_COUNTS = ["spans", "span_bytes", "header_bytes", "batch_size", "batches", "threads", "one_file"]


class _Job(ctypes.Structure):
    _fields_ = (
        ("folder", ctypes.c_char_p),
        *((name, ctypes.c_void_p) for name in ("names", "starts", "shifts", "mapping", "output")),
        *((name, ctypes.c_int64) for name in (*_COUNTS, "cold", "tuned")),
        ("seconds", ctypes.c_double),
    )


def build(data: Path) -> None:
    source = Path(__file__).with_name("limit.cc")
    flags = ["-O2", "-std=c++20", "-shared", "-fPIC", "-pthread"]
    subprocess.run(
        [os.environ.get("CXX", "c++"), *flags, source, "-o", data / "limit.so"], check=True
    )


class Limit:
    def __init__(self, workload: Workload, data: Path, tuned: bool = False) -> None:
        self._workload, self._tuned = workload, tuned
        self._read_batches: Any = ctypes.CDLL(str(data.resolve() / "limit.so")).read_batches
        order = np.random.default_rng(0).permutation(workload.count)
        strides = np.empty(workload.shape, workload.dtype).strides
        self._span_bytes = strides[0] * workload.shape[0]
        self._shifts = np.zeros(1, np.int64)
        self._starts = np.full(workload.count, _HEADER, np.int64)
        self._folder = data / workload.folder
        self._files = np.array(workload.names(), bytes)[order].tolist()
        if workload.rows:
            self._folder, self._files = data, [workload.stack(data).name.encode()] * workload.count
            self._starts += order * self._span_bytes
            self._mapping = np.memmap(workload.stack(data), mode="r")
        if workload.region:  # One span for each plane, as the reader makes them.
            start, stop = workload.region
            self._shifts = np.arange(start, stop) * strides[0] + start * sum(strides[1:])
            self._span_bytes = (stop - start - 1) * strides[1] + (stop - start) * strides[2]
        self._names = (ctypes.c_char_p * workload.count)(*self._files)
        size = THREADS * workload.batch_size * len(self._shifts) * self._span_bytes
        memory = mmap.mmap(-1, size + (4 << 20), flags=mmap.MAP_PRIVATE)
        memory.madvise(mmap.MADV_HUGEPAGE)
        whole = np.frombuffer(memory, np.uint8)
        self._output = whole[-whole.ctypes.data % (2 << 20) :][:size]
        self._output.fill(0)

    def _run(self, threads: int, seconds: float) -> int:
        workload = self._workload
        job = _Job(
            os.fsencode(self._folder),
            ctypes.addressof(self._names),
            *(array.ctypes.data for array in (self._starts, self._shifts)),
            mapping=self._mapping.ctypes.data if workload.rows else None,
            output=self._output.ctypes.data,
            spans=len(self._shifts),
            span_bytes=self._span_bytes,
            header_bytes=0 if workload.rows or workload.region else _HEADER,
            batch_size=workload.batch_size,
            batches=workload.count // workload.batch_size,
            threads=threads,
            one_file=workload.rows,
            cold=workload.cold,
            tuned=self._tuned,
            seconds=seconds,
        )
        batches: int = self._read_batches(ctypes.byref(job))
        if batches < 0:
            raise RuntimeError("the C++ loop could not read its files")
        return batches

    def verify(self) -> None:
        self._run(threads=1, seconds=0)
        expected = b"".join(
            np.fromfile(self._folder / name.decode(), np.uint8, self._span_bytes, offset=offset)
            for name, start in zip(
                self._files[: self._workload.batch_size], self._starts, strict=False
            )
            for offset in start + self._shifts
        )
        if self._output[: len(expected)].tobytes() != expected:
            raise RuntimeError("the C++ loop read the wrong bytes")

    def measure(self, seconds: float) -> float:
        start = time.perf_counter()
        batches = self._run(THREADS, seconds)
        return batches * self._workload.batch_size / (time.perf_counter() - start)
