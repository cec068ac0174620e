"""Requests to one bucket, tried again until they succeed or their time is up."""

from __future__ import annotations

import asyncio
import os
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import Any, TypeVar

from .connection import Clients, Connection
from .faults import SHORT, UNTRUSTED, Failure, Fault, NoCredentials, Refusal, diagnose
from .plain import MOST_IN_FLIGHT
from .wire import Answer, Entry, Permit, Status, tag_of

T = TypeVar("T")

# A server that has never answered is more likely misnamed than busy.
_FIRST_CONTACT_SECONDS = 10
# More would only share the link, so that the first blocks came as late as the last.
_LARGE_BYTES, _MOST_LARGE_IN_FLIGHT = 2 << 20, 64
#: The least time between two permits.
_PERMIT_SECONDS = 1
_TIME_LIMIT = "SAMPLETRACK_CLOUD_TIMEOUT"


def time_limit() -> float:
    text = os.environ.get(_TIME_LIMIT) or "120"
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < 1e9:
        raise Refusal(f"{_TIME_LIMIT}={text} is not a number of seconds above 0")
    return float(text)


def entry_of(meta: Any) -> Entry:
    return Entry(meta["path"], meta["size"], tag_of(meta["e_tag"], meta["last_modified"]))


async def _get(store: Any, key: str, offset: int, length: int) -> Answer:
    try:
        result = await store.get_async(key, options={"range": (offset, offset + length)})
        meta, body = result.meta, await result.bytes_async()
    except Exception as error:
        if diagnose(error).status != 416:  # The object ends before the range starts.
            raise
        try:
            meta, body = await store.head_async(key), b""
        except FileNotFoundError:
            return Answer(Status.MISSING)
    else:
        if len(body) != min(length, meta["size"] - offset):
            raise Failure(SHORT)
    _, size, etag = entry_of(meta)
    return Answer(Status.DONE, body, size, etag)


class Bucket:
    def __init__(self, scheme: str, name: str) -> None:
        self._limit = time_limit()
        self._connection = Connection(scheme, name, self._limit)
        self._places = asyncio.Semaphore(MOST_IN_FLIGHT)
        self._large_places = asyncio.Semaphore(_MOST_LARGE_IN_FLIGHT)
        self._has_answered = self._has_read = False
        self._permitted_at = 0.0
        #: When a request last succeeded.
        self.heard_at = 0.0
        #: The server's latest answer to any request that failed, and when it came.
        self._complaint, self._complained_at = "", 0.0

    async def permit(self) -> Permit | None:
        """Only once obstore has read, since it must trust the server if it is to take over."""
        if not self._has_read or time.monotonic() < self._permitted_at + _PERMIT_SECONDS:
            return None
        self._permitted_at = time.monotonic()
        try:
            return (await self._connection.clients()).permit
        except (Refusal, NoCredentials):
            return None

    async def get(self, key: str, offset: int, length: int) -> Answer:
        async def ask(clients: Clients) -> Answer:
            async with self._large_places if length > _LARGE_BYTES else nullcontext():
                try:
                    answer = await _get(clients.reading, key, offset, length)
                except Exception as error:
                    if clients.plain is None or not diagnose(error).is_odd:
                        raise
                else:
                    self._has_read = True
                    return answer
                return await clients.plain.get(key, offset, length)

        return await self.persist(ask, missing=Answer(Status.MISSING))

    async def persist(
        self, ask: Callable[[Clients], Awaitable[T]], *, missing: T | None = None
    ) -> T:
        """`missing` is the result if there is no such object."""
        wanted_at = time.monotonic()
        async with self._places:
            began, pause = None, 0.05
            while True:
                asked_at, clients = time.monotonic(), None
                try:
                    clients = await self._connection.clients()
                    asked_at = time.monotonic()
                    result = await ask(clients)
                except Refusal:
                    raise
                except Exception as error:
                    fault = diagnose(error)
                    self._has_answered |= fault.status != 0
                    if fault.is_missing and missing is not None:
                        return missing
                    fault = self._explained(fault, wanted_at)
                else:
                    self._has_answered, self.heard_at = True, time.monotonic()
                    return result
                if fault.wrong_region and await self._connection.has_moved(clients):
                    continue
                if fault.blames_credentials or fault is UNTRUSTED:
                    self._connection.reject(asked_at)
                # A running job's first attempt does not count: the job may have been suspended.
                began = began or (time.monotonic() if self.heard_at else asked_at)
                left = self._time_left(fault, began)
                await asyncio.sleep(min(random.uniform(pause / 2, pause), left))
                pause = min(2 * pause, 5)

    def _explained(self, fault: Fault, since: float) -> Fault:
        """A server in trouble answers some requests and drops others. Its answer says more."""
        if fault.status:
            self._complaint, self._complained_at = fault.cause, time.monotonic()
        elif fault.may_pass and self._complained_at > since:
            return fault._replace(cause=f"{fault.cause}; before that, {self._complaint}")
        return fault

    def _time_left(self, fault: Fault, began: float) -> float:
        """Raises if there is none, or if trying again cannot help."""
        cause = fault.cause + self._connection.description
        if not (fault.may_pass or (fault.may_pass_if_new and self.heard_at)):
            raise fault.refusal(cause)
        limit = self._limit if self._has_answered else min(self._limit, _FIRST_CONTACT_SECONDS)
        if (spent := time.monotonic() - began) < limit:
            return limit - spent
        setting = f" ({_TIME_LIMIT})" * (limit == self._limit)
        raise Refusal(f"{cause}; gave up after {spent:.0f} s{setting}")
