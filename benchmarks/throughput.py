"""Races every contender on every workload, interleaved, and writes a table and a chart."""

from __future__ import annotations

import argparse
import statistics
from contextlib import ExitStack
from pathlib import Path

from . import limit, results
from .contenders import DEEP, STOCK, settings_to_try
from .entrant import Entrant
from .workloads import WORKLOADS, Workload


def race(workload: Workload, data: Path, rounds: int, seconds: float) -> results.Row:
    """Each contender's rates at the setting with the best median."""
    workload.create(data)
    with ExitStack() as stack:
        entrants = []
        for name, settings in settings_to_try(workload):
            entrants.append(Entrant(workload, data, name, settings))
            stack.callback(entrants[-1].stop)
        # A trial turn drops the settings that are behind their contender's best. Those that decide
        # a ratio get the benefit of the doubt.
        trial = {entrant: entrant.measure(seconds) for entrant in entrants}
        for entrant, rate in trial.items():
            best = max(trial[other] for other in trial if other.name == entrant.name)
            if rate < best * (0.75 if entrant.name in (STOCK, DEEP) else 0.9):
                entrants.remove(entrant)
                entrant.stop()
        for turn in range(rounds):
            for entrant in entrants[:: -1 if turn % 2 else 1]:
                entrant.rates.append(entrant.measure(seconds))
    entrants.sort(key=lambda entrant: statistics.median(entrant.rates))
    return {one.name: results.Result(one.rates, one.settings) for one in entrants}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--data", type=Path, default=Path("benchmarks/data"), help="needs 9 GB")
    parser.add_argument("--out", type=Path, default=Path("build/bench"))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.7, help="of each turn")
    args = parser.parse_args()
    for folder in (args.data, args.out):
        folder.mkdir(parents=True, exist_ok=True)
    limit.build(args.data)
    rows = {}
    for workload in (WORKLOADS[key] for key in args.only):
        rows[workload] = row = race(workload, args.data, args.rounds, args.seconds)
        (args.out / "throughput.md").write_text(results.tables(rows))
        print(
            f"{workload.title}:",
            *(f"{name} {one.median:,.0f};" for name, one in row.items()),
            flush=True,
        )
    results.chart(rows, args.out / "throughput.svg")
    print(f"\n{results.tables(rows)}\nWrote throughput.md and throughput.svg to {args.out}")
    misses = results.misses(rows)
    for miss in misses:
        print("Missed:", miss)
    return int(bool(misses))


if __name__ == "__main__":
    raise SystemExit(main())
