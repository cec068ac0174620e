"""The races as Markdown: a summary, and a table for each kind of data."""

from __future__ import annotations

import contextlib
from importlib import metadata

from ..figures import Ratio, machine, markdown
from .contenders import LIMIT, OURS, TITLES
from .goals import SHARE_OF_LIMIT, results
from .kinds import KINDS, PLACES
from .race import Entry, Row, Rows, best_rival

COLUMNS = ("warm", "cold", "s3")
_LEGEND = """\
A cell has samples a second; then seconds to the first batch, seconds to resume, and peak GB of \
anonymous and shared memory; then the settings that won its trials. † resumes by reading half the \
epoch again. A shuffle is *global*; or mixes many *blocks*; or takes *shards* in turn, each \
shuffled; or draws from a *buffer*; or keeps *chunks* whole.
"""
_PACKAGES = (
    *("litdata", "mosaicml-streaming", "zephon", "datasets", "webdataset"),
    *("megatron-core", "tensorstore", "ffcv"),
)


def _rounded(rate: float) -> str:
    return f"{float(f'{rate:.3g}'):,.0f}"


def _seconds(value: float) -> str:
    return f"{value:.2f}" if value < 0.095 else f"{value:.1f}"


def _cell(entry: Entry | None) -> str:
    if entry is None or not entry.turns:
        return "fails" if entry else ""
    lines = [f"**{_rounded(entry.result().median)}**"]
    if checks := entry.checks:
        resume = ">" * (checks["by"] == "unfinished replay") + _seconds(checks["resume"])
        resume += "†" * (checks["by"] != "state")
        first = _seconds(entry.result("first_batch").median)
        lines.append(f"{first}/{resume}/{checks['memory'] / 1e9:.1f}")
    chosen = [
        value if isinstance(value, str) else name if value is True else f"{name}={value}"
        for name, value in entry.chosen.items()
        if value is not None and value is not False
    ]
    return "<br>".join([*lines, ", ".join(chosen)] if chosen else lines)


def _kind(kind: str, places: dict[str, Row]) -> str:
    lines = []
    for name, title in TITLES.items():
        if any(entries := [places.get(place, {}).get(name) for place in COLUMNS]):
            shuffles = [one.shuffle for one in entries if one]
            shuffle = "/".join(shuffles) if len(set(shuffles)) > 1 else shuffles[0]
            lines.append([title, shuffle, *map(_cell, entries)])
    return markdown([KINDS[kind].title, "Shuffle", *map(PLACES.get, COLUMNS)], lines)


def _verdict(row: Row) -> str:
    found, rival, parts = results(row), best_rival(row), []
    if OURS in found and rival:
        times = Ratio(found[OURS], found[rival]).median
        text = f"{times:.{1 + (times < 2)}f}x {TITLES[rival]}"
        parts.append(text if times >= 1 else f"**{text}, which is ahead**")
    if OURS in found and LIMIT in found:
        share = Ratio(found[OURS], found[LIMIT]).median
        parts.append(f"{share:.0%}" if share >= SHARE_OF_LIMIT else f"**{share:.0%}**")
    return "; ".join(parts)


def tables(rows: Rows) -> str:
    versions = []
    for name in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions.append(f"{name} {metadata.version(name)}")
    kinds = [kind for kind in KINDS if kind in rows]
    summary = markdown(
        ["Against the best rival; share of the limit", *map(PLACES.get, COLUMNS)],
        [[KINDS[k].title, *(_verdict(rows[k].get(place, {})) for place in COLUMNS)] for k in kinds],
    )
    setup = ", ".join([machine(), *versions])
    return "\n".join([summary, _LEGEND, *(_kind(k, rows[k]) for k in kinds), f"{setup}.\n"])
