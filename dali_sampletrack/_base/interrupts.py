"""Two ways to make a change that Ctrl-C, or another signal's handler, never finds half made."""

from __future__ import annotations

import ctypes
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from operator import methodcaller
from typing import Any, TypeVar

T = TypeVar("T")

#: A call that runs no Python code: a compiled function, or a `partial` of one.
Action = Callable[[], Any]

# How long a signal is kept waiting for the sake of ranks that have yet to arrive.
_GRACE_SECONDS = 5.0

_call = methodcaller("__call__")


def as_one(actions: Iterable[Action]) -> Action:
    """Returns an action, good for one call, that takes all of `actions` with no interrupt between.

    Python runs a signal's handler only between bytecodes, and there are none here. Nor does it on
    the way into a `partial`, so `if unchanged: action()` and `except: action()` have no gap.
    """
    return partial(deque, map(_call, list(actions)), 0)


def assigning(owner: object, /, **values: Any) -> Action:
    return partial(vars(owner).update, values)


def collecting(results: list[Any], actions: Iterable[Action]) -> Action:
    """Like `as_one`, and appends what each returns to `results`."""
    return partial(results.extend, map(_call, list(actions)))


class _GiveWay(BaseException):
    """Unwinds to `hold`."""


class _Hold:
    def __init__(self) -> None:
        handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
        self.handlers: dict[int, Any] = {n: one for n, one in handlers.items() if callable(one)}
        self.waiting: dict[int, Any] = {}
        self.since = 0.0
        self.active = True
        self.may_restart = True

    def note(self, number: int, frame: Any) -> None:
        if not self.active:  # Another signal stopped this one's handler from being put back.
            self.handlers[number](number, frame)
            return
        self.since = self.since or time.monotonic()
        self.waiting[number] = frame

    def end(self) -> None:
        with ExitStack() as calls:  # Each is made, last first, even if another raises.
            calls.callback(self._deliver)
            for number, handler in self.handlers.items():
                calls.callback(_set_handler, number, handler)

    def _deliver(self) -> None:
        with ExitStack() as calls:
            for number, frame in reversed(self.waiting.items()):
                calls.callback(self.handlers[number], number, frame)


def _set_handler(number: int, handler: Any) -> None:
    """Changes only Python's handler, and keeps one that C code has put in front of it."""
    sigaction = ctypes.CDLL(None).sigaction
    installed = ctypes.create_string_buffer(512)  # Larger than any system's struct sigaction.
    sigaction(number, None, installed)
    try:
        signal.signal(number, handler)
    finally:
        sigaction(number, installed, None)


_local = threading.local()


def hold(work: Callable[[], T]) -> T:
    """Runs `work` with Python's signal handlers held back until it is over.

    This is for exchanges between ranks, which one rank cannot take back. If `work` calls
    `give_way`, the handlers run, and then it starts again.
    """
    if threading.current_thread() is not threading.main_thread() or getattr(_local, "hold", None):
        return work()
    while True:
        held = _Hold()
        try:
            _local.hold = held
            for number in held.handlers:
                _set_handler(number, held.note)
            return work()
        except _GiveWay:
            continue
        finally:
            _local.hold, held.active = None, False
            held.end()


def forbid_restart() -> None:
    """Says that the held work has done something that other ranks will not do again."""
    if held := getattr(_local, "hold", None):
        held.may_restart = False


def overdue() -> bool:
    """Whether a signal has been held for so long that a wait should be broken off for it."""
    held = getattr(_local, "hold", None)
    if not held or not held.waiting or not held.may_restart:
        return False
    return bool(time.monotonic() - held.since > _GRACE_SECONDS)


def give_way() -> None:
    if overdue():
        raise _GiveWay
