"""libcurl fetches S3's ranges in the program's process, and the child takes whatever is unusual."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.cloud.fixtures import use_keys
from support.cloud.reading import write_numbered
from support.cloud.signing import KEYS, TEMPORARY_KEYS
from support.make_cases import npy
from support.media import write_files
from support.pipelines import python
from support.processes import wait_until

import dali_sampletrack as st

NAMES = ["a b/+%20#?&=[é]*~'\".jpg", "a b/;,:@$!()\\^`{|}<>.jpg", "z/-_.~09AZaz.jpg"]
READ_ALL = """
import sys, dali_sampletrack as st
dataset = st.Dataset(sys.argv[1])
batches = st.Iterator(st.Reader(dataset, batch_size=len(dataset), seed=1))
assert all((batch["data"][:, -1] == batch["index"]).all() for batch in batches)
"""


@pytest.mark.parametrize("keys", [KEYS, TEMPORARY_KEYS, None], ids=["keys", "token", "public"])
def test_its_signatures_are_accepted_for_any_name(bucket, monkeypatch, keys):
    contents = {name: name.encode() * 20_000 for name in NAMES}
    url = bucket.upload(write_files("data", contents))
    bucket.inject(region="eu-west-2", public=keys is None)
    use_keys(monkeypatch, keys)
    dataset = st.Dataset.from_files(url)
    dataset[0]  # The child reads first.
    bucket.clear_log()
    assert {dataset[i][0].tobytes() for i in range(len(NAMES))} == set(contents.values())
    assert {(one.status, one.by_libcurl) for one in bucket.reads()} == {(206, True)}


def test_a_missing_object_takes_one_request(bucket):
    dataset = st.Dataset(bucket.upload(write_numbered("data", 24)))
    bucket.delete("data/00020.npy")
    bucket.clear_log()
    with pytest.raises(RuntimeError, match="there is no object"):
        dataset[20]
    assert {(one.status, one.by_libcurl) for one in bucket.reads()} == {(404, True)}


def test_a_weak_tag_is_left_to_the_child_and_so_are_the_next_requests(bucket):
    dataset = st.Dataset(bucket.upload(write_numbered("data", 60)))
    bucket.inject(quirk="weakens_tags", kinds=["get"])
    bucket.clear_log()
    assert [dataset[i][0] for i in range(20, 60)] == [*range(20, 60)]
    by_libcurl = [one.by_libcurl for one in bucket.reads()]
    assert by_libcurl[0] and sum(by_libcurl) < 10
    bucket.inject()
    wait_until(lambda: dataset[30][0] == 30 and bucket.reads()[-1].by_libcurl)


def test_another_range_than_was_asked_for_is_never_used(bucket):
    bucket.put("data/x.npy", npy(np.arange(1 << 20).reshape(1024, -1)))
    dataset = st.Dataset(bucket.url("data"), fields=["x.npy"])
    bucket.inject(quirk="shifts_ranges", kinds=["get"])
    bucket.clear_log()
    with pytest.raises(RuntimeError, match="another range"):
        dataset[500]
    assert bucket.reads()[0].by_libcurl


@pytest.mark.parametrize(
    "before",
    [
        "import os; os.environ['SAMPLETRACK_LIBCURL'] = 'none.so'",
        "import ctypes; ctypes.CDLL('libssl.so.3', ctypes.RTLD_GLOBAL)",
    ],
    ids=["missing", "another's symbols"],
)
def test_the_child_reads_alone_where_libcurl_cannot_be_used(bucket, before):
    python("-c", before + READ_ALL, bucket.upload(write_numbered("data", 4, 50_000)))
    assert {one.by_libcurl for one in bucket.reads()} == {False}


def test_a_proxy_is_never_passed_by(bucket, monkeypatch):
    url = bucket.upload(write_numbered("data", 4))
    monkeypatch.setenv("HTTP_PROXY", bucket.endpoint)
    assert st.Dataset(url)[3][0] == 3
    assert {one.by_libcurl for one in bucket.reads()} == {False}
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert st.Dataset(url)[3][0] == 3
    assert bucket.reads()[-1].by_libcurl


@pytest.mark.parametrize(
    ("before", "length", "most"),
    [
        ("import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))", 40, 32),
        ("", 270_000, 64),
    ],
    ids=["descriptors", "large"],
)
def test_the_requests_in_flight_are_bounded(bucket, before, length, most):
    url = bucket.upload(write_numbered("data", most + 16, length))
    bucket.inject(delay=0.3, kinds=["get"])
    python("-c", before + READ_ALL, url)
    assert all(one.by_libcurl for one in bucket.reads()[1:])
    assert 1 < bucket.peak_in_flight() <= most


def test_a_program_forks_and_exits_while_it_reads_over_tls(bucket, tls_endpoint):
    script = """if True:
        import os, ssl, sys, threading, dali_sampletrack as st
        dataset = st.Dataset(sys.argv[1])
        def read_for_ever():
            for batch in st.Iterator(st.Reader(dataset, batch_size=4, seed=1)).steps(10**9):
                assert (batch["data"][:, -1] == batch["index"]).all()
                started.set()
        started = threading.Event()
        threading.Thread(target=read_for_ever, daemon=True).start()
        started.wait()
        for number in range(10):
            if (child := os.fork()) == 0:
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                os._exit(int(number == 0 and dataset[5][0] != 5))
            assert os.waitpid(child, 0)[1] == 0"""
    url = bucket.upload(write_numbered("data", 32, 5000))
    done = python("-c", script, url, env={"AWS_CA_BUNDLE": str(Path("ca.pem").absolute())})
    assert "Error" not in done.stderr
    assert sum(one["by_libcurl"] and one["status"] == 206 for one in tls_endpoint) >= 4


def test_a_certificate_that_the_child_refuses_is_never_trusted(bucket, tls_endpoint, monkeypatch):
    """Python and libcurl would accept a server's own certificate as an authority."""
    monkeypatch.setenv("AWS_CA_BUNDLE", str(Path("own.pem").absolute()))
    with pytest.raises(RuntimeError, match="certificate is not trusted"):
        st.Dataset(bucket.upload(write_numbered("data", 2)))
    assert not any(one["by_libcurl"] for one in tls_endpoint)


def test_the_child_takes_over_from_a_silent_server(bucket, monkeypatch):
    monkeypatch.setenv("SAMPLETRACK_CLOUD_TIMEOUT", "9")
    dataset = st.Dataset(bucket.upload(write_numbered("data", 24)))
    bucket.inject(stall=True)
    bucket.clear_log()
    with ThreadPoolExecutor(1) as pool:
        read = pool.submit(dataset.__getitem__, 20)
        wait_until(lambda: len(bucket.reads()) >= 2)
        bucket.inject()
        assert read.result()[0] == 20
    assert [one.by_libcurl for one in bucket.reads()[:2]] == [True, False]
