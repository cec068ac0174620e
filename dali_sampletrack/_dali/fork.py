"""Cuts a forked child off from its parent's pipelines.

The child has none of their threads, so it would wait for ever for a batch, and again at exit, where
DALI shuts every pipeline down.
"""

from __future__ import annotations

import ctypes
import os
import weakref
from typing import Any

_pipelines: weakref.WeakSet[Any] = weakref.WeakSet()


def guard(pipeline: Any) -> None:
    if pipeline is not None:
        _pipelines.add(pipeline)


class _LostBackend:
    def Shutdown(self) -> None:
        """DALI calls it at exit."""

    def __getattr__(self, name: str) -> Any:
        raise RuntimeError(
            "this pipeline was built before the process forked, and its threads do not survive a "
            "fork; create the pipeline and its iterator in the process that reads them"
        )


def _cut_off() -> None:
    for pipeline in _pipelines:
        if getattr(pipeline, "_built", False) and getattr(pipeline, "_pipe", None):
            # Its destructor would join the threads, so it must outlive the interpreter.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(pipeline._pipe))
            pipeline._pipe = _LostBackend()


os.register_at_fork(after_in_child=_cut_off)
