"""What we should reach in each row."""

from __future__ import annotations

from collections.abc import Iterator

from ..figures import Goal, Result
from .contenders import LIMIT, OURS, is_rival, library_of
from .race import Row, Rows

SHARE_OF_LIMIT = 0.8
#: For warm data that is read as it lies.
_UNCONVERTED = {
    "images": [Goal("ours-parquet", "datasets", 1), Goal("ours-parquet", "litdata", 1)],
    "documents": [Goal("ours-parquet", "datasets-streaming", 4), Goal("ours-arrow", "datasets", 3)],
    "sequences": [
        Goal(f"ours-{packing}", rival, times)
        for packing in ("packed", "seeded", "fitted")
        for rival, times in (("litdata", 2), ("megatron-positions", 25))
    ],
}


def results(row: Row) -> dict[str, Result]:
    """A contender that took one turn is compared with each of the others' turns.

    A rival that beats the bare loop shows the limit to be at least its own rate.
    """
    found = {name: entry.result() for name, entry in row.items() if entry.turns}
    if LIMIT in found:
        bounds = (found[name] for name in found if name == LIMIT or is_rival(name))
        found[LIMIT] = max(bounds, key=lambda one: one.median)
    rounds = max((one.rounds for one in found.values()), default=0)
    return {
        name: Result((one.rates * rounds)[:rounds], one.settings, rounds)
        for name, one in found.items()
    }


def misses(rows: Rows) -> Iterator[str]:
    for kind, places in rows.items():
        for place, row in places.items():
            title, found = f"{kind}, {place}", results(row)
            yield from (f"{title}: {name}: {one.error}" for name, one in row.items() if one.error)
            for name in (name for name in found if library_of(name) == OURS):
                if not row[name].checks["same_batch"]:
                    yield f"{title}: {name} resumed at another batch"
            goals = [Goal(OURS, name, 1) for name in filter(is_rival, found)]
            goals.append(Goal(OURS, LIMIT, SHARE_OF_LIMIT))
            goals += _UNCONVERTED.get(kind, []) if place == "warm" else []
            for goal in goals:
                if goal.name in found and goal.against in found:
                    yield from goal.misses(title, found)
