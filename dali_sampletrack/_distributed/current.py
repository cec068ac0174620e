"""The process group that this process belongs to, whichever engine runs it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeVar

from .._base import interrupts
from .process_group import ProcessGroup

T = TypeVar("T")


def process_group() -> ProcessGroup | None:
    """Returns None in a single process. Imports and initialises no engine."""
    dist = sys.modules.get("torch.distributed")
    if dist and dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1:
        from .torch_group import TorchGroup

        return TorchGroup()
    if state := _jax_job():
        from .jax_group import JaxGroup

        return JaxGroup(state.process_id, state.num_processes, state.client)
    return None


def _jax_job() -> Any:
    """JAX's private state, since `jax.process_count()` would start the backends."""
    if not (jax := sys.modules.get("jax")) or not hasattr(jax, "distributed"):
        return None
    try:
        state = sys.modules["jax._src.distributed"].global_state
        if state.client is not None:
            return state if state.num_processes > 1 else None
    except (KeyError, AttributeError):
        pass
    try:
        is_alone = not jax.distributed.is_initialized() and not _jax_spans_processes()
    except (AttributeError, NameError):
        is_alone = False
    if is_alone:
        return None
    raise RuntimeError(
        f"cannot ask JAX {jax.__version__} for this job's processes, and as one process it might "
        "repeat samples and leave tables unmerged; call jax.distributed.initialize() first if the "
        "job has several, and otherwise upgrade dali-sampletrack or use an earlier JAX"
    )


def _jax_spans_processes() -> bool:
    """Some backends join a job by themselves. JAX's functions take a lock, as a handler may not."""
    backends = list(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", {}).values())
    return any(one.device_count() > one.local_device_count() for one in backends)


def undisturbed(work: Callable[[], T], meets: bool = True) -> T:
    """Runs `work`, in which the ranks may meet, so that a signal cannot leave them disagreeing.

    It is started again if a signal's handler had to run while it waited in its first `gather`.
    """
    return interrupts.hold(work) if meets and process_group() else work()
