"""One row's race: trials choose the settings, and then all take turns in alternating order."""

from __future__ import annotations

import mmap
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np

from ..figures import Result, Settings, settings_text
from ..workloads import read_through
from . import data, turn
from .contenders import IMPORTS, LIMIT, Contender, is_rival, library_of
from .processes import Library, TurnError
from .stream import Job


@dataclass
class Entry:
    """All that is known of one contender in one row."""

    settings: Settings = field(default_factory=dict)
    #: Those that were tried at more than one value.
    chosen: Settings = field(default_factory=dict)
    shuffle: str = ""
    trials: list[dict[str, Any]] = field(default_factory=list)
    turns: list[dict[str, float]] = field(default_factory=list)
    #: What its first turn and the resumed one found.
    checks: dict[str, Any] = field(default_factory=dict)
    error: str = ""
    seconds: float = 0  # that all of this took

    def result(self, figure: str = "rate") -> Result:
        return Result([one[figure] for one in self.turns], self.settings, len(self.turns))


Row = dict[str, Entry]
#: By kind and place.
Rows = dict[str, dict[str, Row]]


@cache
def library(name: str) -> Library:
    return Library(IMPORTS[name])


def _touch_free_memory() -> None:
    """A virtual machine's host takes free memory back, and is slow to return it.

    Otherwise a turn's rate would depend on how much the turn before it had freed.
    """
    with mmap.mmap(-1, 5 << 29, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        np.frombuffer(memory, np.uint8)[:: mmap.PAGESIZE] = 1


@dataclass
class _Runner:
    job: Job
    contender: Contender
    entry: Entry
    seconds: float

    def _run(
        self, work: Any, settings: Settings, *rest: Any, state: Any = None, watched: bool = False
    ) -> dict[str, Any]:
        job = replace(self.job, state=state)
        shutil.rmtree(job.scratch, ignore_errors=True)
        job.scratch.mkdir()
        files = data.files(job.data, job.kind, settings["form"])
        (read_through if job.linked else data.evict)(files)
        if job.place != "warm":
            _touch_free_memory()
        bound = partial(work, partial(self.contender.open, **settings), job, *rest)
        return library(library_of(self.contender.name)).run(bound, watched)

    def _timed(self, settings: Settings, seconds: float, saving: bool = False) -> dict[str, Any]:
        files = data.files(self.job.data, self.job.kind, settings["form"])
        stored = sum(path.stat().st_size for path in files)
        return self._run(turn.timed, settings, seconds, stored, saving, watched=saving)

    def _trial(self, settings: Settings) -> float:
        trials = self.entry.trials
        if not any(one["settings"] == settings for one in trials):
            try:
                found = self._timed(settings, self.seconds / 2)
            except TurnError as error:
                print(f"{self.contender.name} fails with {settings_text(settings)}: {error}")
                found = {"rate": 0, "error": str(error).strip().splitlines()[-1]}
            trials.append({"settings": settings, **found})
            tried = f"{self.contender.name}, {settings_text(settings)}"
            print(f"  Trial of {tried}: {found['rate']:,.0f}", flush=True)
        return next(one["rate"] for one in trials if one["settings"] == settings)

    def prepare(self) -> None:
        """Settings are tried one argument at a time, on top of the best so far."""
        entry, choices = self.entry, self.contender.choices
        varied = [name for name, values in choices.items() if len(values) > 1]
        if entry.settings.keys() != choices.keys():
            entry.trials, best = [], {name: values[0] for name, values in choices.items()}
            if varied and self.job.place == "warm":
                # In a virtual machine, the first process to map pages that were just read is slow.
                with suppress(TurnError):
                    self._timed(best, self.seconds / 2)
            for name in varied:
                best = max(({**best, name: value} for value in choices[name]), key=self._trial)
            entry.settings = best
        entry.chosen = {name: entry.settings[name] for name in varied}
        entry.shuffle = self.contender.shuffle_with(entry.settings)

    def take_turn(self) -> None:
        """The first is checked, has its memory watched, and is resumed."""
        entry, is_cold = self.entry, self.job.place == "cold"
        is_checked = not entry.turns and self.contender.name != LIMIT
        saved = self._timed(entry.settings, self.seconds, saving=is_checked and not is_cold)
        entry.turns.append({name: saved.pop(name) for name in ("rate", "first_batch")})
        who = f"{self.job.kind}, {self.job.place}, {self.contender.name}"
        print(f"{who}: {entry.turns[-1]['rate']:,.0f} a second", flush=True)
        if not is_checked:
            return
        if is_cold:
            saved = self._run(turn.halfway, entry.settings, self.seconds / 2, watched=True)
        resumed = self._run(turn.resumed, entry.settings, state=saved.pop("state"))
        is_exact = saved.pop("next") == resumed.pop("next", None)
        entry.checks = {**saved, **resumed, "same_batch": is_exact}

    def attempt(self, step: Any) -> None:
        """One contender's failure is a miss, and does not cost the others their figures."""
        began = time.perf_counter()
        try:
            step(self)
        except TurnError as error:
            print(f"{self.contender.name} fails: {error}")
            self.entry.error, self.entry.turns = str(error).strip().splitlines()[-1], []
        self.entry.seconds += time.perf_counter() - began


def best_rival(row: Row) -> str | None:
    rivals = [name for name, entry in row.items() if is_rival(name) and entry.turns]
    return max(rivals, key=lambda name: row[name].result().median, default=None)


def race(job: Job, contenders: list[Contender], row: Row, rounds: int, seconds: float) -> None:
    """It replaces the contenders' entries in `row`, but keeps the settings that those have.

    A rival at under half the speed of the best rival takes only one turn.
    """
    runners = []
    for one in contenders:
        kept = row.get(one.name, Entry())
        row[one.name] = Entry(kept.settings, trials=kept.trials)
        runners.append(_Runner(job, one, row[one.name], seconds))
        runners[-1].attempt(_Runner.prepare)
    for number in range(rounds):
        best = best_rival(row) if number else None
        least = row[best].result().median / 2 if best else 0
        for one in runners[:: (-1) ** number]:
            if one.entry.error:
                continue
            if not (least and is_rival(one.contender.name) and one.entry.result().median < least):
                one.attempt(_Runner.take_turn)
