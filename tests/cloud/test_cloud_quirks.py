"""Servers that page and answer in other ways than S3's are read, or the error says why not."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.cloud.fixtures import on
from support.cloud.reading import write_numbered
from support.make_cases import npy
from support.media import write_files
from support.processes import LOOPBACK, wait_until

import dali_sampletrack as st

NAMES = [f"class {i}+é/{i}.jpg" for i in range(12)]


def assert_lists_all(url):
    """The second way lists a folder at a time."""
    for filters in ({}, {"dir_filters": ["*"]}):
        there, here = (st.Dataset.from_files(root, **filters) for root in (url, "data"))
        assert (len(there), there.fingerprint) == (len(NAMES), here.fingerprint)


def use_googles_own_credentials(bucket, monkeypatch):
    """Only obstore can use those. This file has it ask for no token."""
    key = {"private_key": "", "private_key_id": "", "client_email": "", "disable_oauth": True}
    Path("key.json").write_text(json.dumps({"type": "service_account", **key}))
    monkeypatch.setenv("GOOGLE_SERVICE_ACCOUNT", str(Path("key.json").absolute()))
    monkeypatch.delenv("GOOGLE_BEARER_TOKEN")
    bucket.inject(public=True)


@on("s3", "gs")
@pytest.mark.parametrize(
    "quirk",
    [
        "markers_only",
        "refuses_version_2",
        "start_after_only",
        "ignores_tokens",
        "stops_giving_tokens",
    ],
)
def test_any_way_of_paging_gives_every_key(bucket, quirk):
    url = bucket.upload(write_files("data", NAMES))
    bucket.inject(quirk=quirk, kinds=["list"])
    assert_lists_all(url)


@on("s3", "gs")
@pytest.mark.parametrize(
    "quirk", ["repeats_its_first_page", "refuses_to_go_on", "repeats_an_empty_page"]
)
def test_a_listing_that_cannot_be_finished_is_an_error(bucket, quirk):
    url = bucket.upload(write_files("data", NAMES))
    bucket.inject(quirk=quirk, kinds=["list"])
    for filters in ({}, {"dir_filters": ["*"]}):
        with pytest.raises(RuntimeError, match=rf"{re.escape(url)}.*listing is incomplete"):
            st.Dataset.from_files(url, **filters)


@on("s3", "gs")
@pytest.mark.parametrize(
    "quirk", ["ignores_ranges", "gives_parts_of_ranges", "accented_name", "accented_metadata"]
)
@pytest.mark.usefixtures("few_ahead")
@pytest.mark.filterwarnings("ignore:masked")
def test_answers_that_http_allows_are_read(bucket, quirk):
    url = bucket.upload(write_numbered("data", 4))
    bucket.put("data/00002.npy", b"")
    bucket.put("rows/x.npy", npy(np.arange(40)[:, None].repeat(500, axis=1)))
    bucket.inject(quirk=quirk, kinds=["get"])
    reader = st.Reader(st.Dataset(url), batch_size=4, shuffle=False, on_error="mask")
    batch = next(st.Iterator(reader, ["x"]))
    assert batch["valid"].tolist() == [True, True, False, True]
    assert (batch["x"] == batch["index"][:, None]).all()
    assert st.Dataset(bucket.url("rows"), fields=["x.npy"])[37].tolist() == [37] * 500


@pytest.mark.parametrize(
    ("quirk", "size", "cause"),
    [("inflates", 9, "gzip"), ("deflates", 9, "gzip"), ("ignores_ranges", 9 << 20, "serve ranges")],
)
def test_an_answer_that_cannot_be_read_is_named_at_once(bucket, quirk, size, cause):
    bucket.put("data/a.npy", npy(np.zeros(size, "u1")))
    bucket.inject(quirk=quirk, kinds=["get"])
    with pytest.raises(RuntimeError, match=rf"a\.npy.*{cause}") as caught:
        st.Dataset(bucket.url("data"))
    assert "gave up" not in str(caught.value)


@on("gs")
@pytest.mark.parametrize(("quirk", "cause"), [("inflates", "gzip"), ("accented_name", "not ASCII")])
def test_with_googles_own_credentials(bucket, monkeypatch, quirk, cause):
    url = bucket.upload(write_files("data", NAMES))
    use_googles_own_credentials(bucket, monkeypatch)
    assert_lists_all(url)
    bucket.inject(quirk=quirk, kinds=["get"], public=True)
    with pytest.raises(RuntimeError, match=cause) as caught:
        st.Dataset.from_files(url)[0]
    assert "gave up" not in str(caught.value)


def test_a_short_body_is_asked_for_again(bucket):
    dataset = st.Dataset(bucket.upload(write_numbered("data", 24)))
    bucket.inject(quirk="halves_bodies")
    bucket.clear_log()
    with ThreadPoolExecutor(1) as pool:
        read = pool.submit(dataset.__getitem__, 20)
        wait_until(lambda: len(bucket.reads()) >= 2 or read.done())
        bucket.inject()
        assert read.result().tolist() == [20] * 40


@pytest.mark.usefixtures("tls_endpoint")
@pytest.mark.parametrize(
    ("bucket", "variable"),
    [
        ("s3", "AWS_CA_BUNDLE"),
        ("s3", "REQUESTS_CA_BUNDLE"),
        ("gs", "REQUESTS_CA_BUNDLE"),
        ("s3", "SSL_CERT_FILE"),
    ],
    indirect=["bucket"],
)
def test_an_authority_that_is_named_after_a_refusal_is_trusted(bucket, monkeypatch, variable):
    url = bucket.upload(write_numbered("data", 2))
    with pytest.raises(RuntimeError, match="certificate is not trusted"):
        st.Dataset(url)
    monkeypatch.setenv(variable, str(Path("ca.pem").absolute()))
    assert st.Dataset(url)[1][0] == 1


def test_a_listing_takes_the_proxy_that_reads_take(bucket, monkeypatch):
    url = bucket.upload(write_numbered("data", 2))
    with socket.socket() as nobody:  # It is held, and refuses every connection.
        nobody.bind((LOOPBACK, 0))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, "example.invalid, 127.0.0.0/8")
        for name in ("http_proxy", "HTTP_PROXY"):
            monkeypatch.setenv(name, f"http://{LOOPBACK}:{nobody.getsockname()[1]}")
        assert st.Dataset(url)[1][0] == 1
