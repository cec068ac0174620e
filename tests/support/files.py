"""Writes arrays, archives and records for the tests, and reads packs back with NumPy alone."""

import io
import struct
import zipfile
from pathlib import Path

import numpy as np

from support.make_cases import npy
from support.places import FIXTURES

PACK_V1 = FIXTURES / "pack_v1"
RECORDIO = FIXTURES / "recordio"
MAGIC = 0xCED7230A
METHODS = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]
LARGE = np.random.default_rng(0).integers(0, 255, (5, 1 << 20), np.uint8)


def write_array(path, array, form, version=None):
    if form == "npy":
        path.write_bytes(npy(array, version))
    else:
        with path.open("wb") as file:
            (np.savez if form == "stored" else np.savez_compressed)(file, array)


def archive(method=zipfile.ZIP_DEFLATED, comment=b"", **members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as opened:
        opened.comment = comment
        for name, array in members.items():
            opened.writestr(f"{name}.npy", npy(array))
    return buffer.getvalue()


def write_content(name, content, method=None):
    """As a plain file, or as the member x of an archive."""
    if method is None:
        Path(name).write_bytes(content)
    else:
        with zipfile.ZipFile(name, "w", method) as opened:
            opened.writestr("x.npy", content)


def spoil_checksum(name):
    content = bytearray(Path(name).read_bytes())
    content[content.rindex(b"PK\1\2") + 16] ^= 1
    Path(name).write_bytes(content)
    with zipfile.ZipFile(name) as opened:
        assert opened.testzip() == "x.npy"


def make(root, *files):
    for number, name in enumerate(files):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        with (root / name).open("wb") as file:
            np.save(file, np.int64(number))
    return root


def listed(dataset):
    return [dataset.source_info(i) for i in range(len(dataset))]


def part(data, kind=0):
    return struct.pack("<II", MAGIC, kind << 29 | len(data)) + data + bytes(-len(data) % 4)


def labelled(payload, label=0.0, count=0):
    return struct.pack("<IfQQ", count, label, 0, 0) + payload


def unpack(folder, field):
    """A field's samples, by np.load alone."""
    values = np.load(Path(folder, f"{field}.npy"))
    table = Path(folder, f"{field}.shapes.npy")
    if not table.exists():
        return list(values)
    shapes = np.load(table)
    assert shapes.dtype == np.int64 and values.shape == (shapes.prod(axis=1).sum(),)
    pieces = np.split(values, shapes.prod(axis=1).cumsum()[:-1])
    return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]


def pack_v1_samples():
    for i, frames in enumerate([3, 0, 5, 1]):
        features = np.arange(2 * frames, dtype=np.float32).reshape(2, frames) + 100 * i
        yield {"features": features, "labels": np.int32(i)}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
