"""Contenders take short turns, each in a process of its own that is idle between them."""

from __future__ import annotations

import gc
import multiprocessing
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, Protocol

from .figures import Result, Row, Settings

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["nvidia.dali", "torch", "dali_sampletrack"])


class Subject(Protocol):
    def verify(self) -> None: ...

    def measure(self, seconds: float) -> float:
        """Samples a second."""


@dataclass(frozen=True)
class Contender:
    name: str
    settings: Settings
    make: Callable[[], Subject]
    #: Whether a target is measured against it, which gives it more trials and turns.
    decides: bool = True


@dataclass(frozen=True)
class Effort:
    #: A process can be lucky for its whole life, in its threads' cores or its pages.
    processes: int = 4
    rounds: int = 5  # with each
    seconds: float = 0.25  # of a turn


def rate_of(batches: Iterator[Any], seconds: float, drained: int, most: int = 1 << 62) -> float:
    """Batches a second. What was read ahead is `drained` first, so nobody has a lead."""
    for _ in range(drained):
        next(batches)
    start, steps = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds and steps < most:
        next(batches)
        steps += 1
    return steps / elapsed


def _serve(pipe: Connection, make: Callable[[], Subject]) -> None:
    # The loaders' workers start as they would in a user's script.
    multiprocessing.set_start_method("fork", force=True)
    subject = make()
    subject.verify()
    pipe.send(None)
    while seconds := pipe.recv():
        pipe.send(subject.measure(seconds))
    del subject
    gc.collect()


class _Entrant:
    def __init__(self, contender: Contender) -> None:
        self.contender = contender
        self._pipe, theirs = _CONTEXT.Pipe()
        self._process = _CONTEXT.Process(target=_serve, args=(theirs, contender.make))
        self._process.start()
        theirs.close()
        self._receive()

    def _receive(self) -> Any:
        try:
            return self._pipe.recv()
        except EOFError:
            one = self.contender
            raise RuntimeError(f"{one.name} {one.settings} failed; see above") from None

    def measure(self, seconds: float) -> float:
        self._pipe.send(seconds)
        rate = float(self._receive())
        time.sleep(0.05 if self.contender.decides else 0.2)  # Its prefetching comes to rest.
        return rate

    def close(self) -> None:
        if self._process.is_alive():
            self._pipe.send(None)
            self._process.join(10)
            self._process.kill()


@dataclass(frozen=True)
class Track:
    """What comes before each round, and before each turn."""

    before_round: Callable[[], None] = lambda: None
    before_turn: Callable[[], None] = lambda: None

    def run(
        self, contenders: Sequence[Contender], rounds: int, seconds: float
    ) -> list[list[float]]:
        with ExitStack() as stack:
            entrants = [stack.enter_context(closing(_Entrant(one))) for one in contenders]
            rates: dict[_Entrant, list[float]] = {one: [] for one in entrants}
            for turn in range(rounds):
                self.before_round()
                for entrant in entrants[:: -1 if turn % 2 else 1]:
                    self.before_turn()
                    rates[entrant].append(entrant.measure(seconds))
        return list(rates.values())


def _best_setting(settings: list[Contender], track: Track, seconds: float) -> Contender:
    if len(settings) == 1:
        return settings[0]
    trials = track.run(settings, 3 if settings[0].decides else 1, seconds)
    return max(zip(settings, trials, strict=True), key=lambda pair: sum(pair[1]))[0]


def race(contenders: Sequence[Contender], track: Track, effort: Effort) -> Row:
    """Each contender's rates at its best setting. The trials that choose it do not count."""
    names = dict.fromkeys(one.name for one in contenders)
    best = [
        _best_setting([one for one in contenders if one.name == name], track, effort.seconds)
        for name in names
    ]
    row = {one.name: Result([], one.settings, effort.rounds) for one in best}
    for process in range(effort.processes):
        running = [one for one in best if one.decides or process == 0]
        turns = track.run(running, effort.rounds, effort.seconds)
        for one, rates in zip(running, turns, strict=True):
            row[one.name].rates += rates
    return row
