"""A loop over files that hides the storage's latency, as native/base/overlap.h does."""

from __future__ import annotations

import contextvars
import queue
import resource
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_THREADS = 32
_SHORTEST_WAIT = 200e-6


def overlapped(
    make: Callable[[T], R], items: Iterable[T], most_ahead: Callable[[R], int] = lambda _: _THREADS
) -> Iterator[R]:
    """As `map`. Once the calls mostly wait, they run ahead on other threads.

    `most_ahead` says, from the last result, how many of them there is memory for.
    """
    left = iter(items)
    slow_calls = 0
    for item in left:
        began, worked, sleeps = time.perf_counter(), time.thread_time(), _sleeps()
        result = make(item)
        working = time.thread_time() - worked
        waiting = time.perf_counter() - began - working
        is_slow = waiting > max(working, _SHORTEST_WAIT) and _sleeps() > sleeps
        slow_calls = slow_calls + 1 if is_slow else 0
        yield result
        # Threads take turns at the GIL, which is slower where there is nothing to wait for.
        if slow_calls >= 3 or (is_slow and waiting > 0.1):
            yield from _on_threads(make, left, most_ahead, most_ahead(result))
        del result


def _sleeps() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


def _on_threads(
    make: Callable[[T], R], left: Iterator[T], most_ahead: Callable[[R], int], count: int
) -> Iterator[R]:
    """Not an executor's, which would hold up the exit after Ctrl-C until each call had returned."""
    jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
    ahead: deque[Future[R]] = deque()

    def work() -> None:
        for future, item in iter(jobs.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(make(item))
                except BaseException as error:
                    future.set_exception(error)

    try:
        for _ in range(_THREADS):
            threading.Thread(
                target=contextvars.copy_context().run, args=[work], daemon=True
            ).start()
        while True:
            for item in islice(left, max(min(max(count, 1), _THREADS) - len(ahead), 0)):
                ahead.append(Future())
                jobs.put((ahead[-1], item))
            if not ahead:
                return
            result = ahead.popleft().result()
            count = most_ahead(result)
            yield result
    finally:
        for future in ahead:
            future.cancel()
        for _ in range(_THREADS):
            jobs.put(None)
