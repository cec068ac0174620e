"""Chart geometry. Every chart is binned, so its size does not depend on the number of samples."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NARROWEST_BAR = 8
_MAP_COLUMNS, _MAP_ROWS, _MAP_CELL = 108, 64, 6
# The least count of each shade, for ever fuller maps.
_SHADE_SCALES = (
    (1, 2, 5, 10, 20, 50),
    (1, 3, 10, 30, 100, 300),
    (1, 5, 20, 100, 500, 2000),
    (1, 10, 100, 1000, 10_000, 100_000),
)
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Axis:
    """Maps `low..high` onto `0..length` pixels."""

    low: float
    high: float
    length: int
    ticks: list[tuple[float, str]]

    def at(self, value: float) -> float:
        return round((float(value) - self.low) / (self.high - self.low) * self.length, 1)


@dataclass(frozen=True)
class Bar:
    left: float
    width: float
    height: float
    count: int
    span: str
    negative: bool


@dataclass(frozen=True)
class Histogram:
    x: Axis
    y: Axis
    bars: list[Bar]


@dataclass(frozen=True)
class Shade:
    path: str
    counts: str


@dataclass(frozen=True)
class DataMap:
    x: Axis
    y: Axis
    shades: list[Shade]


def histogram(values: NDArray[Any], width: int, height: int) -> Histogram:
    """Counts are on a log scale, since the samples of interest are the few in the tails."""
    whole = values.dtype.kind in "iu"
    low, high = float(values.min()), float(values.max())
    if whole:
        low, high = 0, max(high, 4)
    elif high - low <= 1e-5 * abs(high):
        low, high = low - (abs(low) or 1) / 2, high + (abs(high) or 1) / 2
    # Round edges put zero between two bars, so that no bar mixes signs.
    step = max(_round_step((high - low) / width * _NARROWEST_BAR), float(whole))
    first = math.floor(low / step)
    bars = math.floor(high / step) + 1 - first if whole else math.ceil(high / step) - first
    counts = np.zeros(bars, np.int64)
    for start in range(0, len(values), _CHUNK):
        bins = np.floor(values[start : start + _CHUNK].astype(np.float64) / step) - first
        counts += np.bincount(bins.clip(0, bars - 1).astype(np.intp), minlength=bars)

    edges = (first + np.arange(bars + 1)) * step
    shift = 0.5 * whole
    x = _linear_axis(edges[0] - shift, edges[-1] - shift, width, whole)
    y = _count_axis(int(counts.max()), height)

    def bar(left: float, right: float, count: int) -> Bar:
        ends = [left, right - whole]
        span = " to ".join(dict.fromkeys(map(_exact, ends)))
        size = round(width / bars, 1)
        return Bar(x.at(left - shift), size, y.at(math.log10(count)), count, span, left < 0)

    return Histogram(x, y, [bar(edges[i], edges[i + 1], int(n)) for i, n in enumerate(counts) if n])


def data_map(
    variability: NDArray[Any], confidence: NDArray[Any], seen: NDArray[np.bool_]
) -> DataMap:
    shown = seen & np.isfinite(variability) & np.isfinite(confidence)
    widest = max(math.ceil(float(variability.max(where=shown, initial=0)) * 20) / 20, 0.05)
    x = _linear_axis(0, widest, _MAP_COLUMNS * _MAP_CELL)
    y = _linear_axis(0, 1, _MAP_ROWS * _MAP_CELL)
    counts = np.zeros(_MAP_ROWS * _MAP_COLUMNS, np.int64)
    for start in range(0, len(shown), _CHUNK):
        part = start + np.flatnonzero(shown[start : start + _CHUNK])
        column = (variability[part] / widest * _MAP_COLUMNS).clip(0, _MAP_COLUMNS - 1)
        row = ((1 - confidence[part]) * _MAP_ROWS).clip(0, _MAP_ROWS - 1)
        cells = row.astype(np.intp) * _MAP_COLUMNS + column.astype(np.intp)
        counts += np.bincount(cells, minlength=len(counts))

    fullest = int(counts.max())
    scale = next((s for s in _SHADE_SCALES if fullest < 50 * s[-1]), _SHADE_SCALES[-1])
    levels = np.searchsorted(scale, counts, side="right") - 1
    shades = []
    for level, least in enumerate(scale[: levels.max() + 1]):
        rows, columns = np.divmod(np.flatnonzero(levels == level), _MAP_COLUMNS)
        path = "".join(
            f"M{c * _MAP_CELL} {r * _MAP_CELL}h{_MAP_CELL}v{_MAP_CELL}h-{_MAP_CELL}z"
            for r, c in zip(rows, columns, strict=True)
        )
        shades.append(Shade(path, f"{_short(least)}+"))
    return DataMap(x, y, shades)


def _round_step(least: float) -> float:
    """The smallest of 1, 2 or 5 times a power of ten that is at least `least`."""
    unit = 10.0 ** math.floor(math.log10(least))
    return next(m * unit for m in (1, 2, 5, 10) if m * unit >= least * (1 - 1e-9))


def _linear_axis(low: float, high: float, length: int, whole: bool = False) -> Axis:
    step = max(_round_step((high - low) / 7), float(whole))
    multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return Axis(low, high, length, [(k * step, _exact(k * step)) for k in multiples])


def _count_axis(largest: int, length: int) -> Axis:
    # It starts below 1, so that a single sample has a bar.
    high = max(math.log10(largest), 1)
    decades = range(0, int(high) + 1, 1 + int(high) // 6)
    return Axis(-high / 8, high, length, [(d, _short(10**d)) for d in decades])


def _short(round_count: int) -> str:
    thousands = (len(str(round_count)) - 1) // 3
    return f"{round_count // 1000**thousands}{['', 'k', 'M', 'G', 'T'][thousands]}"


def _exact(value: float) -> str:
    """A round number in full, where three digits might make two neighbours look the same."""
    return f"{value:.8g}".replace("-", "\N{MINUS SIGN}")
