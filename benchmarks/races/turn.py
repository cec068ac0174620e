"""What a contender does in one new process.

Clocks start after the imports, and before the dataset is opened.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter as now
from typing import Any

from .check import Checker
from .stream import Batch, Job, Stream

Opener = Callable[[Job], Stream]
MOST_REPLAY_SECONDS, _MOST_STARTING_SECONDS = 2, 4
_STARTING_BATCHES, _CHECKED_BATCHES = 16, 8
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


def _read_from_disks() -> int:
    return int(Path("/proc/vmstat").read_text().partition("pgpgin ")[2].split()[0]) << 10


def _settle(batches: Iterator[Batch], job: Job, seconds: float, most: float) -> int:
    """Until each worker has started and each block is open, and then until no lead is left."""
    started, _, _ = _take(batches, _MOST_STARTING_SECONDS, _STARTING_BATCHES * job.batch_size)
    return started + _take(batches, seconds / 3, most)[0]


def _saved(stream: Stream, job: Job, taken: int) -> dict[str, Any]:
    check = Checker(job)
    for _ in range(0 if job.remote else _CHECKED_BATCHES - 1):
        check(next(stream.batches))
        taken += job.batch_size
    state = stream.state(taken) if stream.state else None
    return {"saved_at": taken, "state": state, "next": check(next(stream.batches))}


def timed(open: Opener, job: Job, seconds: float, stored: int, saving: bool) -> dict[str, Any]:
    """Samples a second, and the seconds to the first batch. `saving` then checks and saves.

    Warm and from the bucket, the clock starts once the reader has settled. Shards come from the
    bucket in bursts, so there a turn is twice as long. It ends before the epoch's last quarter,
    which is mostly fetched already.

    A cold turn is one epoch at most, over files of `stored` bytes. It is timed from the opening,
    so that all that it reads is read on the clock. That would be hard on a reader that starts
    slowly, so it is also timed from the first batch, and the better figure counts. Then no
    more samples count than were still on the disk at that batch.
    """
    before = _read_from_disks()
    began, stream = now(), _opened(open, job)
    taken, first_batch = next(stream.batches).size, now() - began
    if job.place == "cold":
        unread = job.epoch * (1 - (_read_from_disks() - before) / stored)
        samples, took, _ = _take(stream.batches, 1.5 * seconds, job.epoch - taken)
        timings = (samples + taken, took + first_batch), (min(samples, unread), took)
        samples, took = max(timings, key=lambda timing: timing[0] / timing[1])
    else:
        most, seconds = (0.75 * job.epoch, 2 * seconds) if job.remote else (math.inf, seconds)
        taken += _settle(stream.batches, job, seconds, most / 2)
        samples, took, _ = _take(stream.batches, seconds, most - taken)
    saved = _saved(stream, job, taken + samples) if saving else {}
    return {"rate": samples / took, "first_batch": first_batch, **saved}


def halfway(open: Opener, job: Job, seconds: float) -> dict[str, Any]:
    """Checks and saves in place of a cold turn, which may end with its epoch."""
    stream = _opened(open, job)
    taken = next(stream.batches).size + _take(stream.batches, seconds, job.epoch // 2)[0]
    return _saved(stream, job, taken)


def resumed(open: Opener, job: Job) -> dict[str, Any]:
    """The seconds to the first batch after the state; with none, to that of the epoch's middle."""
    check, began = Checker(job), now()
    batches = _opened(open, job).batches
    batch = next(batches)
    if job.state is not None:
        return {"resume": now() - began, "by": "state", "next": check(batch)}
    _, _, ended = _take(batches, MOST_REPLAY_SECONDS, job.epoch // 2)
    return {"resume": now() - began, "by": "replay" if ended else "unfinished replay"}
