"""The ranks of a job, whichever engine runs it."""

from __future__ import annotations

import hashlib
import json
import math
import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .rendezvous import KeyValueStore, Rendezvous

Reduction = Literal["sum", "max"]

# A rank may be held up for long by validation or a checkpoint before a step that all must take.
_PATIENT_SECONDS = 1800.0
# The ranks that wait in a training collective meanwhile are aborted by NCCL after 600 seconds.
_IMPATIENT_SECONDS = 60.0
# Bounds the memory that an engine needs for a reduction.
_CHUNK_ELEMENTS = 1 << 22

_calls: Counter[str] = Counter()
_is_implied = ContextVar("the user did not ask for this meeting", default=False)


def impatiently(work: Callable[[], None]) -> None:
    """Runs work that the user did not ask for by name, and so may have set off on one rank."""
    context = copy_context()
    context.run(_is_implied.set, True)
    context.run(work)


class ProcessGroup(ABC):
    """Its exchanges are apart from the engine's own, so they cannot disturb the training."""

    def __init__(self, rank: int, size: int, store: KeyValueStore) -> None:
        self.rank = rank
        self.size = size
        self._store = store

    def gather(
        self,
        value: Any,
        purpose: str,
        *,
        patient: bool = True,
        advice: str = "",
        among: Sequence[int] | None = None,
    ) -> list[Any]:
        """Returns the small JSON `value` of every rank, or of those `among`, in their order.

        Only calls with the same `purpose` meet. Either the call returns on every rank, or it
        returns on none and raises `TimeoutError`, with `advice`, on those that made it.
        `patient=False` is for a call that users are likely to make on one rank by mistake.
        """
        waits = patient and not _is_implied.get()
        seconds = _time_limit(_PATIENT_SECONDS if waits else _IMPATIENT_SECONDS)
        rank, size = (among.index(self.rank), len(among)) if among else (self.rank, self.size)
        return Rendezvous(self._store, rank, size, purpose, seconds, advice, among).meet(value)

    def first(self, value: Any, topic: str) -> Any:
        """Returns the small JSON `value` of whichever rank came first. It waits for no other.

        A rank's nth call on a topic goes with the other ranks' nth, if they ever make one.
        """
        _calls[topic] += 1
        # torchrun may keep its store when it restarts the ranks.
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        digest = hashlib.sha256(topic.encode()).hexdigest()[:16]
        key = f"sampletrack/first/{attempt}/{digest}/{_calls[topic]}"
        return json.loads(self._store.claim(key, json.dumps(value)))

    def reduce(self, array: Any, reduction: Reduction) -> None:
        """Reduces a contiguous 1-D float64 or int32 NumPy or CuPy array over the ranks, in place.

        This has no time limit of its own: call it only after a `gather` has shown that every rank
        is about to, with an array of the same length.
        """
        for start in range(0, len(array), _CHUNK_ELEMENTS):
            self._reduce(array[start : start + _CHUNK_ELEMENTS], reduction)

    def share(self, own: NDArray[np.uint8], lengths: NDArray[np.int64]) -> list[NDArray[np.uint8]]:
        """Returns every rank's bytes, whose `lengths` all ranks know. Call it as `reduce`."""
        ends = np.cumsum(-(-lengths // 8) * 8)
        starts = [0, *ends[:-1]]
        # JAX compiles for each length, so there are few of them.
        unit = max(8, 1 << max(int(ends[-1]).bit_length() - 4, 0))
        joined = np.zeros(-(-ends[-1] // unit) * unit, np.uint8)
        pieces = [joined[at : at + count] for at, count in zip(starts, lengths, strict=True)]
        pieces[self.rank][:] = own
        self.reduce(joined.view(np.int32), "sum")
        return pieces

    @abstractmethod
    def _reduce(self, chunk: Any, reduction: Reduction) -> None: ...


def _time_limit(default: float) -> float:
    text = os.environ.get("SAMPLETRACK_TIMEOUT")
    if not text:
        return default
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise ValueError(f"SAMPLETRACK_TIMEOUT must be a positive number of seconds, not {text!r}")
    return seconds
