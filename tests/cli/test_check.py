"""`sampletrack check` reads what it vouches for."""

import io
import os
import signal
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tqdm
from support.files import LARGE, METHODS, archive, spoil_checksum, write_content
from support.make_cases import npy, sample
from support.pipelines import assert_same, bytes_read, python

import dali_sampletrack as st
from dali_sampletrack._cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def check(capsys):
    return lambda *arguments: (main(["check", *arguments]), capsys.readouterr().out)


@pytest.mark.parametrize("options", [[], ["--quick"], ["--rows"]])
@pytest.mark.parametrize("method", [None, *METHODS])
@pytest.mark.parametrize("surplus", [b"\0", sample(5).tobytes(), npy(sample(5))], ids=len)
def test_data_beyond_the_header_is_a_warning(check, surplus, method, options):
    write_content("a.npy", npy(sample()), method)
    write_content("b.npy", npy(sample()) + surplus, method)
    status, output = check(".", *options)
    warning, last = output.partition("warnings     1\n")[2].splitlines()
    member = "" if method is None else 'member "x": '
    assert warning.startswith(
        f"  b.npy: {member}its header declares 48 bytes of data, and the {len(surplus)} after"
    )
    if method != zipfile.ZIP_DEFLATED:
        assert ("another array" in warning) == (surplus == npy(sample(5)))
    assert (status, last) == (0, "problems     0")
    assert_same(st.Dataset(".")[1], sample())


def test_an_empty_filter_is_not_the_default_one(check):
    np.save("a.npy", sample())
    assert (check(".")[0], check(".", "--file-filter", "")[0]) == (0, 2)


def test_archives_end_to_end_are_a_warning(check):
    with open("saved.npz", "wb") as file:
        np.savez(file, x=sample())
        first = file.tell()
        np.savez(file, x=sample(1))
    one = archive(x=sample())
    write_content("joined.npz", one + one)
    write_content("padded.npz", one + bytes(9))
    for name, count in {"saved.npz": first, "joined.npz": len(one), "padded.npz": 9}.items():
        assert f"  {name}: {count} bytes are outside the archive" in check(name)[1]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("zip64", [False, True])
def test_a_sound_archive_has_no_findings(check, monkeypatch, method, zip64):
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    write_content("a.npz", archive(method, b"a comment", y=sample(), x=LARGE))
    status, output = check("a.npz:x")
    assert status == 0 and "warnings" not in output and "not read" not in output


@pytest.mark.parametrize("position", [0, 1 << 20, LARGE.size - 1])
@pytest.mark.parametrize("field", ["a.npz", "*.npz:x"])
def test_one_wrong_bit_in_a_stored_member(check, field, position):
    np.savez("a.npz", x=LARGE)
    content = bytearray(Path("a.npz").read_bytes())
    content[content.index(LARGE[0, :64].tobytes()) + position] ^= 4
    write_content("a.npz", content)
    with pytest.raises(zipfile.BadZipFile, match="CRC"):
        np.load("a.npz")["x"]
    status, output = check(".", "--fields", field)
    assert status == 1 and 'member "x": its data is damaged: the checksum does not' in output


@pytest.mark.parametrize("method", METHODS)
def test_the_checksum_covers_what_follows_the_data(check, method):
    write_content("a.npz", npy(sample()) + bytes(100), method)
    spoil_checksum("a.npz")
    status, output = check("a.npz")
    assert status == 1 and "checksum does not match" in output


@pytest.mark.parametrize("method", [None, *METHODS])
@pytest.mark.parametrize("options", [[], ["--rows"]])
def test_quick_reads_headers_and_says_so(check, method, options):
    write_content("a.npy", npy(LARGE), method)
    before = bytes_read()
    full = check(".", *options)[1].splitlines()
    between = bytes_read()
    quick = check(".", "--quick", *options)[1].splitlines()
    assert 1 <= (between - before) / LARGE.size < 1.2
    assert (bytes_read() - between) / LARGE.size < 0.1
    assert quick.pop(-2).startswith("not read     the arrays' data") and quick == full


def test_a_terminal_shows_progress_in_bytes(check, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    np.save("a.npy", LARGE)
    monkeypatch.setattr(sys, "stderr", Terminal())
    check("a.npy")
    assert "Reading:" in sys.stderr.getvalue() and "/5.24M" in sys.stderr.getvalue()


@pytest.mark.parametrize("method", [None, *METHODS])
def test_ctrl_c_stops_it_inside_a_file(check, monkeypatch, method):
    write_content("a.npy", npy(LARGE), method)
    monkeypatch.setattr(tqdm.tqdm, "update", lambda *_: signal.raise_signal(signal.SIGINT))
    before = bytes_read()
    assert check("a.npy") == (130, "")
    assert bytes_read() - before < LARGE.size / 2


@pytest.mark.parametrize("options", [[], ["--rows"]])
def test_memory_does_not_grow_with_the_data(options):
    np.savez_compressed("a.npz", np.zeros((4, 1 << 25), np.uint8))
    os.mkdir("small")
    np.savez_compressed("small/a.npz", np.zeros((4, 1), np.uint8))
    code = """
import re, sys
from dali_sampletrack._cli import main
for root in ("small", "."):
    assert main(["check", root, "--file-filter", "*.npz", *sys.argv[1:]]) == 0
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr)
"""
    small, large = map(int, python("-c", code, *options).stderr.split())
    assert large - small < 16 << 10


@pytest.mark.parametrize("method", [None, *METHODS])
def test_an_empty_stack_is_checked_and_not_summarised(check, method):
    write_content("a.npy", npy(sample()), method)
    alone = check(".", "--rows")[1].splitlines()
    write_content("b.npy", npy(np.zeros(0, "i1")) + b"rows", method)
    status, output = check(".", "--rows")
    assert status == 0 and output.splitlines()[:3] == alone[:3]
    assert "  b.npy: " in output and "declares 0 bytes of data, and the 4 after" in output
    if method is not None:
        spoil_checksum("b.npy")
        status, output = check(".", "--rows")
        assert status == 1 and "checksum does not match" in output


def test_data_beyond_a_table_of_shapes_is_a_warning(check):
    st.pack(({"x": np.ones(size)} for size in (1, 2)), "packed")
    assert "warnings" not in check("packed")[1]
    with open("packed/x.shapes.npy", "ab") as file:
        file.write(bytes(8))
    status, output = check("packed")
    assert status == 0
    assert "  x.shapes.npy: its header declares 16 bytes of data, and the 8 after" in output


def test_a_shadowed_member_is_a_warning(check):
    np.savez("a.npz", x=sample(), y=sample())
    with zipfile.ZipFile("a.npz", "a") as opened, pytest.warns(UserWarning, match="Duplicate"):
        opened.writestr("x.npy", npy(sample(1)))
    status, output = check("a.npz:x")
    assert status == 0 and 'a.npz: member "x": the archive has 2 members of this name' in output
    assert "warnings" not in check("a.npz:y")[1]


@pytest.mark.parametrize("options", [[], ["--quick"], ["--rows"]])
@pytest.mark.parametrize("method", [None, *METHODS])
def test_converted_line_endings_are_a_problem(check, method, options):
    content = npy(np.arange(10, 22, dtype="u1").reshape(3, 4))
    write_content("a.npy", content.replace(b"\n", b"\r\n"), method)
    status, output = check(".", *options)
    assert status == 1 and "converted to CRLF" in output and "warnings" not in output
    write_content("a.npy", content.replace(b" \n", b" \r"), method)
    assert check(".", *options)[0] == 0
