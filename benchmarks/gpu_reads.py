"""Times st.Reader to the GPU in each `gds` mode beside plain cuFile and cupy.load. Needs no DALI.

    python -m benchmarks.gpu_reads [FOLDER]

Every contender reads the same files in the same order, and its last batch is checked. The plain
ones are driven from a pool of Python threads, which weighs on the smallest files.
"""

from __future__ import annotations

import argparse
import ctypes
import itertools
import os
import sys
import tempfile
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import cupy
import numpy as np

import dali_sampletrack as st
from dali_sampletrack._base.binding import native

from .gpu_common import Workload, describe_machine, drop_from_cache

WORKLOADS = (Workload(20_480, 3_072, 256), Workload(4_096, 150_528, 64), Workload(256, 4 << 20, 8))
THREADS = (1, 2, 4, 8, 16)
# More than the reader takes ahead. It also opens cuFile and fills the pools.
UNTIMED_BATCHES = 4
BLOCK = 4096
FAILED = "failed: "


@dataclass(frozen=True)
class Job:
    workload: Workload
    paths: list[Path]
    threads: int

    def batches(self) -> itertools.cycle[list[Path]]:
        size = self.workload.batch_size
        return itertools.cycle(self.paths[at : at + size] for at in range(0, len(self.paths), size))


# Yields each batch, as something that gives a CuPy array of bytes for each slot.
Batches = Generator[Any, None, None]


def ours(gds: str, job: Job) -> Batches:
    sizes = {"batch_size": job.workload.batch_size, "num_threads": job.threads}
    reader = st.Reader(
        st.Dataset(job.paths[0].parent), device="gpu", gds=gds, shuffle=False, **sizes
    )
    loader = st.Iterator(reader, ["x"])
    while True:
        for batch in loader:
            yield batch["x"]


def cupy_load(job: Job) -> Batches:
    with ThreadPoolExecutor(job.threads) as pool:
        for paths in job.batches():
            yield list(pool.map(cupy.load, paths))


class Description(ctypes.Structure):
    _fields_ = (("type", ctypes.c_int), ("fd", ctypes.c_int64), ("operations", ctypes.c_void_p))


