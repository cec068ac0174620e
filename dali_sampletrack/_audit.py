"""Looks harder than the reader does at the files that a pack is made from.

A pack has neither its source's checksums nor what lay beyond a header, and the source is often
deleted afterwards, so packing is the last chance to notice either.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

_MOST_SHOWN = 5

# `pack` sees only arrays, so a dataset that is read on its behalf finds the audit here.
current_audit: ContextVar[Audit | None] = ContextVar("current_audit", default=None)


class Audit:
    """`progress` is told of the bytes that are read only to verify them.

    `reads_every_row` spares a deflated stack a second pass, since inflating it all verifies it.
    """

    def __init__(
        self, progress: Callable[[int], object] | None = None, *, reads_every_row: bool = False
    ) -> None:
        self._progress = progress
        self._reads_every_row = reads_every_row
        self._sound_stacks: WeakKeyDictionary[Any, set[tuple[int, int]]] = WeakKeyDictionary()
        self._dropped: list[str] = []
        self._has_more = False

    @contextmanager
    def active(self) -> Iterator[None]:
        token = current_audit.set(self)
        try:
            yield
        finally:
            current_audit.reset(token)

    def inspect(self, native: Any, field: int, index: int) -> None:
        """Raises if the file that holds this sample of a native dataset is damaged."""
        stack = native.stack_of(field, index)
        if (field, stack) in self._sound_stacks.get(native, ()):
            return
        survey = native.survey(field, index if stack is None else stack)
        for warning in survey.warnings:
            self.note_dropped(warning)
        is_verified = survey.reading_verifies and (stack is None or self._reads_every_row)
        if survey.has_checksum and not is_verified:
            for count in iter(survey.read_piece, 0):
                if self._progress:
                    self._progress(count)
        if stack is not None:
            self._sound_stacks.setdefault(native, set()).add((field, stack))

    def note_dropped(self, description: str) -> None:
        if description in self._dropped:
            return
        if len(self._dropped) < _MOST_SHOWN:
            self._dropped.append(description)
        else:
            self._has_more = True

    def warning(self) -> str | None:
        """One message for all that was dropped, however many files there are."""
        if not self._dropped:
            return None
        lines = ["the source holds data that is not in the pack:", *self._dropped]
        return "\n  ".join(lines + ["and more like these"] * self._has_more)
