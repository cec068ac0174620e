"""The commands say and write of a bucket what they do of a folder."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr
from support.cloud.fixtures import on, use_keys
from support.cloud.reading import shorten_time_limit, write_numbered
from support.cloud.signing import KEYS
from support.files import contents
from support.make_cases import npy
from support.media import picture, write_files, write_records, write_tar
from support.pipelines import python
from support.reports import Page, rows
from support.tables import save_weights

import dali_sampletrack as st
from dali_sampletrack._base.binding import native
from dali_sampletrack._cli import main

FRAMES = np.random.default_rng(0).random((9, 3, 5), np.float32)
PHOTOS = {f"{kind}/{i}.jpg": picture(20 * i) for kind in ("cat", "dog") for i in range(3)}


def arrays():
    write_numbered("data", 6)


def stack():
    np.savez_compressed("data/a.npz", x=FRAMES)


def pack():
    st.pack(({"x": FRAMES[:i]} for i in range(1, 7)), "data")


def photos():
    write_files("data", PHOTOS)
    Path("data/train.csv").write_text("file,label\ndog/1.jpg,1\ncat/0.jpg,0\n")


def tars():
    for i in range(2):
        write_tar(f"data/{i}.tar", {f"{i}.jpg": picture(i), f"{i}.cls": b"3"})


def records():
    write_records("data/a.rec", [(picture(i), i) for i in range(4)])


def hdf5():
    with h5py.File("data/a.h5", "w") as file:
        file.create_dataset("x", data=FRAMES, chunks=(4, 3, 5), compression="gzip")


def zarr_2():
    zarr_3(version=2)


def zarr_3(version=3):
    group = zarr.open_group("data/a.zarr", mode="w", zarr_format=version)
    group.create_array("x", data=FRAMES, chunks=(4, 3, 5))


DATASETS = [
    ("s3", arrays, ""),
    ("s3", stack, "/a.npz"),
    ("s3", pack, ""),
    ("s3", photos, ""),
    ("s3", photos, "/train.csv"),
    ("s3", tars, ""),
    ("s3", tars, "/{0..1}.tar"),
    ("s3", records, "/a.rec"),
    ("gs", arrays, ""),
    ("gs", tars, "/*.tar"),
]
STORES = [
    ("s3", hdf5, "/a.h5"),
    ("s3", zarr_2, "/a.zarr"),
    ("s3", zarr_3, "/a.zarr"),
    ("gs", hdf5, "/a.h5"),
    ("gs", zarr_3, "/a.zarr"),
]


@pytest.fixture(autouse=True)
def data(isolated):
    os.mkdir("data")


@pytest.fixture
def run(capsys):
    return lambda *arguments: (main([*arguments]), "".join(capsys.readouterr()))


@pytest.mark.parametrize(("bucket", "write", "name"), DATASETS, indirect=["bucket"])
def test_check(bucket, run, write, name):
    write()
    root, url = os.path.abspath("data"), bucket.upload("data")
    for options in ([], ["--quick"]):
        status, expected = run("check", root + name, *options)
        assert status == 0, expected
        assert run("check", url + name, *options) == (0, expected.replace(root, url))


def test_check_finds_a_damaged_object(bucket, run):
    url = bucket.upload(write_numbered("data", 12))
    bucket.put("data/00010.npy", npy(np.full(40, 10))[:-8])
    status, output = run("check", url)
    assert status == 1 and "00010.npy" in output and "truncated" in output


def test_check_keeps_many_requests_in_flight(bucket, run):
    url = bucket.upload(write_numbered("data", 64))
    bucket.inject(delay=0.1)
    assert run("check", url)[0] == 0 and bucket.peak_in_flight() >= 8


@pytest.mark.parametrize(("bucket", "write", "name"), DATASETS + STORES, indirect=["bucket"])
def test_pack(bucket, run, write, name):
    write()
    for root, out in [(os.path.abspath("data"), "local"), (bucket.upload("data"), "remote")]:
        status, output = run("pack", root + name, out)
        assert status == 0, output
    local, remote = contents(Path("local")), contents(Path("remote"))
    assert remote.keys() == local.keys()
    assert all(remote[name] == local[name] for name in local if name.endswith(".npy"))


def test_pack_writes_to_no_bucket(bucket, run):
    arrays()
    status, output = run("pack", "data", bucket.url("out"))
    assert status == 2 and bucket.url("out") in output and os.listdir() == ["data"]


@on("s3", "gs")
def test_report(bucket, run):
    write_files("data", PHOTOS)
    save_weights([1, 5, 2, 6, 3, 4])
    found = []
    for root in ("data", bucket.upload("data")):
        assert run("report", "table.npz", "--data", root)[0] == 0
        found.append(({i: card["src"] for i, card in Page().cards.items()}, rows()))
    assert found[0] == found[1]


def test_a_refusal_is_one_message_with_no_secret(bucket, run, monkeypatch):
    url = bucket.upload(write_numbered("data", 2))
    use_keys(monkeypatch, KEYS._replace(secret="wrong-secret"))
    for command in (["check", url], ["pack", url, "out"]):
        status, output = run(*command)
        assert status == 2 and url in output and "SignatureDoesNotMatch" in output
        assert KEYS.id not in output and "wrong-secret" not in output


def test_an_outage_while_archives_are_sampled_loses_no_field(bucket, run, monkeypatch):
    write_tar("data/0.tar", {"0.jpg": picture(0), "0.cls": b"3"})
    url = bucket.upload("data")
    members = native.tar_members

    def during_an_outage(path):
        bucket.inject(outage=True)
        try:
            return members(path)
        finally:
            bucket.inject()

    shorten_time_limit(bucket, monkeypatch)
    monkeypatch.setattr(native, "tar_members", during_an_outage)
    status, output = run("pack", url, "out")
    assert status == 2 and "gave up" in output and os.listdir() == ["data"]


def test_a_policy_that_allows_one_folder_is_enough(bucket, run):
    url = bucket.upload(write_numbered("data", 3))
    bucket.inject(prefix="data/")
    for command in (["check", url], ["pack", url, "out"], ["doctor", url]):
        status, output = run(*command)
        assert status == 0, output
    assert len(st.Dataset(url, dtype="int64", window=10)) == 12


def test_a_failed_download_ends_cleanly(bucket):
    group = zarr.open_group("data/a.zarr", mode="w")
    group.create_array("x", data=np.ones((90, 9)), chunks=(1, 9))
    url = bucket.upload("data")
    bucket.inject(delay=0.05, denied="/40/0")
    done = python("-m", "dali_sampletrack", "pack", f"{url}/a.zarr", "out", succeeds=False)
    assert done.returncode == 2 and "40/0: the server answered 403" in done.stderr
    assert os.listdir() == ["data"]


def test_nothing_is_downloaded_for_an_output_that_exists(bucket, run):
    zarr_3()
    status, output = run("pack", bucket.upload("data") + "/a.zarr", "data")
    assert status == 2 and "is not an empty folder" in output
    assert not [request for request in bucket.reads() if "/c/" in request.key]


def test_a_table_is_a_local_file(bucket, run):
    status, output = run("report", url := bucket.url("table.npz"))
    assert status == 2 and f"{url}: this is a URL" in output
    with pytest.raises(ValueError, match="this is a URL"):
        st.SampleWeights(3).save(url)


def test_doctor(bucket):
    url = bucket.upload(write_numbered("data", 2))
    done = python("-m", "dali_sampletrack", "doctor", url)
    assert url in done.stdout and bucket.requests() and os.listdir() == ["data"]
    assert KEYS.id not in done.stdout + done.stderr and KEYS.secret not in done.stdout + done.stderr
