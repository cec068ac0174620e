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
        # Each inspected stack's fault, as text: an exception's traceback would keep the key alive.
        self._faults: WeakKeyDictionary[Any, dict[tuple[int, int], str | None]] = (
            WeakKeyDictionary()
        )
        self.first_fault: str | None = None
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
        if native not in self._faults:
            self._inspect_empty_stacks(native)
            self._faults[native] = {}
        faults = self._faults[native]
        stack = native.stack_of(field, index)
        if stack is None:
            fault = self._find_fault(native, field, index, is_read_whole=True)
        elif (field, stack) in faults:
            fault = faults[field, stack]
        else:
            fault = self._find_fault(native, field, stack, is_read_whole=self._reads_every_row)
            faults[field, stack] = fault
        if fault:
            self.first_fault = self.first_fault or fault
            raise RuntimeError(fault)

    def _inspect_empty_stacks(self, native: Any) -> None:
        """No index leads to these, so their faults are no reason to refuse a sample."""
        for field, stack in native.empty_stacks():
            if fault := self._find_fault(native, field, stack, is_read_whole=False):
                self.note_dropped(fault)

    def _find_fault(self, native: Any, field: int, file: int, *, is_read_whole: bool) -> str | None:
        try:
            survey = native.survey(field, file)
            for warning in survey.warnings:
                self.note_dropped(warning)
            if survey.has_checksum and not (survey.reading_verifies and is_read_whole):
                for count in iter(survey.read_piece, 0):
                    if self._progress:
                        self._progress(count)
        except RuntimeError as error:
            return str(error)
        return None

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
