"""The limit for deflated archives: threads that read a file and inflate its first member."""

from __future__ import annotations

import ctypes
import os
import struct
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from .workloads import THREADS


class InflateLimit:
    def __init__(self, folder: Path, _batch_size: int) -> None:
        self._library: Any = ctypes.CDLL("libdeflate.so.0")
        self._library.libdeflate_alloc_decompressor.restype = ctypes.c_void_p
        self._paths = np.random.default_rng(0).permutation(sorted(map(str, folder.iterdir())))
        with zipfile.ZipFile(self._paths[0]) as archive:
            self._expected = archive.read(archive.infolist()[0])
        header = Path(self._paths[0]).read_bytes()
        self._start = 30 + sum(struct.unpack_from("<HH", header, 26))

    def _inflate(self, paths: list[str], seconds: float) -> tuple[int, bytes]:
        """How many it did, and the last one."""
        state = ctypes.c_void_p(self._library.libdeflate_alloc_decompressor())
        out = ctypes.create_string_buffer(len(self._expected))
        inflate, count = self._library.libdeflate_deflate_decompress, 0
        end = time.perf_counter() + seconds
        while not count or time.perf_counter() < end:
            file = os.open(paths[count % len(paths)], os.O_RDONLY)
            data = os.pread(file, len(out), self._start)
            os.close(file)
            if inflate(state, data, len(data), out, len(out), None):
                raise RuntimeError(f"the loop could not inflate {paths[count % len(paths)]}")
            count += 1
        self._library.libdeflate_free_decompressor(state)
        return count, out.raw

    def verify(self) -> None:
        if self._inflate(self._paths[:1].tolist(), 0)[1] != self._expected:
            raise RuntimeError("the loop inflated the wrong bytes")

    def measure(self, seconds: float) -> float:
        shares = [share.tolist() for share in np.array_split(self._paths, THREADS)]
        start = time.perf_counter()
        with ThreadPoolExecutor(THREADS) as pool:
            done = sum(count for count, _ in pool.map(self._inflate, shares, [seconds] * THREADS))
        return done / (time.perf_counter() - start)
