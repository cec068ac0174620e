"""How the code that asks for a batch is written, where the calls alone cannot tell.

`next(iter(loader))` and the start of a `for` loop make the same two calls. But a loop must first
end the last epoch, and a peek must not, and a commit cannot be taken back.
"""

from __future__ import annotations

import dis
import sys
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FrameType

#: A place in a program.
Site = tuple[CodeType, int]

_LOADS = ("LOAD_GLOBAL", "LOAD_NAME")


def peek_site(frame: FrameType) -> Site | None:
    """Where the frame stands, if it is at the inner call of `next(iter(...))`."""
    site = frame.f_code, frame.f_lasti
    return site if _is_peek(*site) else None


def stack(frame: FrameType | None) -> Iterator[tuple[FrameType, str]]:
    """It and its callers, each with its module's name."""
    while frame:
        yield frame, frame.f_globals.get("__name__") or ""
        frame = frame.f_back


def route() -> list[Site]:
    """It is the same each time that a program comes here in the same way."""
    return [(frame.f_code, frame.f_lasti) for frame, _ in stack(sys._getframe(1))]  # noqa: SLF001


def is_called_from(*modules: str) -> bool:
    return any(name.startswith(modules) for _, name in stack(sys._getframe(1)))  # noqa: SLF001


def is_in_for(frame: FrameType) -> bool:
    """Whether it is a `for` statement that asks for the next item."""
    return dis.opname[frame.f_code.co_code[frame.f_lasti]] == "FOR_ITER"


@lru_cache(maxsize=256)
def _is_peek(code: CodeType, offset: int) -> bool:
    if not {"next", "iter"} <= set(code.co_names):
        return False
    done = [one for one in dis.get_instructions(code) if one.offset <= offset]
    if not done[-1].opname.startswith(("CALL", "PRECALL")):
        return False
    argument = done[: -2 if done[-2].opname == "PRECALL" else -1]
    loads = [i for i, one in enumerate(argument) if one.opname in _LOADS and one.argval == "iter"]
    if not loads:
        return False
    before = [one for one in argument[: loads[-1]] if one.opname != "PUSH_NULL"]
    if not before or before[-1].opname not in _LOADS or before[-1].argval != "next":
        return False
    # This is that very call of iter() if all that has run since has made one value, its argument.
    argument = argument[loads[-1] + 1 :]
    depth = 0
    for one in argument[bool(argument) and argument[0].opname == "PUSH_NULL" :]:
        if (depth := depth + dis.stack_effect(one.opcode, one.arg)) < 1:
            return False
    return depth == 1
