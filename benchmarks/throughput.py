"""Races every contender on arrays of one shape, warm and cold, and writes tables."""

from __future__ import annotations

import collections
import gc
import operator
import time
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from . import command, limit, results
from .contenders import (
    DECODER,
    EXTERNAL,
    GRAIN,
    LIMIT,
    MEMMAP,
    MOST_AHEAD,
    OURS,
    READER,
    STREAMS,
    TAKE,
    TORCH,
    TUNED_LIMIT,
    settings_to_try,
)
from .figures import Row, Settings
from .race import Contender, Effort, Track, race, rate_of
from .workloads import WORKLOADS, Workload


def _prefetch_depth(settings: Settings) -> int:
    """At least as many batches as the contender reads ahead."""
    reader = settings.get("prefetch_queue_depth", 1)
    grain = (settings.get("threads", 0) + 2) * max(settings.get("workers", 0), 1)
    return int(max(reader + 5, 8, 2 * settings.get("num_workers", 0), grain))


class _Stream:
    def __init__(self, workload: Workload, data: Path, name: str, settings: Settings) -> None:
        self._workload, self._data = workload, data
        ours = name in (OURS, READER)
        mapped = workload.rows and name in (EXTERNAL, MEMMAP, TAKE, TORCH, GRAIN)
        cached = "cache_header_information" in settings
        self._has_cache = not workload.cold and (ours or mapped or cached)
        # Our reader goes further ahead when it has to wait, or its batches are small.
        self._depth = (16 if workload.cold else MOST_AHEAD) if ours else _prefetch_depth(settings)
        self._open = lambda: STREAMS[name](workload, data, **settings)
        self._batches: Iterator[Any] = self._open()

    def verify(self) -> None:
        """Checks batches against the checksums. A whole epoch also fills a contender's cache."""
        workload = self._workload
        unseen = workload.checksums(self._data)
        steps = workload.count // workload.batch_size if self._has_cache else 8
        seen: set[int] = set()
        for _ in range(steps):
            batch = np.asarray(next(self._batches))
            if len(batch) != workload.batch_size or not batch.flags.c_contiguous:
                raise RuntimeError(f"a batch is not dense and full: {batch.shape}")
            seen.update(zlib.crc32(sample) for sample in batch)
        # Grain's workers interleave, so a few samples may come from the next epoch.
        if not seen <= unseen or len(seen) < 0.95 * steps * workload.batch_size:
            raise RuntimeError("the bytes are not the dataset's samples, once each")
        if workload.cold:
            self._close()

    def _close(self) -> None:
        getattr(self._batches, "close", lambda: None)()
        self._batches = iter(())
        gc.collect()

    def measure(self, seconds: float) -> float:
        size = self._workload.batch_size
        if not self._workload.cold:
            return size * rate_of(self._batches, seconds, self._depth)
        self._batches = self._open()
        rate = size * self._cold_rate(seconds)
        self._close()
        return rate

    def _cold_rate(self, seconds: float) -> float:
        """Near the epoch's end, prefetching reaches cached files. So then all of it is timed."""
        steps, start = self._workload.count // self._workload.batch_size, time.perf_counter()
        left = iter(range(steps))
        counted = (next(self._batches) for _ in left)
        rate = rate_of(counted, seconds, self._depth, most=steps - 2 * self._depth)
        if operator.length_hint(left) > self._depth:
            return rate
        collections.deque(counted, 0)
        return steps / (time.perf_counter() - start)


def _contender(workload: Workload, data: Path, name: str, settings: Settings) -> Contender:
    if name in (LIMIT, TUNED_LIMIT):
        loop = partial(limit.Limit, workload, data, **settings)
        return Contender(name, settings, loop, decides=name == LIMIT and not workload.cold)
    # These are far behind, or on rows just behind the bare memmap.
    trails = name in (EXTERNAL, TORCH, GRAIN) or (name == DECODER and workload.cold)
    return Contender(name, settings, partial(_Stream, workload, data, name, settings), not trails)


def _race(workload: Workload, data: Path, effort: Effort) -> Row:
    workload.create(data)
    contenders = [_contender(workload, data, *one) for one in settings_to_try(workload)]
    if workload.cold:
        # A cold turn starts its contender afresh, and a disk needs longer to show its speed.
        effort = Effort(max(effort.processes - 1, 1), effort.rounds // 2 + 1, 3 * effort.seconds)
        return race(contenders, Track(before_turn=partial(workload.evict, data)), effort)
    workload.warm(data)
    return race(contenders, Track(before_round=partial(workload.warm, data)), effort)


def main() -> int:
    args, effort = command.parse(__doc__, WORKLOADS)
    limit.build(args.data)
    rows = {}
    for workload in (WORKLOADS[key] for key in args.only):
        rows[workload] = _race(workload, args.data, effort)
        (args.out / "throughput.md").write_text(results.tables(rows))
        command.show(workload.title, rows[workload])
    print(f"\n{results.tables(rows)}\nWrote throughput.md to {args.out}")
    return command.verdict(results.misses(rows))


if __name__ == "__main__":
    raise SystemExit(main())
