import io
import shutil
import struct

import numpy as np
import pytest
from support.files import MAGIC, RECORDIO, labelled, part

from dali_sampletrack._data.recordio import is_recordio, read_records


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def with_shape(shape):
    stream = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue() + bytes(8)


def read(tmp_path, content):
    (tmp_path / "a.rec").write_bytes(content)
    return list(read_records(tmp_path / "a.rec"))


def test_a_file_that_mxnet_wrote():
    records = list(read_records(RECORDIO / "clips.rec"))
    assert [record.end for record in records] == [440, 2336, 3172, 3388, 4668, 5332]
    with np.load(RECORDIO / "expected.npz") as expected:
        for i, record in enumerate(records):
            np.testing.assert_array_equal(record.data, expected[f"data_{i}"], strict=True)
            np.testing.assert_array_equal(record.label, expected[f"label_{i}"], strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_scalar_labels_padding_and_array_layouts(tmp_path, version):
    samples = [
        np.arange(5, dtype=np.uint8),
        np.arange(6, dtype=">i2").reshape(2, 3).T,
        np.zeros((3, 0)),
        np.array(True),
    ]
    content = b"".join(part(labelled(npy(x, version), i + 0.5)) for i, x in enumerate(samples))
    for i, (record, x) in enumerate(zip(read(tmp_path, content), samples, strict=True)):
        np.testing.assert_array_equal(record.data, x, strict=True)
        np.testing.assert_array_equal(record.label, np.float32(i + 0.5), strict=True)


def test_a_header_with_numpys_integers(tmp_path):
    (record,) = read(tmp_path, part(labelled(with_shape((np.int64(2), np.uint8(1))))))
    np.testing.assert_array_equal(record.data, np.zeros((2, 1), "f4"), strict=True)


def test_middle_and_empty_parts(tmp_path):
    values = np.array([1, MAGIC, MAGIC, 2, MAGIC], "<u4")
    pieces = labelled(npy(values)).split(struct.pack("<I", MAGIC))
    content = b"".join(map(part, pieces, [1, 2, 2, 3]))
    assert read(tmp_path, content)[0].data.tolist() == values.tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"not a record", "magic number is missing"),
        (part(b"abcd", 3), "part 0 is out of sequence"),
        (part(b"abcd", 1) + part(b"abcd", 0), "part 1 is out of sequence"),
        (part(b"abcd", 1), "unfinished copy"),
        (struct.pack("<II", MAGIC, 2**29 - 1), "ends 536870911 bytes or more before"),
        (part(b"abcd"), "too few for a label header"),
        (part(labelled(b"", count=2**31)), "promises 2147483648 labels"),
        (part(labelled(b"\xff\xd8\xff\xe0 a JPEG")), "not a .npy array"),
        (part(labelled(b"\x93NUMPY\x09\x00")), r"version \(9, 0\)"),
        (part(labelled(b"\x93NUMPY\x01\x00\x04\x00{'a(")), "header is damaged"),
        (part(labelled(npy(np.array([{}])))), "dtype object"),
        (part(labelled(with_shape((10**10,)))), r"shape \(10000000000,\) in 8 bytes"),
        (part(labelled(with_shape((-1,)))), r"shape \(-1,\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_located(tmp_path, content, message):
    good = part(labelled(npy(np.ones(1))))
    with pytest.raises(ValueError, match=rf"a\.rec \(record 1, at byte 168\): .*{message}"):
        read(tmp_path, good + content)


def test_every_cut_is_noticed(tmp_path):
    whole = (RECORDIO / "clips.rec").read_bytes()
    for size in [*range(2337, 3172, 7), len(whole) - 1]:
        with pytest.raises(ValueError, match="unfinished copy"):
            read(tmp_path, whole[:size])
    with pytest.raises(ValueError, match="the file is empty"):
        read(tmp_path, b"")
    assert len(read(tmp_path, whole[:2336])) == 2
    shutil.copy(RECORDIO / "clips.idx", tmp_path / "a.idx")
    with pytest.raises(ValueError, match=r"a\.idx lists a record at byte 2336"):
        read(tmp_path, whole[:2336])


@pytest.mark.filterwarnings("ignore")
def test_random_damage_gives_records_or_a_named_error(tmp_path):
    whole = (RECORDIO / "clips.rec").read_bytes()[:440]
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(500):
        damaged = bytearray(whole)
        damaged[rng.integers(130)] = rng.integers(256)
        try:
            assert len(read(tmp_path, damaged)) == 1
        except ValueError as error:
            assert "a.rec (record" in str(error)
            refused += 1
    assert refused > 200


def test_detection(tmp_path):
    shutil.copy(RECORDIO / "clips.rec", tmp_path / "renamed.bin")
    assert is_recordio(tmp_path / "renamed.bin")
    assert not any(map(is_recordio, [tmp_path, tmp_path / "no.rec", RECORDIO / "expected.npz"]))
