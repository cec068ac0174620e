"""The multi-process job that this process belongs to, whichever engine runs it."""

from __future__ import annotations

import math
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from . import _interrupts
from ._rendezvous import Rendezvous, Store

T = TypeVar("T")
Reduction = Literal["sum", "max"]

# A rank may be held up for long by validation or a checkpoint before a step that all must take.
_PATIENT_SECONDS = 1800.0
# The ranks that wait in a training collective meanwhile are aborted by NCCL after 600 seconds.
_IMPATIENT_SECONDS = 60.0
# Bounds the memory that an engine needs for a reduction.
_CHUNK_ELEMENTS = 1 << 22


class Job(ABC):
    """The ranks of a job, and the exchanges between them that cannot disturb its training."""

    def __init__(self, rank: int, size: int, store: Store) -> None:
        self.rank = rank
        self.size = size
        self._store = store

    def gather(
        self, value: Any, purpose: str, *, patient: bool = True, advice: str = ""
    ) -> list[Any]:
        """Returns every rank's small JSON `value`, in rank order.

        Only calls with the same `purpose` meet. Either the call returns on every rank, or it
        returns on none and raises `TimeoutError`, with `advice`, on those that made it.
        `patient=False` is for a call that users are likely to make on one rank by mistake.
        """
        seconds = _time_limit(_PATIENT_SECONDS if patient else _IMPATIENT_SECONDS)
        return Rendezvous(self._store, self.rank, self.size, purpose, seconds, advice).meet(value)

    def reduce(self, array: Any, reduction: Reduction) -> None:
        """Reduces a contiguous 1-D float64 NumPy or CuPy array over the ranks, in place.

        This has no time limit of its own: call it only after a `gather` has shown that every rank
        is about to, with an array of the same length.
        """
        for start in range(0, len(array), _CHUNK_ELEMENTS):
            self._reduce(array[start : start + _CHUNK_ELEMENTS], reduction)

    @abstractmethod
    def _reduce(self, chunk: Any, reduction: Reduction) -> None: ...


def current() -> Job | None:
    """Returns the running job, or None in a single process. Imports and initialises no engine."""
    dist = sys.modules.get("torch.distributed")
    if dist and dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1:
        from ._job_torch import TorchJob

        return TorchJob()
    # jax.process_count() would start the backends.
    state = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    if state and state.client is not None and state.num_processes > 1:
        from ._job_jax import JaxJob

        return JaxJob(state.process_id, state.num_processes, state.client)
    return None


def undisturbed(work: Callable[[], T], meets: bool = True) -> T:
    """Runs `work`, in which the ranks may meet, so that a signal cannot leave them disagreeing.

    It is started again if a signal's handler had to run while it waited in its first `gather`.
    """
    return _interrupts.hold(work) if meets and current() else work()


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
