"""The races as small multiples. It has a ground of its own, so it reads alike on any page."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .contenders import LIMIT, OURS, TITLES, is_rival, library_of
from .goals import results
from .kinds import KINDS
from .race import Row, Rows
from .table import COLUMNS

_PLACES = {"warm": "in the page cache", "cold": "from the disk", "s3": "from S3, at 20 ms"}
_GREEN, _GREY, _INK = "#1f7a4d", "#aab0b6", "#24292f"


def _short(rate: float) -> str:
    scale, unit = (1e6, "M") if rate >= 999_500 else (1e3, "k") if rate >= 999.5 else (1, "")
    return f"{rate / scale:.3g}{unit}"


def _rates(row: Row) -> dict[str, float]:
    """Ours, and each rival at the best of its ways, fastest first."""
    rates = {name: entry.result().median for name, entry in row.items() if entry.turns}
    best: dict[str, float] = {}
    for name in sorted(rates, key=rates.__getitem__, reverse=True):
        if name == OURS or is_rival(name):
            best.setdefault(library_of(name), rates[name])
    return best


def _panel(axes: Any, row: Row, height: int) -> None:
    rates = _rates(row)
    names = ["sampletrack" if name == OURS else TITLES[name].strip("`") for name in rates]
    colours = [_GREEN if name == OURS else _GREY for name in rates]
    bars = axes.barh(names, list(rates.values()), 0.72, color=colours)
    ground = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
    axes.bar_label(bars, [*map(_short, rates.values())], padding=3, color=_INK, bbox=ground)
    limit = found[LIMIT].median if LIMIT in (found := results(row)) else 0
    if limit:
        axes.axvline(limit, color=_INK, linestyle=":", linewidth=1)
        words = {"xytext": (-3, 0), "textcoords": "offset points", "ha": "right", "va": "center"}
        axes.annotate(f"limit {_short(limit)}", (limit, height - 1), style="italic", **words)
    axes.set(xticks=[], xlim=(0, 1.2 * max(limit, *rates.values())), ylim=(height - 0.4, -0.6))
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.tick_params(length=0)


def chart(rows: Rows, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    style = {"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9.5, "text.color": _INK}
    matplotlib.rcParams.update(style)
    kinds = [kind for kind in KINDS if kind in rows]
    # The last line is for the limit's label.
    heights = [1 + max(1, *(len(_rates(row)) for row in rows[kind].values())) for kind in kinds]
    figure = Figure(figsize=(9.5, 0.4 + sum(0.19 * n + 0.6 for n in heights)), layout="constrained")
    figure.suptitle("Shuffled samples a second on two cores, each reader at its best", size=12)
    bands = figure.subfigures(len(kinds), squeeze=False, height_ratios=[n + 3 for n in heights])
    for band, kind, height in zip(bands.flat, kinds, heights, strict=True):
        band.suptitle(KINDS[kind].title, x=0.005, ha="left", weight="bold", size=10.5)
        for axes, place in zip(band.subplots(1, len(COLUMNS)), COLUMNS, strict=True):
            if _rates(row := rows[kind].get(place, {})):
                axes.set_title(_PLACES[place], loc="left", size=9.5, pad=3)
                _panel(axes, row, height)
            else:
                axes.set_axis_off()
    figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else {})
