"""Tells the iterator when a sampler's order may be stale, however it reaches its tables."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from types import SimpleNamespace
from typing import Any, TypeVar

from .._base.interrupts import Action, assigning

T = TypeVar("T")

_revisions = itertools.count(1)
_latest = SimpleNamespace(revision=0)
_drawing: ContextVar[tuple[object, list[Any]] | None] = ContextVar("drawing", default=None)


def latest_revision() -> int:
    """Changes whenever any table of the process is committed or loaded."""
    return int(_latest.revision)


def revising() -> Action:
    """Returns the action that raises the process's revision."""
    return assigning(_latest, revision=next(_revisions))


def note_read(contents: Any) -> object:
    """Returns the drawer, if a sampler is what reads the table."""
    if (drawing := _drawing.get()) is None:
        return None
    drawer, read = drawing
    if contents not in read:
        read.append(contents)
    return drawer


def tables_read_by(drawer: object, work: Callable[[], T]) -> tuple[T, list[Any]]:
    """Returns what `work` does, and the contents of each table that it has read."""
    read: list[Any] = []
    context = copy_context()
    context.run(_drawing.set, (drawer, read))
    return context.run(work), read
