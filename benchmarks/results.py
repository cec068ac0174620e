"""The throughput figures as tables, and against their targets."""

from __future__ import annotations

from .contenders import (
    DEEP,
    ITERATOR,
    LIMIT,
    MEMMAP,
    OURS,
    PEERS,
    READER,
    STOCK,
    TAKE,
    TORCH,
    TRACKED,
    TUNED_LIMIT,
)
from .figures import Goal, Ratio, Row, machine, markdown, settings_text
from .workloads import Workload


def _fastest(row: Row, names: tuple[str, ...]) -> str:
    return min(
        (name for name in names if name in row), key=lambda x: Ratio(row[OURS], row[x]).median
    )


def _ratios(workload: Workload, row: Row, name: str) -> list[str]:
    stock, best = _fastest(row, (STOCK, DEEP)), _fastest(row, PEERS)
    return [
        workload.title,
        f"{workload.target_of(name == READER):g}x",
        Ratio(row[name], row[stock]).times(),
        f"{Ratio(row[name], row[best]).times()}, {best}" if best != stock else "",
        Ratio(row[name], row[LIMIT]).share(),
    ]


def tables(rows: dict[Workload, Row]) -> str:
    columns = ["Target", f"Against {STOCK}", "Against a faster peer", "Of the C++ loop"]
    ratios = [
        markdown([name, *columns], [_ratios(one, row, name) for one, row in rows.items()])
        for name in (OURS, READER)
    ]
    titles = [f"{one.title}, batch {one.batch_size}" for one in rows]
    rates = [
        [name, *(str(row.get(name, "")) for row in rows.values())]
        for name in (OURS, READER, *PEERS, LIMIT, TUNED_LIMIT)
    ]
    peers = [peer for peer in PEERS if peer not in (MEMMAP, TAKE)]
    settings = [
        [one.title, *(settings_text(row[name].settings) for name in peers)]
        for one, row in rows.items()
    ]
    iterators = [
        [name, str(row[name]), Ratio(row[name], row[OURS]).share()]
        for row in rows.values()
        for name in (ITERATOR, TRACKED)
        if name in row
    ]
    return "\n".join(
        [
            f"{machine()}\n",
            *ratios,
            markdown(["Samples per second", *titles], rates),
            markdown(["Best setting", *peers], settings),
            markdown(["3 KB files", "Samples per second", "Of the bare pipeline"], iterators),
        ]
    )


def _goals(workload: Workload, row: Row) -> list[Goal]:
    goals = []
    for name, peer in ((name, peer) for name in (OURS, READER) for peer in PEERS if peer in row):
        if peer in (STOCK, DEEP):
            near = Goal(name, LIMIT, 0.9) if workload.is_bound_by_memory else None
            goals.append(Goal(name, peer, workload.target_of(name == READER), near))
        elif not workload.rows or peer not in (MEMMAP, TAKE, TORCH):
            goals.append(Goal(name, peer, 1))
        elif name == READER:  # DALI's own cost for each sample puts these beyond any pipeline.
            goals.append(Goal(name, peer, 1 if peer == TAKE else 1.5))
    if not workload.cold and not workload.rows:
        goals += [Goal(READER, LIMIT, 0.8), Goal(OURS, LIMIT, workload.share_of_loop)]
    return goals + [Goal(ITERATOR, OURS, 0.85)] * (ITERATOR in row)


def misses(rows: dict[Workload, Row]) -> list[str]:
    return [
        miss
        for workload, row in rows.items()
        for goal in _goals(workload, row)
        for miss in goal.misses(workload.title, row)
    ]
