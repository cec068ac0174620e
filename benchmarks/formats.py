"""Parquet, Arrow, Zarr and HDF5 where they lie: against bare decoders, cached, and opening."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from .far_storage import BUCKET, slow_s3
from .figures import Ratio, Result, markdown
from .formats_data import LINKS, create
from .formats_turn import by_h5py, by_pyarrow, ours, sampled
from .parts import Report, parse_arguments, report
from .turns import Turn, take

FORMATS = {
    ("images", "parquet"): "110 KB images in Parquet",
    ("documents", "parquet"): "Documents in Snappy Parquet",
    ("documents", "arrow"): "The same from `save_to_disk`",
    ("rows", "zarr"): "32 KB rows in Zstd Zarr",
    ("rows", "h5"): "32 KB rows in gzip HDF5",
}
#: Libraries that only decode, with the least that we should reach as a multiple of each.
DECODERS = {
    ("documents", "parquet"): ("pyarrow, with no shuffle", by_pyarrow, 0.7),
    ("rows", "h5"): ("h5py by whole chunks", by_h5py, 1.7),
}
SHARE_OF_A_PACK, MOST_OPENING_SECONDS, MOST_REQUESTS = 0.8, 2, 2
# The open blocks, what is decoded ahead of them, and the libraries.
MOST_MEMORY = (2 << 30) + (256 << 20) + (512 << 20)


def _result(turns: list[Turn], member: str = "rate") -> Result:
    return Result([getattr(turn, member) for turn in turns], {}, len(turns))


def _speed(data: Path, rounds: int) -> Report:
    lines, misses = [], []
    for (kind, ending), (name, decoder, goal) in DECODERS.items():
        title, theirs = FORMATS[kind, ending], partial(take, decoder, data, kind)
        trials = {count: theirs(processes=count).rate for count in (1, 2)}
        count = max(trials, key=trials.__getitem__)
        every = [(take(ours, data, kind, ending), theirs(processes=count)) for _ in range(rounds)]
        own, other = (list(turns) for turns in zip(*every, strict=True))
        first = f"{statistics.median(turn.first_batch for turn in own):.1f} s"
        ratio = Ratio(_result(own), _result(other))
        cells = [title, str(_result(own)), str(_result(own, "whole_epoch")), first]
        lines.append([*cells, f"{name} ({count} at once)", str(_result(other)), ratio.times()])
        if ratio.median < goal:
            misses.append(f"{title}: {ratio.times()} {name}, not {goal}x")
    header = ["Data", "Samples a second", "Whole epoch", "First batch", "Rival", "Its rate", "Ours"]
    return markdown(header, lines), misses


def _cache(data: Path, rounds: int) -> Report:
    lines, misses = [], []
    for (kind, ending), title in FORMATS.items():
        with tempfile.TemporaryDirectory(dir=data) as cache:
            every = [
                [take(sampled, data, kind, *way) for way in ((ending, cache), ("pack", None))]
                for _ in range(rounds)
            ]
        own, pack = (_result(list(turns)) for turns in zip(*every, strict=True))
        lines.append([title, str(own), str(pack), Ratio(own, pack).share()])
        if Ratio(own, pack).median < SHARE_OF_A_PACK:
            misses.append(f"{title}: a warm cache gives {Ratio(own, pack).share()} of a pack")
    return markdown(["Under a sampler", "From a warm cache", "A pack", "Share"], lines), misses


def _memory(data: Path, _rounds: int) -> Report:
    lines, misses = [], []
    for kind, ending in _DECODED:
        title = FORMATS[kind, ending]
        peaks = [take(ours, data, kind, ending, n * LINKS[kind]).peak_memory for n in (1, 10)]
        lines.append([title, *(f"{peak / 1e9:.2f} GB" for peak in peaks)])
        if max(peaks) > MOST_MEMORY:
            misses.append(f"{title}: it takes {max(peaks) / 1e9:.2f} GB")
    return markdown(["Peak memory", "That data", "Ten times it"], lines), misses


_DECODED = (("documents", "parquet"), ("rows", "zarr"))
_OPENING = """if True:
    import sys, time, dali_sampletrack as st
    from benchmarks.far_storage import counts
    began = time.perf_counter()
    st.Dataset.from_parquet(sys.argv[1])
    print(time.perf_counter() - began, counts().total() if "://" in sys.argv[1] else 0)"""


def _opening(data: Path, _rounds: int) -> Report:
    def open_from(place: str, environment: dict[str, str]) -> list[float]:
        output = subprocess.check_output([sys.executable, "-c", _OPENING, place], env=environment)
        return [*map(float, output.split())]

    local = open_from(str(data / "many"), dict(os.environ))[0]
    with tempfile.TemporaryDirectory() as build, slow_s3(Path(build), data / "many") as s3:
        far, requests = open_from(f"s3://{BUCKET}", s3)
    line = ["1,000 Parquet files", f"{local:.2f} s", f"{far:.2f} s", f"{requests / 1000:.2f}"]
    misses = [f"1,000 files open in {local:.2f} s"] * (local > MOST_OPENING_SECONDS)
    misses += [f"A file takes {line[-1]} requests to open"] * (requests > 1000 * MOST_REQUESTS)
    return markdown(["Opening", "A disk", "A bucket", "Requests a file"], [line]), misses


PARTS = {"speed": _speed, "cache": _cache, "memory": _memory, "opening": _opening}


def main() -> int:
    args = parse_arguments(__doc__, list(PARTS), "needs 5 GB")
    os.environ["HF_HUB_OFFLINE"] = "1"
    create(data := args.data.resolve() / "formats")
    return report(args.out / "formats.md", (PARTS[name](data, args.rounds) for name in args.only))


if __name__ == "__main__":
    raise SystemExit(main())
