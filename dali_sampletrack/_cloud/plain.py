"""Requests whose answers we read ourselves.

obstore does not tell whether a listing was cut short, and it rejects some answers that HTTP allows.
"""

from __future__ import annotations

import asyncio
import http.client
import re
import socket
import ssl
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from email.message import Message
from email.utils import parsedate_to_datetime
from ipaddress import ip_address, ip_network
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from . import faults
from .faults import Failure, Fault, Refusal
from .wire import Answer, Status, tag_of

MOST_IN_FLIGHT = 256
# From a server that ignores ranges, each read brings all of the object.
_LARGEST_WHOLE = 8 << 20
_THREADS = ThreadPoolExecutor(MOST_IN_FLIGHT)
_CAUSES = {
    ssl.SSLCertVerificationError: faults.UNTRUSTED,
    socket.gaierror: faults.UNRESOLVED,
    ConnectionRefusedError: faults.REFUSED,
    TimeoutError: faults.TIMED_OUT,
    http.client.IncompleteRead: faults.SHORT,
}

#: From a method, a URL and headers to those headers with the credentials.
Sign = Callable[[str, str, dict[str, str]], Mapping[str, str]]


class Reply(NamedTuple):
    status: int
    headers: Message
    body: bytes


class PlainClient:
    def __init__(self, url: str, sign: Sign, options: dict[str, Any]) -> None:
        """`url` is the bucket's, and `options` are those of obstore's client."""
        self._url, self._sign = url, sign
        self._silence = options["read_timeout"].total_seconds()
        trust = _trust(options) if url.startswith("https") else None
        self._opener = urllib.request.build_opener(
            urllib.request.HTTPSHandler(context=trust), urllib.request.ProxyHandler(_proxy_for(url))
        )

    async def list(self, query: dict[str, str]) -> bytes:
        root = "" if urlsplit(self._url).path else "/"
        return (await self._send("GET", f"{root}?{urlencode(query, quote_via=quote)}", {})).body

    async def get(self, key: str, offset: int, length: int) -> Answer:
        target, wanted = f"/{quote(key)}", {"Range": f"bytes={offset}-{offset + length - 1}"}
        status, headers, body = await self._send("GET", target, wanted, _LARGEST_WHOLE)
        if status == 416:
            headers = (await self._send("HEAD", target, {})).headers
            return Answer(Status.DONE, b"", int(headers["Content-Length"] or 0), _tag_in(headers))
        start, size = _place_of(Reply(status, headers, body))
        if not start <= offset < start + len(body) and offset < size:
            raise Refusal("the server answered with another range than was asked for")
        body = body[offset - start :][:length]
        # A server may give less than was asked for, if it says so.
        if lacking := max(min(length, size - offset) - len(body), 0):
            rest = await self.get(key, offset + len(body), lacking)
            if (rest.size, rest.etag) != (size, _tag_in(headers)):
                raise Failure(Fault("the object keeps changing", may_pass=True))
            body += rest.body
        return Answer(Status.DONE, body, size, _tag_in(headers))

    async def _send(
        self, method: str, target: str, headers: dict[str, str], most: int | None = None
    ) -> Reply:
        url = self._url + target
        request = urllib.request.Request(url, headers=headers, method=method)
        # A redirect may lead to another host.
        for name, value in self._sign(method, url, {"Host": urlsplit(url).netloc}).items():
            request.add_unredirected_header(name, value)
        try:
            reply = await asyncio.wrap_future(_THREADS.submit(self._exchange, request, most))
        except (OSError, http.client.HTTPException) as error:
            raise Failure(_fault_of(error)) from None
        if reply.status >= 300 and not (reply.status == 416 and headers):
            raise Failure(faults.of_answer(reply.status, reply.body.decode(errors="replace")))
        return reply

    def _exchange(self, request: urllib.request.Request, most: int | None) -> Reply:
        """Of a whole object it reads little more than `most` bytes."""
        try:
            response = self._opener.open(request, timeout=self._silence)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            body = response.read(most + 1) if most and response.status == 200 else b""
            if not most or len(body) <= most:
                body += response.read()
            return Reply(response.status, response.headers, body)


def is_proxied(url: str) -> bool:
    return bool(_proxy_for(url)) and not urllib.request.proxy_bypass(urlsplit(url).netloc)


def _proxy_for(url: str) -> dict[str, str]:
    """As obstore's. urllib knows neither ALL_PROXY nor ranges of addresses in NO_PROXY."""
    proxies, parts = urllib.request.getproxies(), urlsplit(url)
    for entry in map(str.strip, proxies.get("no", "").split(",")):
        with suppress(ValueError):
            if entry == "*" or ip_address(parts.hostname or "") in ip_network(entry, strict=False):
                return {}
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    return {parts.scheme: proxy} if proxy else {}


def _trust(options: dict[str, Any]) -> ssl.SSLContext:
    """As obstore's, and botocore's authorities too, since not every Python finds the system's."""
    from botocore.httpsession import get_cert_path

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()
    context.load_verify_locations(get_cert_path(True))
    if added := options.get("root_certificate"):
        context.load_verify_locations(cadata=added)
    if options.get("allow_invalid_certificates"):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _fault_of(error: Exception) -> Fault:
    cause = error.reason if isinstance(error, urllib.error.URLError) else error
    no_tls = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")
    if isinstance(cause, ssl.SSLError) and cause.reason in no_tls:
        return faults.NO_TLS
    return next((own for kind, own in _CAUSES.items() if isinstance(cause, kind)), faults.BROKEN)


def _place_of(reply: Reply) -> tuple[int, int]:
    """Where the body starts in the object, and the object's size."""
    status, headers, body = reply
    if status == 206:
        found = re.fullmatch(r"(?i)bytes (\d+)-(\d+)/(\d+)", headers.get("Content-Range", ""))
        if not found:
            raise Refusal("the server's Content-Range header does not give a range and a size")
        first, last, size = map(int, found.groups())
        if len(body) != last + 1 - first:
            raise Failure(faults.SHORT)
        return first, size
    stored = headers.get("x-goog-stored-content-encoding", "identity")
    if {stored, headers.get("Content-Encoding", "identity")} != {"identity"}:
        raise Refusal(
            "it has a Content-Encoding, such as gzip, for which the server serves no ranges; "
            "upload it uncompressed"
        )
    if len(body) > _LARGEST_WHOLE:
        raise Refusal(
            f"the server does not serve ranges, and it has more than {_LARGEST_WHOLE >> 20} MiB"
        )
    if len(body) < int(headers["Content-Length"] or 0):
        raise Failure(faults.SHORT)
    return 0, len(body)


def _tag_in(headers: Message) -> str:
    etag, time = headers.get("ETag", "").encode("latin-1"), headers["Last-Modified"]
    return tag_of(
        etag.decode(errors="replace"), parsedate_to_datetime(time) if time and not etag else None
    )
