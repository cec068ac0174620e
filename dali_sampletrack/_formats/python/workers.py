"""Where a source is called: in a pool of forked processes, or in this one."""

from __future__ import annotations

import fcntl
import functools
import multiprocessing
import multiprocessing.util
import os
import signal
import stat
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import wait
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor, _threads_wakeups
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from ..._base.binding import native
from ..units import Decoded
from . import calls
from .items import Kind, Misjudged, Route
from .seeding import Seeds
from .slots import Slot

T = TypeVar("T")
_forking = threading.Lock()
# In a worker.
_source: Any = None
_seeds: Seeds
_gave_up_at = 0.0
_slot_at = functools.cache(Slot)


class Here:
    """Its generators are the program's own, so it leaves them alone."""

    def __init__(self, source: Any) -> None:
        self._source = source
        # By process, since a fork may come while the lock is held, and shares the slots.
        self._own: dict[int, tuple[threading.Lock, deque[Slot]]] = {}

    def find_kinds(self, least: int) -> dict[Route, Kind] | tuple[int, str]:
        return calls.find_kinds(self._source, least)

    def pack(self, kinds: dict[Route, Kind], wanted: list[int]) -> Decoded:
        lock, free = self._own.setdefault(os.getpid(), (threading.Lock(), deque()))
        with lock:
            return _packed(free, lambda slot: calls.pack(self._source, kinds, wanted, slot, None))


class Workers:
    """They are forked at once, so the source need not be picklable."""

    def __init__(self, source: Any, count: int) -> None:
        self._here, self._process = Here(source), os.getpid()
        self._free: deque[Slot] = deque()
        context = multiprocessing.get_context("fork")
        self._pool = ProcessPoolExecutor(count, context, _begin, (source, self._process))
        with _forking:
            others, own = set(multiprocessing.active_children()), multiprocessing.current_process()
            # A daemon may have no children, lest they outlive it. These follow their parent.
            is_daemon, own.daemon = own.daemon, False
            try:
                self._pool.submit(int)
            finally:
                own.daemon = is_daemon
            self._workers = list(set(multiprocessing.active_children()) - others)
        for worker in self._workers:  # A broken pool waits for them, and they may ignore SIGTERM.
            worker.terminate = worker.kill  # type: ignore[method-assign]
        # Unlike weakref's, it runs before a process of multiprocessing's waits for its children.
        end = multiprocessing.util.Finalize(self, _end, [self._workers], exitpriority=100)
        # The pool's own handler comes after this one, and would wait for the calls in progress.
        threading._register_atexit(end)  # type: ignore[attr-defined]  # noqa: SLF001
        # It would also write to a pipe that the broken pool is closing, which fails the exit.
        _threads_wakeups.pop(self._pool._executor_manager_thread)  # noqa: SLF001

    def find_kinds(self, least: int) -> dict[Route, Kind] | tuple[int, str]:
        return self._call("the first samples", _find_kinds, least)

    def pack(self, kinds: dict[Route, Kind], wanted: list[int]) -> Decoded:
        if os.getpid() != self._process:  # The pool is the parent's.
            return self._here.pack(kinds, wanted)
        what = f"the samples {wanted[:40:2]}{' and more' * (len(wanted) > 40)}"
        asked = kinds, wanted, time.monotonic()
        return _packed(self._free, lambda slot: self._call(what, _pack, *asked, slot.path))

    def _call(self, what: str, function: Callable[..., T], *arguments: Any) -> T:
        try:
            future = self._pool.submit(function, *arguments)
            # The pool misses a death while a child of the dead holds its pipes open.
            while not wait([future], 0.5).done:
                if any(one.exitcode is not None for one in self._workers):
                    raise BrokenProcessPool
            return future.result()
        except BrokenProcessPool:
            codes = {one.exitcode for one in self._workers} - {None}
            codes = codes - {-signal.SIGKILL} or codes
            _end(self._workers)
            how = "".join(f", with the exit code {code}" for code in codes)
            raise native.StoreError(
                f"a worker of from_python died{how}, while or before it made {what}. It may have "
                "run out of memory, or crashed. Make the dataset anew to go on; with "
                "num_workers=0 it calls the source in this process"
            ) from None


def _packed(free: deque[Slot], fill: Callable[[Slot], calls.Packed]) -> Decoded:
    """Its values are the slot's whole view, so that they keep that very array."""
    try:
        slot = free.pop()
    except IndexError:
        slot = Slot()
    try:
        packed = fill(slot)
    except BaseException:
        free.append(slot)  # Workers know it by its path, which must never be another's.
        raise
    weakref.finalize(data := slot.view(), free.append, slot)
    places = data[packed.values_bytes :][: 8 * packed.place_count].copy().view(np.int64)
    return Decoded(data, places.reshape(-1, packed.width), packed.causes)


def _end(workers: list[Any]) -> None:
    for worker in workers:
        worker.kill()


def _begin(source: Any, parent: int) -> None:
    global _source, _seeds
    _source = source
    signal.set_wakeup_fd(-1)
    _own_file_positions()
    _seeds = Seeds(source)
    _slot_at.cache_clear()
    ends_at_ctrl_c = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    signal.signal(signal.SIGINT, _hurry if ends_at_ctrl_c else signal.SIG_IGN)
    # A job's warning of its end goes to all its processes, and the program may need more batches.
    for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        has_handler = callable(signal.getsignal(number))
        signal.signal(number, signal.SIG_IGN if has_handler else signal.SIG_DFL)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.
    threading.Thread(target=_follow, args=[parent], daemon=True).start()


def _own_file_positions() -> None:
    """After a fork, a seek in a file that the source has open would move it for all workers."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):
            flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
            if flags & os.O_ACCMODE == os.O_RDONLY and stat.S_ISREG(os.fstat(descriptor).st_mode):
                own = os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)
                os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
                os.dup2(own, descriptor, os.get_inheritable(descriptor))
                os.close(own)


def _hurry(*_: Any) -> None:
    """DALI cannot act on Ctrl-C while it waits for a batch, so a sample that is stuck must fail."""
    sample = calls.in_progress

    def give_up(*_: Any) -> None:
        global _gave_up_at
        if sample is not None and sample is calls.in_progress:
            _gave_up_at = time.monotonic()
            raise KeyboardInterrupt

    signal.signal(signal.SIGRTMIN, give_up)
    threading.Timer(3, signal.pthread_kill, [threading.get_ident(), signal.SIGRTMIN]).start()


def _follow(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)


def _find_kinds(least: int) -> dict[Route, Kind] | tuple[int, str]:
    _seeds.seed(0)
    return calls.find_kinds(_source, least)


def _pack(kinds: dict[Route, Kind], wanted: list[int], asked_at: float, path: str) -> calls.Packed:
    # Batches come in any order, so the one that DALI waits for may be behind the one that stuck.
    if asked_at < _gave_up_at:
        title = f"{type(_source).__name__}[{wanted[0]}]"
        raise Misjudged(f"{title}: it was waiting to be made at a KeyboardInterrupt")
    return calls.pack(_source, kinds, wanted, _slot_at(path), _seeds)