def plain_cufile(job: Job) -> Batches:
    """One cuFileRead for each whole file, straight into a registered batch. No header is parsed."""
    native.cufile_gap(b".", 0)  # Opens the driver, unless that would hang.
    cufile = ctypes.CDLL(native.describe_cufile()[0])
    cufile.cuFileRead.restype = ctypes.c_ssize_t
    size = job.paths[0].stat().st_size
    pitch = -(-size // BLOCK) * BLOCK
    memory = cupy.empty(job.workload.batch_size * pitch + BLOCK, np.uint8)
    slots = memory[-memory.data.ptr % BLOCK :][: memory.size - BLOCK].reshape(-1, pitch)
    base = ctypes.c_void_p(slots.data.ptr)

    def read(slot: int, path: Path) -> None:
        handle, fd = ctypes.c_void_p(), os.open(path, os.O_RDONLY | os.O_DIRECT)
        try:
            if code := cufile.cuFileHandleRegister(
                *map(ctypes.byref, (handle, Description(1, fd)))
            ):
                raise RuntimeError(f"cuFileHandleRegister failed with {code}")
            got = cufile.cuFileRead(handle, base, *map(ctypes.c_int64, (pitch, 0, slot * pitch)))
            cufile.cuFileHandleDeregister(handle)
        finally:
            os.close(fd)
        if got != size:
            raise RuntimeError(f"cuFileRead returned {got} for {size} bytes")

    if code := cufile.cuFileBufRegister(base, ctypes.c_size_t(slots.size), 0):
        raise RuntimeError(f"cuFileBufRegister failed with {code}")
    samples = slots[:, size - job.workload.sample_bytes : size]
    try:
        with ThreadPoolExecutor(
            job.threads, initializer=cupy.cuda.runtime.setDevice, initargs=(0,)
        ) as pool:
            for paths in job.batches():
                list(pool.map(read, itertools.count(), paths))
                yield samples
    finally:
        cufile.cuFileBufDeregister(base)


Contender = Callable[[Job], Batches]
OURS: dict[str, Contender] = {f'gds="{gds}"': partial(ours, gds) for gds in ("auto", "on", "off")}
ALL = {**OURS, "plain cuFile": plain_cufile, "cupy.load": cupy_load}


def measure(contender: Contender, job: Job, cold: bool, seconds: float) -> float:
    """GB/s over `seconds`. A cold run ends sooner if it would reach files that it has read."""
    workload = job.workload
    steps = workload.count // workload.batch_size
    if cold:
        drop_from_cache(job.paths[0].parent)
    with closing(contender(job)) as batches:
        for _ in range(UNTIMED_BATCHES):
            next(batches)
        cupy.cuda.Device().synchronize()
        start = time.perf_counter()
        for timed in itertools.count(1):
            last = next(batches)
            if time.perf_counter() - start > seconds or (
                cold and timed == steps - 2 * UNTIMED_BATCHES
            ):
                break
        cupy.cuda.Device().synchronize()
        elapsed = time.perf_counter() - start
        first = (UNTIMED_BATCHES + timed - 1) % steps * workload.batch_size
        for slot in range(workload.batch_size):
            if not np.array_equal(last[slot].get(), workload.sample(first + slot)):
                raise AssertionError(f"the bytes of {job.paths[first + slot]} are wrong")
    return timed * workload.batch_size * workload.sample_bytes / elapsed / 1e9


def table_row(
    title: str, contenders: dict[str, Contender], job: Job, cold: bool, rounds: int, seconds: float
) -> str:
    """The median of interleaved rounds, with their range."""
    if not cold:
        for path in job.paths:
            path.read_bytes()
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    cells = {}
    for _, (name, contender) in itertools.product(range(rounds), contenders.items()):
        try:
            rates[name].append(measure(contender, job, cold, seconds))
        except (RuntimeError, OSError) as error:
            cells[name] = FAILED + str(error).partition(". Run `")[0]
    for name, values in rates.items():
        if name not in cells:
            cells[name] = f"{median(values):.3f} ({min(values):.3f} to {max(values):.3f})"
    return " | ".join(["", title, *(cells[name] for name in contenders), ""]).strip()


def heading(first: str, contenders: dict[str, Contender]) -> str:
    return f"| {' | '.join([first, *contenders])} |\n{'|---' * (len(contenders) + 1)}|"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, help="where to write (default: TMPDIR)")
    parser.add_argument("--quick", action="store_true", help="tiny data, to check that it runs")
    args = parser.parse_args()
    rounds, seconds = (1, 0.01) if args.quick else (3, 0.3)
    say = partial(print, flush=True)
    say(describe_machine(args.folder))
    say(f"\nGB/s: the median and the range of {rounds} rounds of up to {seconds} s.")
    say("The reader keeps at least 4 of cuFile's reads in flight, however few threads it is given.")
    lines = []
    for workload in [Workload(40, 20_000, 4)] if args.quick else WORKLOADS:
        say(f"\n### {workload.count:,} files of {workload.sample_bytes:,} bytes\n")
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            job = Job(workload, workload.write(Path(folder)), 4)
            say(heading(f"Batch {workload.batch_size}, 4 threads", ALL))
            for cache in ("cold", "warm"):
                lines.append(
                    table_row(f"{cache} cache", ALL, job, cache == "cold", rounds, seconds)
                )
                say(lines[-1])
            say("\n" + heading("num_threads, warm cache", OURS))
            for threads in THREADS:
                scaled = replace(job, threads=threads)
                lines.append(table_row(str(threads), OURS, scaled, False, rounds, seconds / 2))
                say(lines[-1])
    if any(FAILED in line for line in lines):
        sys.exit("Some contenders failed; their cells say why.")


if __name__ == "__main__":
    main()
