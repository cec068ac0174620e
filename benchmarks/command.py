"""The command line that the races share."""

from __future__ import annotations

import argparse
from collections.abc import Collection
from pathlib import Path

from .figures import Row
from .race import Effort


def parse(description: str | None, races: Collection[str]) -> tuple[argparse.Namespace, Effort]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=races, default=list(races))
    parser.add_argument("--data", type=Path, default=Path("benchmarks/data"))
    parser.add_argument("--out", type=Path, default=Path("build/bench"))
    parser.add_argument("--processes", type=int, default=Effort.processes, help="of a contender")
    parser.add_argument("--rounds", type=int, default=Effort.rounds, help="with each process")
    parser.add_argument("--seconds", type=float, default=Effort.seconds, help="of each turn")
    args = parser.parse_args()
    if min(args.processes, args.rounds, args.seconds) <= 0:
        parser.error("--processes, --rounds and --seconds must be positive")
    for folder in (args.data, args.out):
        folder.mkdir(parents=True, exist_ok=True)
    return args, Effort(args.processes, args.rounds, args.seconds)


def show(title: str, row: Row) -> None:
    print(f"{title}:", *(f"{name} {one};" for name, one in row.items()), flush=True)


def verdict(misses: list[str]) -> int:
    for miss in misses:
        print("Missed:", miss)
    return int(bool(misses))
