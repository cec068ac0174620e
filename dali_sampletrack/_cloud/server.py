"""Answers the library's queries, many at a time, until its socket closes."""

from __future__ import annotations

import asyncio
import os
import re
import resource
import signal
import socket
import time
from contextlib import suppress

from .bucket import Bucket
from .faults import Denial, Refusal
from .heap import keep_freed_memory, return_freed_memory
from .listing import list_all, list_folder
from .wire import HURRY, PERMIT, PIPE_DESCRIPTOR, UNFIT_KEY, Answer, Kind, Query, Status, Wire

# A scheduler sends these to all of a job's processes, and the job may read on to its checkpoint.
_IGNORED = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_PATIENCE_SECONDS = 2


class _Server:
    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        #: By their URLs, which end with a slash.
        self._buckets: dict[str, Bucket] = {}
        self._renewals: dict[bytes, asyncio.Task[None]] = {}
        #: The queries that have yet to be answered, and when each came.
        self._open: dict[int, tuple[asyncio.Task[None], float]] = {}
        self._hurry_until = 0.0
        self._has_worked = False

    def receive(self) -> None:
        try:
            for query in self._wire.receive():
                if query.kind == Kind.CANCEL:
                    self._cancel(query.number)
                elif query.kind == Kind.HURRY:
                    self.hurry(float("inf"))
                elif query.kind == Kind.PERMIT:
                    renewal = self._permit(query.url.decode())
                    self._renewals[query.url] = asyncio.create_task(renewal)
                else:
                    task = asyncio.create_task(self._serve(query))
                    self._open[query.number] = task, time.monotonic()
        except OSError:
            os._exit(0)

    def hurry(self, seconds: float) -> None:
        """A program that waits for a batch cannot act on Ctrl-C, nor exit, until that fails."""
        self._hurry_until = max(self._hurry_until, time.monotonic() + seconds)
        self._send(HURRY, Answer(Status.DONE))

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(0.25)
            if self._has_worked and not self._open:
                self._has_worked = False
                return_freed_memory()
            if (now := time.monotonic()) > self._hurry_until or not self._open:
                continue
            oldest = min(came for _, came in self._open.values())
            heard = max((bucket.heard_at for bucket in self._buckets.values()), default=0)
            if now - max(oldest, heard) > _PATIENCE_SECONDS:
                for number in list(self._open):
                    self._cancel(number)
                    self._send(number, _fault("interrupted while the server was not answering"))

    def _cancel(self, number: int) -> None:
        if number in self._open:
            self._open.pop(number)[0].cancel()

    def _send(self, number: int, answer: Answer) -> None:
        try:
            self._wire.send(number, answer)
        except OSError:
            os._exit(0)

    async def _serve(self, query: Query) -> None:
        self._has_worked = True
        try:
            answer = await self._answer(query)
        except Denial as denial:
            answer = _fault(str(denial))._replace(status=Status.DENIED)
        except Refusal as refusal:
            answer = _fault(str(refusal))
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # A panic in obstore is no Exception.
            answer = _fault(f"the request failed with {type(error).__name__}")
        if self._open.pop(query.number, None):
            self._send(query.number, answer)

    async def _answer(self, query: Query) -> Answer:
        scheme, _, rest = query.url.decode(errors="surrogateescape").partition("://")
        name, _, key = rest.partition("/")
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            raise Refusal(f"{name!r} cannot be the name of a bucket")
        if UNFIT_KEY.search(key):
            return Answer(Status.UNFIT)
        if (bucket := self._buckets.get(url := f"{scheme}://{name}/")) is None:
            bucket = self._buckets[url] = Bucket(scheme, name)
        if query.kind == Kind.GET:
            answer = await bucket.get(key, query.offset, query.length)
        elif query.kind == Kind.LIST_FOLDER:
            answer = await list_folder(bucket, key)
        else:
            answer = await list_all(bucket, key, query.length)
        await self._permit(url)
        return answer

    async def _permit(self, url: str) -> None:
        permit = await self._buckets[url].permit()
        if permit and time.monotonic() > self._hurry_until:
            self._send(PERMIT, permit.as_answer(url))


def _fault(cause: str) -> Answer:
    return Answer(Status.FAULT, cause.encode(errors="backslashreplace"))


async def _run(own: socket.socket) -> None:
    loop, server = asyncio.get_running_loop(), _Server(Wire(own))
    loop.add_reader(own, server.receive)
    loop.add_signal_handler(signal.SIGINT, server.hurry, 3 * _PATIENCE_SECONDS)
    for number in _IGNORED:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    await server.watch()


def main() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    # Copies of the program's pipes would keep them open.
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor > PIPE_DESCRIPTOR:
            with suppress(OSError):
                os.close(descriptor)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # A file of variables that was saved on Windows leaves a carriage return on each.
    for name, value in os.environ.items():
        if name.startswith(("AWS_", "GOOGLE_", "DALI_", "STORAGE_")):
            os.environ[name] = value.strip()
    # A program that gives credentials must not read the queries.
    own = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    keep_freed_memory()
    asyncio.run(_run(own))
