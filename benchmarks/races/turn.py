"""The three things that a contender does, each in a new process.

Clocks start after the imports, and before the dataset is opened.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from time import perf_counter as now
from typing import Any

from .check import Checker
from .stream import Batch, Job, Stream

Opener = Callable[[Job], Stream]
MOST_REPLAY_SECONDS = 2
#: Some readers take seconds to close, and the process is killed after its turn.
_NEVER_CLOSED: list[Stream] = []


def _opened(open: Opener, job: Job) -> Stream:
    _NEVER_CLOSED.append(open(job))
    return _NEVER_CLOSED[-1]


def _take(batches: Iterator[Batch], seconds: float, most: float) -> tuple[int, float, bool]:
    """The samples, their time, and whether they ended before the time did."""
    began, samples = now(), 0
    for batch in batches:
        samples += batch.size
        if samples >= most:
            break
        if now() - began >= seconds:
            return samples, now() - began, False
    return samples, now() - began, True


def timed(open: Opener, job: Job, seconds: float, is_rival: bool) -> dict[str, float]:
    """Samples a second, and the seconds to the first batch.

    Warm and from the bucket, a third of `seconds` passes first, so that what was read ahead is
    gone. From the bucket the turn ends before the epoch's last quarter, which is mostly fetched
    already.

    A cold turn is one epoch at most, and is timed from the opening, so that all that it reads is
    read on the clock. A rival that is not through in time is timed from its first batch, since
    its start would weigh too much.
    """
    began = now()
    batches = _opened(open, job).batches
    first, first_batch = next(batches).size, now() - began
    if job.place == "cold":
        samples, took, ended = _take(batches, 4 / 3 * seconds, job.epoch - first)
        if ended or not is_rival:
            samples, took = samples + first, took + first_batch
    else:
        most = 0.75 * job.epoch if job.remote else float("inf")
        drained, _, _ = _take(batches, seconds / 3, most / 2)
        samples, took, _ = _take(batches, seconds, most - drained)
    return {"rate": samples / took, "first_batch": first_batch}


def checked(open: Opener, job: Job, seconds: float) -> dict[str, Any]:
    """Reads to the epoch's middle, or for `seconds`, checks batches on the way, and saves.

    It is not timed, so this is the turn whose memory is watched.
    """
    check, stream = Checker(job), _opened(open, job)
    check(batch := next(stream.batches))
    began, steps = now(), 1
    while steps * job.batch_size < job.epoch // 2 and now() - began < seconds:
        batch, steps = next(stream.batches), steps + 1
        if steps.bit_count() == 1:
            check(batch)
    if steps > 1:
        check(batch)
    taken = steps * job.batch_size
    state = stream.state(taken) if stream.state else None
    return {"saved_at": taken, "state": state, "next": check(next(stream.batches))}


def resumed(open: Opener, job: Job) -> dict[str, Any]:
    """The seconds to the first batch after the state; with none, to that of the epoch's middle."""
    check, began = Checker(job), now()
    batches = _opened(open, job).batches
    batch = next(batches)
    if job.state is not None:
        return {"resume": now() - began, "by": "state", "next": check(batch)}
    _, _, ended = _take(batches, MOST_REPLAY_SECONDS, job.epoch // 2)
    return {"resume": now() - began, "by": "replay" if ended else "unfinished replay"}
