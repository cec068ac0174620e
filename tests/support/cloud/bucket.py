"""A test's own bucket: its objects, the requests that clients made to it, and its faults."""

import json
import time
import uuid
from pathlib import Path
from typing import NamedTuple

from support.cloud.wire import send, send_signed
from support.processes import LOOPBACK


class Request(NamedTuple):
    kind: str  # "list", "get" or "head"
    key: str  # A listing's is its prefix.
    range: str | None
    status: int | None  # None until it is answered.
    size: int  # The bytes of the body that were sent.
    cut: bool
    by_libcurl: bool


class Bucket:
    """Its own writes go straight to the server, so they are neither logged nor disturbed."""

    def __init__(self, server_port, proxy_port, scheme="s3", name=None):
        self.name, self.scheme = name or f"test-{uuid.uuid4().hex[:12]}", scheme
        self.endpoint = f"http://{LOOPBACK}:{proxy_port}"
        self._server_port, self._proxy_port = server_port, proxy_port
        self._write("PUT", "")

    def url(self, key=""):
        return f"{self.scheme}://{self.name}/{key}".removesuffix("" if key else "/")

    def put(self, key, content):
        self._write("PUT", f"/{key}", content)
        self._control("forget_answers")
        return self.url(key)

    def delete(self, key):
        self._write("DELETE", f"/{key}")
        self._control("forget_answers")

    def upload(self, folder, prefix="data"):
        """Copies a folder's files, and returns the URL of the copy."""
        for path in Path(folder).rglob("*"):
            if path.is_file():
                key = Path(prefix, path.relative_to(folder))
                self._write("PUT", f"/{key}", path.read_bytes())
        self._control("forget_answers")
        return self.url(prefix)

    def inject(self, **faults):
        """Replaces the faults, which are the members of `proxy.Faults`. With none, all is well."""
        self._control("inject", **faults)

    def requests(self, *kinds):
        """Those of these kinds, or all, since the log was last cleared."""
        log = (Request(**entry) for entry in self._control("report")["log"])
        return [request for request in log if not kinds or request.kind in kinds]

    def reads(self):
        return self.requests("get", "head")

    def peak_in_flight(self):
        return self._control("report")["peak"]

    def clear_log(self):
        self._control("clear_log")

    def settle(self):
        """Waits until no more requests come, as from a reader that has read as far as it will."""
        before, log = None, self.requests()
        while log != before:
            time.sleep(0.3)
            before, log = log, self.requests()

    def _write(self, method, path, body=b""):
        answer = send_signed(self._server_port, method, f"/{self.name}{path}", body=body)
        assert answer.status < 300, answer

    def _control(self, command, **arguments):
        answer = send(
            self._proxy_port, "POST", f"/{self.name}/{command}", body=json.dumps(arguments)
        )
        return json.loads(answer.body)
