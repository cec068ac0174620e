"""The time and the memory that the indexes of packed sequences take."""

from __future__ import annotations

import os
import statistics
import tempfile
from pathlib import Path

from .figures import markdown
from .parts import Report, parse_arguments, report
from .sequences_turn import create, start
from .turns import take

PACKINGS = {"End to end": (True, None), "With `seed`": (True, 0), "Fitted": (False, None)}
#: The documents to start with, by `split`.
COUNTS = {True: 100_000_000, False: 10_000_000}
MOST_FIRST_SECONDS, MOST_LATER_SECONDS, MOST_BYTES = 10, 1, 16


def _start(data: Path, rounds: int) -> Report:
    lines, misses = [], []
    for title, (split, seed) in PACKINGS.items():
        count, firsts, laters = COUNTS[split], [], []
        for _ in range(rounds):
            with tempfile.TemporaryDirectory(dir=data) as os.environ["XDG_CACHE_HOME"]:
                firsts.append(take(start, data, count, split, seed))
                laters.append(take(start, data, count, split, seed))
                kept = Path(os.environ["XDG_CACHE_HOME"]).rglob("index")
                on_disk = sum(path.stat().st_size for path in kept) / count
        first, later = (statistics.median(t.first_batch for t in own) for own in (firsts, laters))
        memory = max(turn.peak_memory for turn in firsts) / count
        cells = f"{first:.1f} s", f"{memory:.1f}", f"{on_disk:.1f}", f"{later:.2f} s"
        lines.append([title, f"{count:,}", *cells])
        is_missed = first > MOST_FIRST_SECONDS or later > MOST_LATER_SECONDS
        misses += [", ".join(lines[-1])] * (is_missed or (split and memory > MOST_BYTES))
    header = ["Packing", "Documents", "First start", "Peak bytes each", "Kept bytes each", "Later"]
    return markdown(header, lines), misses


PARTS = {"start": _start}


def main() -> int:
    args = parse_arguments(__doc__, list(PARTS), "needs 5 GB")
    create(data := args.data.resolve() / "sequences", list(COUNTS.values()))
    reports = (PARTS[name](data, args.rounds) for name in args.only)
    return report(args.out / "sequences.md", reports)


if __name__ == "__main__":
    raise SystemExit(main())
