"""What a concatenation makes of its parts' labels."""

from __future__ import annotations

import warnings
from collections.abc import Sequence


def common_classes(parts: Sequence[list[str] | None]) -> list[str] | None:
    """The names, if every part has them and no number has two."""
    if any(names is None for names in parts):
        return None
    return None if _clash(parts) else max(filter(None, parts), key=len)


def warn_of_other_numbering(parts: Sequence[list[str] | None]) -> None:
    if clash := _clash(parts):
        warnings.warn(
            f"the datasets number their classes differently: {clash}. Their labels are kept as "
            "they are; to number them together, make one dataset with files= and labels=",
            stacklevel=3,
        )


def _clash(parts: Sequence[list[str] | None]) -> str | None:
    named = list(filter(None, parts))
    longest = max(named, key=len, default=[])
    for names in named:
        for number, (one, other) in enumerate(zip(names, longest, strict=False)):
            if one != other:
                return f"{number} is both {other!r} and {one!r}"
    return None
