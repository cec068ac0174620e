"""Races other readers on the same samples: warm, cold, and from a slow S3 on loopback.

Each contender reads its own format, at the best of its settings, and hands the main process
shuffled batches. The machine's limit is measured beside them.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from ..far_storage import slow_s3
from ..parts import report
from . import check, data, limits
from .chart import chart
from .contenders import IMPORTS, TITLES, Contender, contenders, library_of
from .goals import misses
from .kinds import KINDS, PLACES
from .processes import Library, TurnError, isolate
from .race import Entry, Rows, race
from .stream import Job
from .table import tables


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("benchmarks/data"), help="needs 20 GB")
    parser.add_argument("--out", type=Path, default=Path("build/bench"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="of each turn")
    parser.add_argument(
        "--only",
        nargs="+",
        default=[],
        choices=[*KINDS, *PLACES, *TITLES],
        metavar="NAME",
        help="kinds, places and contenders: %(choices)s. The other figures, and all the settings, "
        "are kept from races.json in --out",
    )
    parser.add_argument("--trials", action="store_true", help="choose those settings again")
    args = parser.parse_args()
    if min(args.rounds, args.seconds) <= 0:
        parser.error("--rounds and --seconds must be positive")
    return args


def _entrants(only: list[str]) -> dict[tuple[str, str], list[Contender]]:
    kinds, places, names = (
        [name for name in every if name in only] or list(every) for every in (KINDS, PLACES, TITLES)
    )
    absent = [
        name
        for name, modules in IMPORTS.items()
        if not all(find_spec(module.partition(".")[0]) for module in modules)
    ]
    if lacking := [name for name in names if library_of(name) in absent]:
        print(f"Not installed, and left out: {', '.join(lacking)}. `make bench` installs them.")
    wanted = set(names) - set(lacking)
    every = {
        (kind, place): [one for one in contenders(kind, place) if one.name in wanted]
        for kind in kinds
        for place in places
    }
    return {row: some for row, some in every.items() if some}


def _forms(some: list[Contender]) -> list[str]:
    return sorted({form for one in some for form in one.choices["form"]})


def _create(folder: Path, entrants: dict[tuple[str, str], list[Contender]]) -> None:
    (folder / "linked").mkdir(parents=True, exist_ok=True)
    limits.library(folder)
    writer = Library(())
    for (kind, _), some in entrants.items():
        check.write_checksums(folder, kind)
        for form in (form for form in _forms(some) if not data.exists(folder, kind, form)):
            print(f"Writing {kind} as {form}", flush=True)
            try:
                writer.run(partial(data.create, folder, kind, form), seconds=600)
            except TurnError as error:  # Its readers will fail, and be listed as misses.
                print(error)


def _load(path: Path) -> Rows:
    return {
        kind: {place: {n: Entry(**one) for n, one in row.items()} for place, row in places.items()}
        for kind, places in json.loads(path.read_text()).items()
    }


def main() -> int:
    args = _arguments()
    isolate()
    folder, raw = args.data.resolve() / "races", args.out / "races.json"
    os.environ.update(
        HOME=str(folder / "kept"),
        XDG_CACHE_HOME=str(folder / "kept"),  # Indexes that are built once stay between turns.
        HF_HOME=str(folder / "scratch/huggingface"),
        HF_HUB_OFFLINE="1",
        HF_DATASETS_DISABLE_PROGRESS_BARS="1",
        ZEPHON_CATALOG_DIR=str(folder / "kept/zephon"),
        TMPDIR="/dev/shm",
        PYTHONWARNINGS="ignore",
    )
    _create(folder, entrants := _entrants(args.only))
    rows = _load(raw) if args.only and raw.exists() else {}
    with slow_s3(args.out, folder / "linked") as environment:
        os.environ.clear()
        # Mosaic and Zephon take the endpoint under another name.
        os.environ.update(
            environment, S3_ENDPOINT_URL=environment["AWS_ENDPOINT_URL"], AWS_ALLOW_HTTP="1"
        )
        for (kind, place), some in entrants.items():
            row = rows.setdefault(kind, {}).setdefault(place, {})
            for one in some if args.trials else ():
                row.pop(one.name, None)
            for form in _forms(some) if place == "warm" else ():
                # How a file came into the page cache sets the size of its pages there.
                data.evict(data.files(folder, kind, form))
            race(Job(folder, kind, place), some, row, args.rounds, args.seconds)
            raw.write_text(json.dumps(rows, default=asdict, indent=1))
    shutil.rmtree(folder / "scratch", ignore_errors=True)
    if rows:
        chart(rows, args.out / "races.svg")
    return report(args.out / "races.md", [(tables(rows), list(misses(rows)))])


if __name__ == "__main__":
    raise SystemExit(main())
