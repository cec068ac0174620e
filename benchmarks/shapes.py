"""Races on the shapes that real data has: varying, paired, encoded, deflated, tiny and windowed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from . import command, limit, shape_data
from . import shape_contenders as streams
from .contenders import GRAIN, GRAIN_SETTINGS, MEMMAP, MOST_AHEAD, OURS, READER, STOCK, TAKE
from .figures import Goal, Ratio, Row, Settings, machine, markdown, settings_text
from .inflate_limit import InflateLimit
from .race import Contender, Track, race, rate_of
from .shape_data import Data, checksum

FILE, WEBDATASET, LOAD = "fn.readers.file", "fn.readers.webdataset", "np.load"
TWO_STOCK, BARE, LIMIT = f"two {STOCK}", "our bare pipeline", "the bare loop"

_UNMAPPED = {"dont_use_mmap": True}
_DALI: list[Settings] = [
    {},
    _UNMAPPED,
    {"prefetch_queue_depth": 3},
    *({**_UNMAPPED, "prefetch_queue_depth": depth} for depth in (3, 8)),
]
_NUMPY = [*_DALI[1::2], {**_DALI[3], "cache_header_information": True}, _DALI[4]]
_DEFAULT: list[Settings] = [{}]
_NEAR_LIMIT = Goal(OURS, LIMIT, 0.9)


@dataclass(frozen=True)
class Entry:
    name: str
    stream: Callable[..., streams.Batches]
    settings: Sequence[Settings] = tuple(_DEFAULT)


@dataclass(frozen=True)
class Race:
    title: str
    data: Data
    batch_size: int
    entries: list[Entry]
    goals: list[Goal]
    #: How many outputs the checksums cover.
    fields: int = 1
    #: Decoding takes so long that a turn must be longer, and an epoch would be too long.
    is_slow: bool = False
    #: A bare loop, from the folder and the batch size.
    loop: Callable[[Path, int], Any] | None = None


def _ours(opener: streams.Opener) -> Entry:
    return Entry(OURS, partial(streams.ours, opener))


def _reader(opener: streams.Opener, pad: bool = False) -> Entry:
    return Entry(READER, partial(streams.reader, opener, pad=pad))


_STOCK = Entry(STOCK, partial(streams.stock_numpy, ["*.npy"]), _NUMPY)
_TWO_STOCK = Entry(TWO_STOCK, partial(streams.stock_numpy, ["*_x.npy", "*_y.npy"]), _NUMPY)

RACES = {
    "varying": Race(
        "3 KB files of varying shape",
        shape_data.VARYING,
        256,
        [_ours(streams.arrays), _STOCK, _reader(streams.arrays, pad=True)],
        [Goal(OURS, STOCK, 3.5)],
    ),
    "pairs": Race(
        "Pairs of a 3 KB file and a label file",
        shape_data.PAIRS,
        256,
        [_ours(streams.pairs), _TWO_STOCK, _reader(streams.pairs)],
        [Goal(OURS, TWO_STOCK, 4.5)],
        fields=2,
    ),
    "encoded": Race(
        "Encoded files of 60 to 160 KB",
        shape_data.ENCODED,
        64,
        [_ours(streams.photos), Entry(FILE, streams.stock_file, _DALI)],
        [Goal(OURS, FILE, 2.5, _NEAR_LIMIT)],
        loop=limit.PhotoLimit,
    ),
    "decoded": Race(
        "The same, decoded and resized",
        shape_data.ENCODED,
        64,
        [Entry(OURS, streams.ours_decoded), Entry(FILE, streams.stock_decoded, _DALI[:4])],
        [Goal(OURS, FILE, 1)],
        is_slow=True,
    ),
    "tars": Race(
        "The same in WebDataset tars",
        shape_data.TARS,
        64,
        [_ours(streams.tars), Entry(WEBDATASET, streams.stock_webdataset, _DALI)],
        [Goal(OURS, WEBDATASET, 2, _NEAR_LIMIT)],
        loop=limit.PhotoLimit,
        fields=2,
    ),
    "padded": Race(
        "Packed 3 KB samples through pad=",
        shape_data.PACKED,
        256,
        [
            Entry(OURS, streams.ours_padded),
            Entry(BARE, partial(streams.ours, streams.stack)),
            _reader(streams.stack, pad=True),
        ],
        [Goal(OURS, BARE, 0.8)],
    ),
    "deflated": Race(
        "Deflated .npz files of 32 KB",
        shape_data.DEFLATED,
        64,
        [_ours(streams.archives), Entry(LOAD, streams.np_load), _reader(streams.archives)],
        [Goal(OURS, LOAD, 7, _NEAR_LIMIT)],
        loop=InflateLimit,
    ),
    "cached": Race(
        "3 KB files of varying shape, from cache=",
        shape_data.VARYING,
        256,
        [Entry(OURS, streams.ours_cached), _STOCK],
        [Goal(OURS, STOCK, 10)],
    ),
    "tiny": Race(
        "64-byte rows",
        shape_data.TINY_ROWS,
        4096,
        [
            _reader(streams.stack),
            Entry(MEMMAP, streams.memmap),
            Entry(TAKE, partial(streams.memmap, take=True)),
            _ours(streams.stack),
        ],
        [Goal(READER, MEMMAP, 2.5), Goal(READER, TAKE, 1.3)],
    ),
    "windows": Race(
        "Windows of 1,025 tokens",
        shape_data.TOKENS,
        256,
        [
            _reader(streams.windows),
            Entry(MEMMAP, streams.memmap),
            _ours(streams.windows),
            Entry(GRAIN, streams.grain, GRAIN_SETTINGS),
        ],
        [Goal(READER, MEMMAP, 1), Goal(READER, GRAIN, 1)],
    ),
}


class _Stream:
    def __init__(self, race: Race, folder: Path, entry: Entry, settings: Settings) -> None:
        self._race, self._sums = race, np.load(shape_data.sums_of(folder))
        self._batches = entry.stream(folder, race.batch_size, **settings)
        if entry.name == READER:
            self._drained = MOST_AHEAD
        else:
            self._drained = 3 if race.is_slow else settings.get("prefetch_queue_depth", 4) + 6
        # An epoch fills whatever it keeps: a cache, headers, or a mapping's page tables.
        keeps = (
            entry.name not in (STOCK, TWO_STOCK, LOAD, GRAIN)
            or "cache_header_information" in settings
        )
        self._warm_up = len(self._sums) // race.batch_size if keeps and not race.is_slow else 0

    def verify(self) -> None:
        for _ in range(self._warm_up):
            next(self._batches)
        found = []
        for _ in range(2):
            outputs: list[Any] = list(next(self._batches))[: self._race.fields]
            found += [checksum(*(one[i] for one in outputs)) for i in range(len(outputs[0]))]
        is_full = len(found) == 2 * self._race.batch_size
        # Two batches may be from two epochs.
        if (
            not is_full
            or len(set(found)) < 0.9 * len(found)
            or not np.isin(found, self._sums).all()
        ):
            raise RuntimeError("the batches are not full of the dataset's samples")

    def measure(self, seconds: float) -> float:
        seconds *= 4 if self._race.is_slow else 1
        return self._race.batch_size * rate_of(self._batches, seconds, self._drained)


def _table(rows: dict[str, Row]) -> str:
    header = ["Workload", "Batch", "Against", "Its best setting", "Its samples per second"]
    header += [OURS, READER, "Target"]
    lines = []
    for key, row in rows.items():
        for goal in (one for own in RACES[key].goals for one in (own, own.or_else) if one):
            peer = row[goal.against]
            ours = [
                Ratio(row[name], peer).times() if name in row else "" for name in (OURS, READER)
            ]
            target = f"{goal.least:g}x" + f" for {READER}" * (goal.name == READER)
            about = [RACES[key].title, f"{RACES[key].batch_size:,}", goal.against]
            lines.append([*about, settings_text(peer.settings), str(peer), *ours, target])
    return f"{machine()}\n\n{markdown(header, lines)}"


def main() -> int:
    args, effort = command.parse(__doc__, RACES)
    rows, misses = {}, []
    for key in args.only:
        one = RACES[key]
        folder = one.data.create(args.data)
        contenders = [
            Contender(
                entry.name,
                settings,
                partial(_Stream, one, folder, entry, settings),
                decides=entry.name != GRAIN,
            )
            for entry in one.entries
            for settings in entry.settings
        ]
        if one.loop:
            limit.build(args.data)
            contenders.append(Contender(LIMIT, {}, partial(one.loop, folder, one.batch_size)))
        shape_data.warm(folder)
        rows[key] = race(contenders, Track(before_round=partial(shape_data.warm, folder)), effort)
        command.show(one.title, rows[key])
        misses += [miss for goal in one.goals for miss in goal.misses(one.title, rows[key])]
        (args.out / "shapes.md").write_text(_table(rows))
    print(f"\n{_table(rows)}")
    return command.verdict(misses)


if __name__ == "__main__":
    raise SystemExit(main())
