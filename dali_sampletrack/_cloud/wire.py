"""The messages between the library and this process, as native/storage/remote/ has them."""

from __future__ import annotations

import enum
import os
import re
import socket
import struct
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from .pipe import Pipe

_HEAD = struct.Struct("=5q")
_SMALLEST_PIPED = 256 << 10
PIPE_DESCRIPTOR = 3
#: The numbers of answers to no query: a permit, and word of Ctrl-C or of the exit.
PERMIT, HURRY = 0, -1
UNFIT_KEY = re.compile(r"[\x00-\x1f\x7f\udc80-\udcff]|(^|/)\.\.?(/|$)")


class Kind(enum.IntEnum):
    GET = 0
    LIST_ALL = 1
    LIST_FOLDER = 2
    CANCEL = 3
    HURRY = 4
    PERMIT = 5


class Status(enum.IntEnum):
    DONE = 0
    PARTIAL = 1
    MISSING = 2
    UNFIT = 3
    FAULT = 4
    DENIED = 5


class Query(NamedTuple):
    number: int
    kind: int
    offset: int
    length: int
    url: bytes


class Answer(NamedTuple):
    status: Status
    body: Any = b""
    size: int = 0
    etag: str = ""


class Permit(NamedTuple):
    """Lets the library fetch a bucket's ranges by itself. Those that fail still come here."""

    #: In seconds, with a silent server.
    patience: float
    url: str
    authorities: str
    scope: str
    key: str
    secret: str
    headers: list[str]

    def as_answer(self, bucket_url: str) -> Answer:
        fields = self.url, self.authorities, self.scope, self.key, self.secret, *self.headers
        text = "\0".join([str(int(1000 * self.patience)), *fields])
        return Answer(Status.DONE, os.fsencode(text), etag=bucket_url)


class Entry(NamedTuple):
    key: str
    size: int
    etag: str


def tag_of(etag: str | None, modified: datetime | None) -> str:
    """A listing and a read must agree on the tag, and servers differ in how they quote it."""
    tag = etag or str(int(modified.timestamp()) if modified else 0)
    return tag.removeprefix("W/").strip('"')


def listing(entries: Iterable[Entry], folder: str, *, whole: bool) -> Answer:
    lines = (
        f"{key[len(folder) :]}\0{size}\0{etag}\0"
        for key, size, etag in entries
        if key.startswith(folder) and key != folder
    )
    return Answer(Status.DONE if whole else Status.PARTIAL, "".join(lines).encode())


class Wire:
    """Its socket blocks. The other end never stops reading, so an answer does not wait long."""

    def __init__(self, own: socket.socket) -> None:
        self._socket = own
        self._unread = b""
        self._pipe = Pipe(PIPE_DESCRIPTOR)
        own.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)

    def receive(self) -> Iterator[Query]:
        """Those that have arrived. Raises ConnectionError once the other end has gone."""
        if not (more := self._socket.recv(1 << 16)):
            raise ConnectionResetError
        data, at = self._unread + more, 0
        while at + _HEAD.size <= len(data):
            number, kind, offset, length, url_bytes = _HEAD.unpack_from(data, at)
            if (end := at + _HEAD.size + url_bytes) > len(data):
                break
            yield Query(number, kind, offset, length, data[at + _HEAD.size : end])
            at = end
        self._unread = data[at:]

    def send(self, number: int, answer: Answer) -> None:
        etag, body = answer.etag.encode(), memoryview(answer.body)
        head = _HEAD.pack(number, answer.status, answer.size, len(etag), len(body)) + etag
        if len(body) >= _SMALLEST_PIPED:
            self._socket.sendall(head)
            return self._pipe.write(body)
        sent = self._socket.sendmsg([head, body])
        if sent < len(head) + len(body):
            self._socket.sendall(head[sent:])
            self._socket.sendall(body[max(sent - len(head), 0) :])
