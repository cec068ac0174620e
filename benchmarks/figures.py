"""Medians with their uncertainty, and tables of them."""

from __future__ import annotations

import os
import platform
import re
import statistics
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from dali_sampletrack._dali.building.release import installed_dali

Settings = dict[str, Any]


def interval(values: list[float], rounds: int) -> tuple[float, float]:
    """The range of the processes' medians, where each has `rounds` values; or of the only one's.

    One process's turns are not independent, so an interval from all turns would be too narrow.
    """
    if len(values) > rounds:
        values = [statistics.median(values[i : i + rounds]) for i in range(0, len(values), rounds)]
    return min(values), max(values)


@dataclass
class Result:
    rates: list[float]
    settings: Settings
    #: How many of them each process has.
    rounds: int = 1

    @property
    def median(self) -> float:
        return statistics.median(self.rates)

    def __str__(self) -> str:
        low, high = interval(self.rates, self.rounds)
        rounded = f"{float(f'{self.median:.3g}'):,.{int(self.median < 100)}f}"
        return f"{rounded} ±{(high - low) / 2 / self.median:.0%}"


Row = dict[str, Result]


class Ratio:
    """Of turns in the same round, which a slow spell of the machine hits alike."""

    def __init__(self, one: Result, other: Result) -> None:
        ratios = [a / b for a, b in zip(one.rates, other.rates, strict=False)]
        self.median = statistics.median(ratios)
        self.low, self.high = interval(ratios, one.rounds)

    def times(self) -> str:
        digits = 2 if self.median < 3 else 1
        return f"{self.median:.{digits}f}x ({self.low:.{digits}f} to {self.high:.{digits}f})"

    def share(self) -> str:
        return f"{self.median:.0%} ({self.low * 100:.0f} to {self.high * 100:.0f})"


@dataclass(frozen=True)
class Goal:
    name: str
    against: str
    least: float
    #: One that will do in its place, where the machine may be what stands in the way.
    or_else: Goal | None = None

    def misses(self, title: str, row: Row) -> list[str]:
        if self.or_else and not self.or_else.misses(title, row):
            return []
        ratio = Ratio(row[self.name], row[self.against])
        miss = f"{title}: {self.name} is {ratio.times()} {self.against}, not {self.least:g}x"
        return [miss] * (ratio.median < self.least)


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    packages = ("torch", "grain", "numpy")
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in packages)
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, Linux "
        f"{platform.release().partition('-')[0]}, Python {platform.python_version()}, "
        f"{installed_dali()}, {versions}"
    )


def markdown(header: list[str], lines: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in [header, ["---"] * len(header), *lines])


def settings_text(settings: Settings) -> str:
    parts = [name if value is True else f"{name}={value}" for name, value in settings.items()]
    return ", ".join(parts) or "default"
