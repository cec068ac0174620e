"""What the machine can do at best: threads that move the bytes, and hand nothing over.

Warm, they copy samples in a shuffled order into a batch. Cold and from the bucket, they read
shuffled blocks, and never look for the samples in them. Zstd chunks are decoded as well.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from ..far_storage import compiled
from ..limit import on_huge_pages
from .kinds import CHUNK_ROWS, ROW_VALUES
from .rivals import spans
from .stream import Batch, Job, Stream

_RUN_BYTES = 32 << 20  # for one call, beside which Python's part is nothing


def library(data: Path) -> Path:
    return compiled("gather.cc", data / "gather.so", "-shared", "-fPIC")


_connections = threading.local()


def _fetch(url: str, buffer: Any, start: int | None = None) -> int:
    """Straight from the socket into the buffer. The server asks for no signature."""
    if not hasattr(_connections, "own"):
        _connections.own = HTTPConnection(urlsplit(os.environ["AWS_ENDPOINT_URL"]).netloc)
    wanted = {} if start is None else {"Range": f"bytes={start}-{start + len(buffer) - 1}"}
    _connections.own.request("GET", url.removeprefix("s3:/"), headers=wanted)
    answer = _connections.own.getresponse()
    count: int = answer.readinto(buffer)
    if answer.status not in (200, 206) or answer.length:
        raise OSError(f"{url} was answered with {answer.status}, or fell short")
    return count


def _in_threads(
    job: Job, threads: int, pieces: Sequence[Any], room: int, read: Callable[[Any, Any], int]
) -> Stream:
    """`read` takes a piece and its thread's buffer of `room` bytes, and counts the samples."""
    order = np.random.default_rng(0).permutation(len(pieces)).tolist()
    waiting = (pieces[at] for _ in job.epochs() for at in order)
    lock, done = threading.Lock(), queue.SimpleQueue[Any]()

    def work() -> None:
        buffer = on_huge_pages(room)
        try:
            while True:
                with lock:
                    piece = next(waiting)
                done.put(read(piece, buffer))
        except Exception as error:
            done.put(error)

    def batches() -> Iterator[Batch]:
        for _ in range(threads):
            while isinstance(outcome := done.get(), int):
                yield Batch(range(outcome))
            if not isinstance(outcome, StopIteration):
                raise outcome

    for _ in range(threads):
        threading.Thread(target=work, daemon=True).start()
    return Stream(batches())


def gather(job: Job, form: str, call: str) -> Stream:
    path, places = spans(job.local(form))
    copy = ctypes.CDLL(str(library(job.data))).gather
    pointer, count = ctypes.c_void_p, ctypes.c_int64
    copy.argtypes, copy.restype = [ctypes.c_int, pointer, pointer, count, count, pointer], bool
    file = os.open(path, os.O_RDONLY)
    mapped = mmap.mmap(file, 0, mmap.MAP_SHARED | mmap.MAP_POPULATE, mmap.PROT_READ)
    shuffled = np.random.default_rng(0).permutation(places)

    def read(run: Any, batch: Any) -> int:
        start = np.frombuffer(mapped, np.uint8).ctypes.data if call == "mmap" else None
        if not copy(file, start, run.ctypes.data, len(run), job.batch_size, batch.ctypes.data):
            raise OSError(f"a read of {path} fell short")
        return len(run)

    runs = np.array_split(shuffled, len(mapped) // _RUN_BYTES)
    return _in_threads(job, 2, runs, job.batch_size * int(places[:, 1].max()), read)


def blocks(job: Job, form: str, threads: int, mib: int = 4, direct: bool = False) -> Stream:
    first, places = spans(job.local(form))
    paths, size = job.paths(form, "bin" if form == "megatron" else "pack/data.npy"), mib << 20
    count = round(size / places[:, 1].mean())
    files = [os.open(path, os.O_RDONLY | os.O_DIRECT * direct) for path in paths if not job.remote]

    def read(piece: tuple[int, int], buffer: Any) -> int:
        number, start = piece
        if job.remote:
            _fetch(paths[number], buffer, start)
        else:
            os.preadv(files[number], [buffer], start)
        return count

    starts = range(0, first.stat().st_size - size, size)
    pieces = [(number, start) for number in range(len(paths)) for start in starts]
    return _in_threads(job, threads, pieces, size, read)


def decode(job: Job, form: str, threads: int) -> Stream:
    from numcodecs import Zstd

    codec = Zstd()

    # Many threads may wait for the storage, but only as many decode as there are cores.
    buffers = queue.SimpleQueue[Any]()
    for _ in range(2):
        buffers.put(np.empty((CHUNK_ROWS, ROW_VALUES), np.float32))

    def read(path: str, buffer: Any) -> int:
        chunk = buffer[: _fetch(path, buffer)] if job.remote else Path(path).read_bytes()
        codec.decode(chunk, rows := buffers.get())
        buffers.put(rows)
        return CHUNK_ROWS

    numbers = range(job.spec.part // CHUNK_ROWS)
    chunks = [f"{path}/c/{number}/0" for path in job.paths(form) for number in numbers]
    return _in_threads(job, threads, chunks, 4 * CHUNK_ROWS * ROW_VALUES, read)
