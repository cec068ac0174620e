"""Starts the S3 server that holds the objects."""

import contextlib
import http.client
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from support.cloud.signing import KEYS
from support.cloud.wire import send_signed
from support.processes import LOOPBACK, reserve_port

SEAWEEDFS = os.environ.get("SEAWEEDFS")

# moto's own command would serve all of AWS, and search its services for each request.
_MOTO = """
import logging, sys
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server
logging.getLogger("werkzeug").setLevel(logging.ERROR)
make_server(sys.argv[1], int(sys.argv[2]), create_backend_app("s3"), threaded=True).serve_forever()
"""


def _moto(held):
    port = reserve_port(held)
    return port, [sys.executable, "-c", _MOTO, LOOPBACK, str(port)], []


def _seaweedfs(folder, held):
    credentials = [{"accessKey": KEYS.id, "secretKey": KEYS.secret}]
    identity = {"name": "tests", "credentials": credentials, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("s3", "master", "volume", "filer")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    options = {
        **{name: reserve_port(held) for name in names},
        "dir": folder,
        "ip": LOOPBACK,
        "ip.bind": LOOPBACK,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 5000,  # Each bucket takes volumes of its own.
        "volume.minFreeSpace": 0,
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": "s3.json",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
    }
    flags = [f"-{name}={value}" for name, value in options.items()]
    sockets = [f"/tmp/seaweedfs-{part}-grpc-{options[f'{part}.port.grpc']}.sock" for part in parts]
    return options["s3.port"], [SEAWEEDFS, "server", *flags], sockets


def _takes_objects(port):
    """SeaweedFS takes its first at once, and then holds writes back for about 20 seconds."""
    try:
        send_signed(port, "PUT", "/ready")
        answers = [send_signed(port, "PUT", f"/ready/{i}", body=b"probe") for i in range(3)]
        return all(answer.status == 200 for answer in answers)
    except (OSError, http.client.HTTPException):
        return False


@contextlib.contextmanager
def s3_server(parent):
    """Gives its port."""
    folder = parent / "server"
    folder.mkdir()
    with contextlib.ExitStack() as held:
        port, command, leftovers = _seaweedfs(folder, held) if SEAWEEDFS else _moto(held)
        log = folder / "server.log"
        environment = {**os.environ, "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        with log.open("wb") as output:
            server = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            deadline = time.monotonic() + 120
            while not _takes_objects(port):
                if server.poll() is not None:
                    raise RuntimeError(f"the S3 server ended:\n{log.read_text()[-4000:]}")
                if time.monotonic() > deadline:
                    raise RuntimeError(f"the S3 server did not start:\n{log.read_text()[-4000:]}")
                time.sleep(0.1)
            yield port
        finally:
            server.kill()
            server.wait()
            for path in leftovers:
                Path(path).unlink(missing_ok=True)
