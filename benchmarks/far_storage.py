"""Runs a command with slow opens, or beside a slow S3 that serves a folder as s3://bucket."""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import http.client
import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

BUCKET = "bucket"
OPEN_MS, REQUEST_MS = 1, 20

Environment = dict[str, str]


def compiled(source: str, product: Path, *flags: str) -> Path:
    path = Path(__file__).with_name(source)
    if not product.exists() or product.stat().st_mtime < path.stat().st_mtime:
        product.parent.mkdir(parents=True, exist_ok=True)
        compiler = [os.environ.get("CXX", "c++"), "-O2", "-std=c++20", "-pthread"]
        subprocess.run([*compiler, path, *flags, "-o", product], check=True)
    return product.resolve()


def plain() -> Environment:
    """This process's environment, less whatever could lead a client to a real account."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith("AWS_") and not name.upper().endswith("_PROXY")
    }


def slow_opens(build: Path, delay_ms: float = OPEN_MS, suffix: str = ".npy") -> Environment:
    shim = compiled("slow_open.cc", build / "slow_open.so", "-shared", "-fPIC", "-ldl")
    settings = {"SLOW_OPEN_MS": str(delay_ms), "SLOW_OPEN_SUFFIX": suffix}
    return plain() | settings | {"LD_PRELOAD": str(shim)}


@contextlib.contextmanager
def slow_s3(build: Path, folder: Path, delay_ms: float = REQUEST_MS) -> Iterator[Environment]:
    """Runs the server, and gives the environment for its clients."""
    command = [compiled("s3_server.cc", build / "s3_server"), folder, BUCKET, str(delay_ms)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            if not (port := server.stdout.readline().strip()):
                raise RuntimeError("the S3 server did not start; see above")
            yield plain() | {
                "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
                "AWS_ACCESS_KEY_ID": "dummy",
                "AWS_SECRET_ACCESS_KEY": "dummy",
                "AWS_DEFAULT_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
                "AWS_CONFIG_FILE": os.devnull,
                "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            }
        finally:
            server.terminate()


def _ask_server(endpoint: str, what: str) -> Any:
    with contextlib.closing(http.client.HTTPConnection(endpoint.removeprefix("http://"))) as server:
        server.request("GET", f"/_{what}")
        return json.load(server.getresponse())


def _server_counts(endpoint: str) -> Counter[str]:
    return Counter(_ask_server(endpoint, "counts"))


def bytes_served() -> int:
    """So far, for a process beside the slow S3."""
    return int(_ask_server(os.environ["AWS_ENDPOINT_URL"], "bytes"))


def counts() -> Counter[str]:
    """The opens or requests so far by kind, for a process in one of the environments above."""
    if "SLOW_OPEN_MS" in os.environ:
        count = ctypes.CDLL(None).slow_open_count
        count.restype = ctypes.c_int64
        return Counter(open=count())
    endpoint = os.environ.get("AWS_ENDPOINT_URL")
    return _server_counts(endpoint) if endpoint else Counter()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("benchmarks/data"), help="the bucket")
    parser.add_argument("--out", type=Path, default=Path("build/bench"))
    parser.add_argument("--ms", type=float, help=f"{OPEN_MS} an open, or {REQUEST_MS} a request")
    parser.add_argument("storage", choices=["opens", "s3"])
    parser.add_argument("command", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    if not args.command:
        parser.error("give a command to run")
    delay = {} if args.ms is None else {"delay_ms": args.ms}
    if args.storage == "opens":
        return subprocess.call(args.command, env=slow_opens(args.out, **delay))
    with slow_s3(args.out, args.data, **delay) as environment:
        status = subprocess.call(args.command, env=environment)
        print(dict(_server_counts(environment["AWS_ENDPOINT_URL"])), file=sys.stderr)
    return status


if __name__ == "__main__":
    raise SystemExit(main())
