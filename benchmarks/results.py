"""The throughput figures as tables, as a chart, and against their targets."""

from __future__ import annotations

import os
import platform
import re
import statistics
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from dali_sampletrack._dali.plugin import installed_dali

from .contenders import DEEP, ITERATOR, LIMIT, OURS, PEERS, STOCK, TRACKED, TUNED_LIMIT, Settings
from .workloads import THREADS, Workload


@dataclass
class Result:
    rates: list[float]
    settings: Settings

    @property
    def median(self) -> float:
        return statistics.median(self.rates)

    def __str__(self) -> str:
        spread = (max(self.rates) - min(self.rates)) / 2 / self.median
        return f"{float(f'{self.median:.3g}'):,.{int(self.median < 100)}f} ±{spread:.0%}"


Row = dict[str, Result]


def ratio(row: Row, name: str, to: str) -> float:
    return row[name].median / row[to].median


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


def tables(rows: dict[Workload, Row]) -> str:
    names = [OURS, *PEERS, LIMIT, TUNED_LIMIT]
    ratios = [
        [
            workload.title,
            str(workload.batch_size),
            f"{workload.target:g}x",
            f"{ratio(row, OURS, STOCK):.1f}x",
            f"{ratio(row, OURS, DEEP):.1f}x",
            _against_best_peer(row),
            f"{ratio(row, OURS, LIMIT):.0%}",
            f"{ratio(row, OURS, TUNED_LIMIT):.0%}",
        ]
        for workload, row in rows.items()
    ]
    rates = [[one.title, *(str(row[name]) for name in names)] for one, row in rows.items()]
    settings = [
        [one.title, *(settings_text(row[name].settings) for name in PEERS)]
        for one, row in rows.items()
    ]
    iterators = [
        [name, str(row[name]), f"{ratio(row, name, OURS):.0%}"]
        for row in rows.values()
        for name in (ITERATOR, TRACKED)
        if name in row
    ]
    return "\n".join(
        [
            f"{machine()}\n",
            markdown(
                [
                    "Workload",
                    "Batch",
                    "Target",
                    f"Against {STOCK}",
                    "With a deeper queue",
                    "Against the best peer",
                    "Of the C++ loop",
                    "Of the tuned loop",
                ],
                ratios,
            ),
            markdown(["Samples per second", *names], rates),
            markdown(["Best setting", *PEERS], settings),
            markdown(["3 KB files", "Samples per second", "Of the bare pipeline"], iterators),
        ]
    )


def _against_best_peer(row: Row) -> str:
    best = max(PEERS, key=lambda peer: row[peer].median)
    return f"{ratio(row, OURS, best):.1f}x ({best})"


def settings_text(settings: Settings) -> str:
    parts = [name if value is True else f"{name}={value}" for name, value in settings.items()]
    return ", ".join(parts) or "default"


def misses(rows: dict[Workload, Row]) -> list[str]:
    found = []
    for workload, row in rows.items():
        goals = [(OURS, peer, workload.target if peer in (STOCK, DEEP) else 1) for peer in PEERS]
        if not workload.cold and not workload.rows:
            goals.append((OURS, LIMIT, 0.8))
        if ITERATOR in row:
            goals.append((ITERATOR, OURS, 0.85))
        found += [
            f"{workload.title}: {name} is {ratio(row, name, to):.2f}x {to}, not {goal}x"
            for name, to, goal in goals
            if ratio(row, name, to) < goal
        ]
    return found


def chart(rows: dict[Workload, Row], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    names = [OURS, *(peer for peer in PEERS if peer != DEEP)]
    figure = Figure(figsize=(11, 4.4), layout="constrained")
    panels = list(figure.subplots(2, 4, sharey=True).flat)
    for panel, (workload, row) in zip(panels, rows.items(), strict=False):
        best = {**row, STOCK: max(row[STOCK], row[DEEP], key=lambda result: result.median)}
        ratios = [ratio(best, name, STOCK) for name in names]
        bars = panel.barh(names, ratios, color=["#2a7d4f", "#555555", *["#b5b5b5"] * 4])
        panel.bar_label(bars, [f"{value:.1f}x" for value in ratios], padding=3)
        panel.set_title(workload.title, loc="left", fontweight="bold")
        panel.set(xticks=[], xlim=(0, max(ratios) * 1.22), ylim=(len(names) - 0.4, -0.6))
        panel.spines[["top", "right", "bottom"]].set_visible(False)
        panel.tick_params(length=0)
    for panel in panels[len(rows) :]:
        panel.set_axis_off()
    figure.suptitle(
        f"CPU throughput as a multiple of {STOCK} at its best setting, {THREADS} threads"
    )
    figure.savefig(path, metadata={"Date": None, "Creator": None})
