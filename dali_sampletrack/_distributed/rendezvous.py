"""A time-limited meeting of all ranks, through a key-value store.

Rank 0 opens a meeting by publishing a fresh token. Every other rank answers with that token and its
value. The outcome is one key, written once: by rank 0 when it has every answer, or by the first
rank whose time runs out. So the ranks cannot disagree about whether they met. A rank that must see
to a signal calls the meeting off in the same way, and the others wait for the next.

Nothing is counted or remembered between meetings. Keys left by a rank that called alone, or by a
job that was killed and restarted on the same store, carry an old token and are overwritten.
"""

from __future__ import annotations

import hashlib
import json
import time
import uuid
from collections.abc import Iterator, Sequence
from typing import Any, Protocol
from urllib.parse import quote

from .._base import interrupts

_LEAVING_SECONDS = 10.0
_CALLED_OFF = {"called off": True}


class KeyValueStore(Protocol):
    """A key-value store that all ranks share. No method waits for a key."""

    def get(self, key: str) -> str | None: ...

    def set(self, key: str, value: str) -> None: ...

    def claim(self, key: str, value: str) -> str:
        """Atomically sets `key` unless it is set, and returns what it then holds."""

    def delete(self, key: str) -> None: ...


class Rendezvous:
    """One rank's part in one meeting."""

    def __init__(
        self,
        store: KeyValueStore,
        rank: int,
        size: int,
        purpose: str,
        seconds: float,
        advice: str = "",
        names: Sequence[int] | None = None,
    ) -> None:
        """`names` are the job's numbers for the ranks, if only some of its ranks meet."""
        self._names = names or range(size)
        self._store = store
        self._rank = rank
        self._size = size
        self._purpose = purpose
        self._seconds = seconds
        self._advice = advice or "Every rank must make this call."
        self._prefix = f"sampletrack/{quote(purpose, safe='')}"
        if names:
            self._prefix += f"/{hashlib.sha256(repr(names).encode()).hexdigest()[:16]}"
        self._token_key = f"{self._prefix}/token"

    def meet(self, value: Any) -> list[Any]:
        """Returns every rank's value, or raises `TimeoutError`."""
        take_part = self._lead if self._rank == 0 else self._follow
        while (outcome := take_part(value)) == _CALLED_OFF:
            interrupts.give_way()
        if "missing" in outcome:
            others = [self._names[rank] for rank in outcome["missing"] if rank != self._rank]
            fate = f"gave up waiting for {name_ranks(others)}" if others else "came too late"
            raise TimeoutError(
                f"{self._purpose}: rank {self._names[self._rank]} of {self._size} {fate} (the "
                f"limit is {self._seconds:g} s). "
                f"{self._advice} If a rank is only slow, set SAMPLETRACK_TIMEOUT to more seconds."
            )
        interrupts.forbid_restart()
        return list(outcome["values"])

    def _lead(self, value: Any) -> dict[str, Any]:
        json.dumps(value)  # Fails before any other rank is involved.
        token = uuid.uuid4().hex
        self._store.set(self._token_key, token)
        values = [value]
        for _ in _polls(self._seconds):
            while len(values) < self._size and (answer := self._answer(len(values), token)):
                values.append(answer["value"])
            if len(values) == self._size or self._outcome(token) or interrupts.overdue():
                break
        late = {rank: self._answer(rank, token) for rank in range(len(values), self._size)}
        values += [answer["value"] for answer in late.values() if answer]
        missing = [rank for rank, answer in late.items() if not answer]
        failure = _CALLED_OFF if interrupts.overdue() else {"missing": missing}
        outcome = self._decide(token, failure if missing else {"values": values})

        # Rank 0 leaves last, because its process may host the store and may be about to exit.
        reading = list(range(1, self._size))
        for _ in _polls(_LEAVING_SECONDS):
            while reading and not self._answer(reading[-1], token):
                reading.pop()
            if not reading:
                break
        self._store.delete(self._token_key)
        if not reading:
            self._store.delete(self._outcome_key(token))
        return outcome

    def _follow(self, value: Any) -> dict[str, Any]:
        key = self._answer_key(self._rank)
        self._store.set(key, json.dumps({"token": None, "value": value}))
        joined = None
        # Ranks that gave up just before this one were not missing, so look once at half time.
        present: set[int] | None = None
        try:
            for waited in _polls(self._seconds):
                # In this order: a new token proves that the joined meeting's outcome is written.
                token = self._store.get(self._token_key)
                if joined and (outcome := self._outcome(joined)):
                    if outcome != _CALLED_OFF and self._rank not in outcome.get("missing", ()):
                        return outcome
                    joined = None
                    self._store.set(key, json.dumps({"token": None, "value": value}))
                if token and token != joined and not self._outcome(token):
                    joined = token
                    self._store.set(key, json.dumps({"token": token, "value": value}))
                if interrupts.overdue():
                    return self._decide(joined, _CALLED_OFF) if joined else _CALLED_OFF
                if present is None and waited > self._seconds / 2:
                    present = self._followers()

            present = self._followers() | (present or set())
            missing = [rank for rank in range(1, self._size) if rank not in present]
            if not joined:
                return {"missing": [0, *missing]}
            outcome = self._decide(joined, {"missing": missing or [0]})
            if "missing" in outcome and self._store.get(self._token_key) != joined:
                # Rank 0 has left already, so nobody else will remove the key.
                self._store.delete(self._outcome_key(joined))
            return outcome
        finally:
            self._store.delete(key)

    def _followers(self) -> set[int]:
        return {rank for rank in range(1, self._size) if self._store.get(self._answer_key(rank))}

    def _answer(self, rank: int, token: str) -> dict[str, Any] | None:
        answer = self._read(self._answer_key(rank))
        return answer if answer and answer["token"] == token else None

    def _outcome(self, token: str) -> dict[str, Any] | None:
        return self._read(self._outcome_key(token))

    def _decide(self, token: str, proposal: dict[str, Any]) -> dict[str, Any]:
        return dict(json.loads(self._store.claim(self._outcome_key(token), json.dumps(proposal))))

    def _read(self, key: str) -> dict[str, Any] | None:
        text = self._store.get(key)
        return None if text is None else dict(json.loads(text))

    def _answer_key(self, rank: int) -> str:
        return f"{self._prefix}/answer-{rank}"

    def _outcome_key(self, token: str) -> str:
        return f"{self._prefix}/outcome-{token}"


def name_ranks(ranks: Sequence[int]) -> str:
    """Returns "rank 3" or "ranks 1, 2", shortened when there are many."""
    listed = ", ".join(map(str, ranks[:16]))
    if len(ranks) > 16:
        listed += f" and {len(ranks) - 16} more"
    return f"rank {listed}" if len(ranks) == 1 else f"ranks {listed}"


def _polls(seconds: float) -> Iterator[float]:
    """Yields the time waited so far, ever less often, and a last time once `seconds` are over.

    Polling keeps Ctrl-C working, and leaves the store's connection free for the engine's threads.
    """
    start = time.monotonic()
    while True:
        waited = time.monotonic() - start
        yield waited
        if waited >= seconds:
            return
        time.sleep(min(0.0002 + waited / 10, 0.1))
