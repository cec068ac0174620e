"""The process group that this process belongs to, whichever engine runs it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TypeVar

from .._base import interrupts
from .process_group import ProcessGroup

T = TypeVar("T")


def process_group() -> ProcessGroup | None:
    """Returns None in a single process. Imports and initialises no engine."""
    dist = sys.modules.get("torch.distributed")
    if dist and dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1:
        from .torch_group import TorchGroup

        return TorchGroup()
    # jax.process_count() would start the backends.
    state = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    if state and state.client is not None and state.num_processes > 1:
        from .jax_group import JaxGroup

        return JaxGroup(state.process_id, state.num_processes, state.client)
    return None


def undisturbed(work: Callable[[], T], meets: bool = True) -> T:
    """Runs `work`, in which the ranks may meet, so that a signal cannot leave them disagreeing.

    It is started again if a signal's handler had to run while it waited in its first `gather`.
    """
    return interrupts.hold(work) if meets and process_group() else work()
