"""Stands between the clients and the S3 server, and only ever reads from it.

GCS's XML API is S3's with a bearer token, so the one port serves both. The log and the faults are
kept by bucket, so that a reader left over from one test cannot disturb the next. `bucket.py`
reaches them with POST /<bucket>/<command>.
"""

import dataclasses
import json
import random
import re
import sys
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, parse_qsl, quote, unquote, urlencode

from support.cloud import access, quirks
from support.cloud.signing import Claim
from support.cloud.wire import Answer, send, send_signed
from support.processes import LOOPBACK

_CONDITIONS = ("range", "if-match", "if-none-match", "if-modified-since", "if-unmodified-since")
_NOT_PASSED_ON = ("connection", "keep-alive", "transfer-encoding", "server", "date")


@dataclasses.dataclass(frozen=True)
class Faults:
    delay: float = 0  # Seconds before each answer.
    slow_down: float = 0  # The share of requests that get a 503.
    cut: float = 0  # The share of answers that end in the middle of their body.
    stray: bool = False  # Every answer is a gateway's 404.
    outage: bool = False  # Connections are closed with no answer.
    stall: bool = False  # Requests wait until the faults are next set, and get no answer.
    quirk: str = ""  # The function of quirks.py that answers.
    kinds: tuple = ("list", "get", "head")  # Those to which all of the above apply.
    seed: int = 0
    region: str | None = None  # Requests that are signed for another get a 301.
    prefix: str = ""  # The policy allows only the keys and listings that start with it.
    denied: str = ""  # Nor does it allow a key that ends with this.
    public: bool = False  # Requests need no credentials.

    def allows(self, key):
        return key.startswith(self.prefix) and not (self.denied and key.endswith(self.denied))


class BucketState:
    def __init__(self):
        self.lock = threading.Lock()
        self.log, self.answers = [], {}
        self.in_flight = self.peak = 0
        self.faults, self.random, self.changed = Faults(), random.Random(0), threading.Event()

    def inject(self, **faults):
        self.faults = Faults(**faults)
        self.random = random.Random(self.faults.seed)
        self.changed.set()
        self.changed = threading.Event()

    def report(self):
        return {"log": self.log, "peak": self.peak}

    def clear_log(self):
        self.log, self.peak = [], self.in_flight

    def forget_answers(self):
        self.answers = {}


class Proxy(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, upstream, upstream_checks_keys):
        super().__init__((LOOPBACK, 0), Handler)
        self.upstream, self.upstream_checks_keys = upstream, upstream_checks_keys
        self.buckets = defaultdict(BucketState)
        self.turns = threading.Semaphore(4)  # moto only gets slower with more.

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        _, bucket, command = self.path.split("/")
        arguments = json.loads(self.rfile.read(int(self.headers["content-length"])))
        state = self.server.buckets[bucket]
        with state.lock:
            body = json.dumps(getattr(state, command)(**arguments)).encode()
        self.reply(Answer(200, {}, body))

    def do_GET(self):
        self.path = re.sub("^http://[^/]*", "", self.path)  # It was asked as a proxy.
        path, _, query = self.path.partition("?")
        bucket, _, key = unquote(path[1:]).partition("/")
        headers = {name.lower(): value for name, value in self.headers.items()}
        kind = "head" if self.command == "HEAD" else "get" if key else "list"
        entry = {
            "kind": kind,
            "key": key or parse_qs(query).get("prefix", [""])[0],
            "range": headers.get("range"),
            "status": None,
            "size": 0,
            "cut": False,
            "by_libcurl": "user-agent" not in headers,
        }
        state = self.server.buckets[bucket]
        with state.lock:
            state.log.append(entry)
            state.in_flight += 1
            state.peak = max(state.peak, state.in_flight)
            faults = state.faults if kind in state.faults.kinds else Faults()
            changed, slow_draw, cut_draw = (
                state.changed,
                state.random.random(),
                state.random.random(),
            )
        try:
            time.sleep(faults.delay)
            if faults.stall:
                changed.wait()
            if faults.stall or faults.outage:
                self.close_connection = True
                return
            if slow_draw < faults.slow_down:
                answer = access.error(503, "SlowDown", "Please reduce your request rate.")
            elif faults.stray:
                answer = Answer(404, {}, b"404 page not found")
            elif not faults.allows(entry["key"]):
                answer = access.error(403, "AccessDenied", "Access Denied")
            elif faults.quirk:
                answer = self.answer_by(getattr(quirks, faults.quirk), headers)
            else:
                answer = self.answer(state, headers)
        finally:
            with state.lock:
                state.in_flight -= 1
        size = 0 if kind == "head" else len(answer.body)
        cut = cut_draw < faults.cut and size > 1 and answer.status < 300
        entry.update(status=answer.status, size=size // 2 if cut else size, cut=cut)
        self.reply(answer, entry["size"])
        self.close_connection |= cut

    do_HEAD = do_GET

    def answer(self, state, headers):
        claim, region = Claim.of(headers), state.faults.region
        if region and claim and claim.region != region:
            return access.wrong_region(region)
        server_knows_keys = claim is not None and "x-amz-security-token" not in headers
        if refusal := access.refusal(self.command, self.path, headers, state.faults.public):
            leave_it = server_knows_keys and self.server.upstream_checks_keys
            return (
                send(self.server.upstream, self.command, self.path, headers)
                if leave_it
                else refusal
            )

        # Readers run epochs ahead, and moto takes milliseconds. So it is asked each thing once.
        conditions = {name: headers[name] for name in _CONDITIONS if name in headers}
        answers, question = state.answers, (self.command, self.path, *conditions.items())
        with self.server.turns:
            if question in answers:
                return answers[question]
            if server_knows_keys:
                answer = send(self.server.upstream, self.command, self.path, headers)
            else:
                path, _, query = self.path.partition("?")
                upstream = self.server.upstream
                answer = send_signed(upstream, self.command, unquote(path), query, conditions)
            if answer.status < 300:
                answers[question] = answer
            return answer

    def answer_by(self, quirk, headers):
        path, _, query = self.path.partition("?")

        def ask(arguments, conditions):
            text = urlencode(arguments, quote_via=quote)
            return send_signed(self.server.upstream, self.command, unquote(path), text, conditions)

        conditions = {name: headers[name] for name in _CONDITIONS if name in headers}
        answer = quirk(ask, dict(parse_qsl(query)), conditions)
        return answer._replace(headers=answer.headers | {"content-length": len(answer.body)})

    def reply(self, answer, size=None):
        self.send_response(answer.status)
        for name, value in {"content-length": len(answer.body), **answer.headers}.items():
            if name not in _NOT_PASSED_ON:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body[:size])
