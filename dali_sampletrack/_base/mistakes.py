"""Recognises the usual slips in loading a state."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

__all__ = ["constructor", "describe"]


def describe(value: Any) -> str:
    """Says what was given in place of a state, and what was probably meant."""
    kind = type(value).__name__
    if isinstance(value, (str, bytes, os.PathLike)):
        return f"a {kind}, {value!r:.80}; if that is a file, load it and pass what it holds"
    if hasattr(value, "state_dict"):
        return f"the {kind} itself; pass its state_dict()"
    if not isinstance(value, Mapping):
        return "None" if value is None else f"a {kind}"
    if format_ := _format_of(value):
        return f"the state of a {value.get('kind') or format_}"
    held = [f"[{key!r}]" for key, item in value.items() if _format_of(item)]
    hint = f"; there is a state under {' and '.join(held)}" if held else ""
    return f"a {kind} with the keys {list(value)!r:.120}{hint}"


def _format_of(value: Any) -> str | None:
    name = value.get("format") if isinstance(value, Mapping) else None
    return name if isinstance(name, str) and name.startswith("dali_sampletrack.") else None


if TYPE_CHECKING:
    from builtins import classmethod as constructor
else:

    class constructor(classmethod):
        """A class method that returns a new object, and says so when called on an instance."""

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            method = super().__get__(instance, owner)
            if instance is None:
                return method

            @functools.wraps(method)
            def warn_and_call(*arguments: Any, **options: Any) -> Any:
                kind = type(instance).__name__
                warnings.warn(
                    f"{method.__name__}() returns a new {kind} and leaves this one as it is; call "
                    f"{kind}.{method.__name__}(...) and keep the result, or pass the result's "
                    "state_dict() to this one's load_state_dict()",
                    stacklevel=2,
                )
                return method(*arguments, **options)

            return warn_and_call
