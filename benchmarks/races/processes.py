"""Runs each turn in a new process, in a network that has only loopback.

Importing a library can take longer than a turn. So one process for each library imports it, and
does nothing else but fork the turns, watch their memory and end them.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import multiprocessing
import os
import shutil
import signal
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

_INSIDE = "SAMPLETRACK_RACES_ISOLATED"
_SHARED = Path("/dev/shm")
_PR_SET_PDEATHSIG = 1


class TurnError(Exception):
    pass


def isolate() -> None:
    """Starts the program again with a network and a /dev/shm of its own, unless it has them."""
    if _INSIDE not in os.environ:
        script = f'ip link set lo up && mount -t tmpfs tmpfs {_SHARED} && exec "$@"'
        command = ["unshare", "--map-root-user", "--net", "--mount", "sh", "-c", script, "sh"]
        os.execvpe(command[0], [*command, *sys.orig_argv], {**os.environ, _INSIDE: "1"})


def _memory(processes: list[psutil.Process]) -> int:
    """Anonymous and shared pages, each counted once. Mapped files are the page cache's."""
    total = 0
    for process in processes:
        with contextlib.suppress(OSError):
            lines = Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()
            wanted = (line for line in lines if line.startswith(("Pss_Anon", "Pss_Shmem")))
            total += sum(int(line.split()[1]) << 10 for line in wanted)
    return total


def _end_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _import(modules: tuple[str, ...]) -> None:
    _end_with_parent()
    multiprocessing.set_start_method("fork", force=True)  # as in a program that was not spawned
    for module in modules:
        importlib.import_module(module)
    gc.freeze()  # Or the first collection in each fork would copy the libraries' objects.


def _child(work: Callable[[], Any], answers: Connection) -> None:
    _end_with_parent()
    try:
        answers.send(work())
    except Exception:
        answers.send(TurnError(traceback.format_exc()))
    signal.pause()  # Its workers are still its children when they are all killed.


def _end(root: psutil.Process) -> None:
    """Returns once none of the tree can take time from the next turn, or write to its cache."""
    tree = [root]
    for process in tree:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.suspend()  # It could start another child meanwhile.
            tree += process.children()
    for process in tree:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    for process in tree:
        with contextlib.suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                time.sleep(0.01)


def _fork(work: Callable[[], Any], watched: bool, seconds: float) -> Any:
    answers, theirs = multiprocessing.Pipe(duplex=False)
    before, peak = set(_SHARED.iterdir()), 0
    child = multiprocessing.Process(target=_child, args=(work, theirs))
    child.start()
    theirs.close()
    own, tree, end = psutil.Process(), psutil.Process(child.pid), time.monotonic() + seconds
    try:
        pause = 0.1
        while not answers.poll(pause):
            if time.monotonic() > end:
                raise TurnError(f"it took more than {seconds:.0f} s")
            if watched:  # It walks page tables, and may take a fortieth of one core for that.
                began = time.process_time()
                peak = max(peak, _memory([own, tree, *tree.children(recursive=True)]))
                pause = max(0.1, 40 * (time.process_time() - began))
        if isinstance(answer := answers.recv(), TurnError):
            raise answer
        if watched:
            answer["memory"] = max(peak, _memory([own, tree, *tree.children(recursive=True)]))
        return answer
    except EOFError:
        raise TurnError("its process died") from None
    finally:
        _end(tree)
        child.join()
        for left in set(_SHARED.iterdir()) - before:
            shutil.rmtree(left) if left.is_dir() else left.unlink(missing_ok=True)


class Library:
    def __init__(self, modules: tuple[str, ...]) -> None:
        context = multiprocessing.get_context("spawn")
        self._process = ProcessPoolExecutor(1, context, _import, (modules,))

    def run(self, work: Callable[[], Any], watched: bool = False, seconds: float = 60) -> Any:
        """If `watched`, `work` returns a dict, which gains the peak of its processes' memory."""
        return self._process.submit(_fork, work, watched, seconds).result()
