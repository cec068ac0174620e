"""`bucket` is all that a test needs. For GCS, mark the test with `on("s3", "gs")`."""

import gc
import os
import ssl
import subprocess
import sys
import threading

import pytest

from support.cloud.bucket import Bucket
from support.cloud.proxy import Proxy
from support.cloud.signing import BEARER_TOKEN, KEYS, REGION
from support.places import ROOT
from support.processes import LOOPBACK

__all__ = ["bucket", "cloud_environment", "cloud_folder", "cloud_ports", "no_https", "tls_endpoint"]

_OUTSIDE = ("AWS_", "BOTO_", "GOOGLE_", "GCE_", "CLOUDSDK_", "DALI_GCS_", "DALI_S3_", "MOTO_")


def on(*schemes):
    return pytest.mark.parametrize("bucket", schemes, indirect=True)


def use_keys(monkeypatch, keys):
    """With None, the environment has no keys, and the test must give them in another way."""
    names = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"
    for name, value in zip(names, keys or [None] * 3, strict=True):
        if value is None:
            monkeypatch.delenv(name, raising=False)
        else:
            monkeypatch.setenv(name, value)


def _isolate(monkeypatch, folder):
    """Hides the machine's own accounts and proxies."""
    for name in list(os.environ):
        if name.startswith(_OUTSIDE) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(folder / "empty"))
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(folder))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_DEFAULT_REGION", REGION)
    use_keys(monkeypatch, KEYS)


@pytest.fixture(scope="session")
def cloud_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cloud")
    (folder / "empty").touch()
    return folder


@pytest.fixture(scope="session")
def cloud_ports(cloud_folder):
    """The server's and the proxy's."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        _isolate(monkeypatch, cloud_folder)
        environment = {**os.environ, "PYTHONPATH": str(ROOT / "tests")}
    command = [sys.executable, "-m", "support.cloud", cloud_folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        ports = [int(port) for port in process.stdout.readline().split()]
        assert ports, "the servers did not start"
        yield ports


@pytest.fixture
def cloud_environment(cloud_ports, cloud_folder, monkeypatch):
    """It is the same in every test, since the library starts a process for each that it meets."""
    _isolate(monkeypatch, cloud_folder)
    address = f"{LOOPBACK}:{cloud_ports[1]}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
    monkeypatch.setenv("DALI_GCS_ENDPOINT_URL", f"http://{address}")
    monkeypatch.setenv("GOOGLE_BEARER_TOKEN", BEARER_TOKEN)
    # Google's clients have no switch for their metadata server, but it can be moved.
    for name in ("GCE_METADATA_HOST", "GCE_METADATA_IP", "GCE_METADATA_ROOT"):
        monkeypatch.setenv(name, address)
    monkeypatch.setenv("SAMPLETRACK_CLOUD_TIMEOUT", "30")


@pytest.fixture
def bucket(request, cloud_ports, cloud_environment):
    made = Bucket(*cloud_ports, scheme=getattr(request, "param", "s3"))
    yield made
    made.inject()
    gc.collect()  # Readers end here, while the environment still names the proxy.


@pytest.fixture
def no_https(bucket, monkeypatch):
    """For tests of how an endpoint is chosen: a client that chose a real one is refused here."""
    monkeypatch.setenv("HTTPS_PROXY", bucket.endpoint)
    monkeypatch.setenv("AWS_SDK_UA_APP_ID", "no-https")  # So the library starts its process anew.


@pytest.fixture
def tls_endpoint(bucket, cloud_ports, monkeypatch):
    """Another proxy, whose certificate is by the authority in ca.pem. It gives its log."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    own = f"-addext subjectAltName=IP:{LOOPBACK} -addext basicConstraints=CA:FALSE"
    for arguments in (
        "-keyout ca.key -out ca.pem -subj /CN=ca",
        f"-keyout own.key -out own.pem -subj /CN=own -CA ca.pem -CAkey ca.key {own}",
    ):
        subprocess.run(f"{new} {arguments}".split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("own.pem", "own.key")
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
    with Proxy(cloud_ports[0], False) as proxy:
        proxy.socket = context.wrap_socket(proxy.socket, server_side=True)
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        for name in ("AWS_ENDPOINT_URL", "DALI_GCS_ENDPOINT_URL"):
            monkeypatch.setenv(name, f"https://{LOOPBACK}:{proxy.server_port}")
        yield proxy.buckets[bucket.name].log
        proxy.shutdown()
