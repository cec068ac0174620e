"""Shared memory with no name, which goes when the last process that has it does."""

from __future__ import annotations

import mmap
import os
import weakref

import numpy as np

from ..units import Bytes


class Slot:
    """With a `path`, it is another process's slot. One process at a time writes to it."""

    def __init__(self, path: str | None = None) -> None:
        self._descriptor = os.open(path, os.O_RDWR) if path else os.memfd_create("sampletrack")
        weakref.finalize(self, os.close, self._descriptor)
        self.path = f"/proc/{os.getpid()}/fd/{self._descriptor}"
        self._mapping = self._mapped(mmap.PAGESIZE)

    def room(self, size: int) -> mmap.mmap:
        """Memory of at least that size, which keeps what was written."""
        if size > len(self._mapping):
            self._mapping = self._mapped(2 * size)
        return self._mapping

    def view(self) -> Bytes:
        if os.fstat(self._descriptor).st_size > len(self._mapping):
            self._mapping = self._mapped(0)
        return np.frombuffer(self._mapping, np.uint8)

    def _mapped(self, least: int) -> mmap.mmap:
        if os.fstat(self._descriptor).st_size < least:
            os.ftruncate(self._descriptor, least)
        return mmap.mmap(self._descriptor, 0)
