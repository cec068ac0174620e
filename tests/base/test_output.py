"""What we write keeps people's edits, and reaches no new readers."""

import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest
from support.places import FIXTURES

import dali_sampletrack as st
from dali_sampletrack._cli import main

REPORT = ["w-report.html", "w-report.csv"]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    usual = os.umask(0o022)
    os.mkdir("data")
    for i in range(3):
        np.save(f"data/{i}.npy", np.full((8, 8), i))
    (table := st.SampleWeights(3)).update([0, 1, 2], [1.0, 2.0, 3.0])
    table.commit()
    table.save("w.npz")
    yield table
    os.umask(usual)


def modes(*paths):
    return [stat.S_IMODE(os.stat(path).st_mode) for path in paths]


def report(*options):
    return main(["report", "w.npz", "--data", "data", *options])


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664])
def test_a_file_keeps_its_mode(table, mode):
    assert report() == 0 and modes("w.npz", *REPORT) == [0o644] * 3
    for name in ("w.npz", *REPORT):
        os.chmod(name, mode)
    table.save("w.npz")
    assert report() == 0 and modes("w.npz", *REPORT) == [mode] * 3


@pytest.mark.parametrize(
    ("private", "mode", "expected"),
    [
        ("data/1.npy", 0o600, 0o600),
        ("data/1.npy", 0o640, 0o640),
        ("data", 0o700, 0o600),
        ("data", 0o755, 0o644),
    ],
)
def test_a_report_and_a_pack_are_as_private_as_their_data(private, mode, expected):
    os.chmod(private, mode)
    assert report() == main(["pack", "data", "by command"]) == 0
    st.pack(({"x": x} for x in st.Dataset("data")), "by hand")
    assert set(modes(*REPORT, *Path().glob("by */*"))) == {expected}
    assert modes("by hand") == [expected | (expected & 0o444) >> 2]


def test_a_table_is_as_private_as_its_data_or_the_file_that_it_came_from(table):
    os.chmod("data/0.npy", 0o600)
    st.Iterator(st.Reader(st.Dataset("data"), batch_size=2, seed=7), "x", track=table)
    table.save("tracked.npz")
    st.SampleWeights.load("tracked.npz").save("copy.npz")
    assert modes("tracked.npz", "copy.npz") == [0o600] * 2


def test_a_report_is_as_private_as_its_table():
    os.chmod("w.npz", 0o600)
    assert report() == 0 and modes(*REPORT) == [0o600] * 2


@pytest.mark.parametrize("name", REPORT)
@pytest.mark.parametrize(
    "edit", [lambda text: text + "checked", lambda text: text.replace("2", "7")]
)
def test_an_edited_report_is_never_replaced(name, edit, capsys):
    assert report() == report("--lowest") == 0
    Path(name).write_text(edit(Path(name).read_text()))
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    assert report() == 2 and f"{name} exists" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before


def test_a_stored_report_is_known_to_be_unchanged():
    shutil.copytree(FIXTURES / "report_v1", ".", dirs_exist_ok=True)
    assert report() == 0 and "2.npy" in Path("w-report.csv").read_text()


def test_a_link_is_followed_and_the_file_and_its_folder_are_synced(table, monkeypatch):
    os.symlink("data/kept.npz", "link.npz")
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append(os.fstat(file).st_ino))
    table.save("link.npz")
    assert synced == [os.stat(path).st_ino for path in ("data/kept.npz", "data")]
    assert os.path.islink("link.npz")
