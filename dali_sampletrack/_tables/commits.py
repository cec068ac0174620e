"""Folds what all ranks have staged into a table's committed values."""

from __future__ import annotations

from functools import partial
from typing import Any

from .._distributed.current import undisturbed
from .contents import Contents, step_lock


def commit(contents: Contents) -> int:
    """Returns the number of non-finite updates, which are left out."""
    return undisturbed(partial(_commit, contents, contents.revision), contents.distributed)


def _commit(contents: Contents, revision: int) -> int:
    """Commits unless that was done since `revision`."""
    with step_lock:
        if contents.revision != revision:
            return 0
        columns, non_finite = contents.exclusively(partial(_folded, contents))
        publish = contents.becoming(columns, None, commits=contents.commits + 1)
        if contents.revision != revision:
            return 0
        publish()
    return non_finite


def _folded(contents: Contents, xp: Any) -> tuple[dict[str, Any], int]:
    merged, non_finite = contents.staging.merge(
        xp, repr(contents), contents.distributed, commit=True
    )
    columns = {name: column.copy() for name, column in contents.columns.items()}
    for part in contents.parts():
        staged = dict(zip(contents.layout.rows, merged(part), strict=True))
        contents.kind.fold(xp, {name: column[part] for name, column in columns.items()}, staged)
    return columns, non_finite
