"""Reads MXNet RecordIO files whose payloads are `.npy` arrays.

A record is one or more parts. A part is the magic number, a word with the part's kind in its top
3 bits and its length below, and its bytes padded to a multiple of 4. The writer splits a record
wherever it contains the magic number, and leaves that number out.
"""

import io
import math
import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.binding import native

_MAGIC = struct.pack("<I", 0xCED7230A)
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
# MXNet's IRHeader: the number of array labels, the scalar label, and a 128-bit id.
_HEADER = struct.Struct("<If16x")
# NumPy 2 can write these reprs into a .npy header, and cannot read them.
_SCALAR = re.compile(rb"np\.u?(?:int\d+|longlong)\((\d+)\)|np\.(True|False)_")


class Record(NamedTuple):
    data: NDArray[Any]
    label: NDArray[np.float32]
    end: int
    """The offset just past the record."""
    surplus: int
    """The number of bytes in the payload after its array."""


def is_recordio(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == _MAGIC or path.suffix.lower() == ".rec"


def read_records(path: Path) -> Iterator[Record]:
    """The records in file order, one in memory at a time."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size == 0:
            raise ValueError(f"{path}: the file is empty")
        _check_against_index(path, size)
        number = 0
        while (start := file.tell()) < size:
            try:
                data, label, surplus = _decode(_join_parts(file, size))
            except ValueError as error:
                raise ValueError(f"{path} (record {number}, at byte {start}): {error}") from error
            yield Record(data, label, file.tell(), surplus)
            number += 1


def _check_against_index(path: Path, size: int) -> None:
    """A file cut between two records looks whole; only the index beside it can tell."""
    index = path.with_suffix(".idx")
    if index == path or not index.is_file():
        return
    with index.open("rb") as lines:
        for line in lines:
            _, tab, offset = line.strip().rpartition(b"\t")
            if tab and offset.isdigit() and int(offset) >= size:
                raise ValueError(
                    f"{path}: {index.name} lists a record at byte {int(offset)}, but the file "
                    f"holds {size} bytes; it may be an unfinished copy"
                )


def _join_parts(file: BinaryIO, size: int) -> bytes:
    parts: list[bytes] = []
    while True:
        head = _read_exactly(file, 8, size)
        if head[:4] != _MAGIC:
            raise ValueError("the magic number is missing; the file is damaged or not RecordIO")
        kind, length = divmod(int.from_bytes(head[4:], "little"), 1 << 29)
        if kind not in ((_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)):
            raise ValueError(f"part {len(parts)} is out of sequence; the file is damaged")
        parts.append(_read_exactly(file, length, size))
        _read_exactly(file, -length % 4, size)
        if kind in (_WHOLE, _LAST):
            return _MAGIC.join(parts)


def _read_exactly(file: BinaryIO, count: int, size: int) -> bytes:
    # Capped, so that a damaged length allocates no more than the file holds.
    data = file.read(min(count, size - file.tell()))
    if len(data) < count:
        raise ValueError(
            f"the file ends {count - len(data)} bytes or more before the record does; "
            "it may be an unfinished copy"
        )
    return data


def _decode(record: bytes) -> tuple[NDArray[Any], NDArray[np.float32], int]:
    if len(record) < _HEADER.size:
        raise ValueError(f"its {len(record)} bytes are too few for a label header")
    labels, scalar = _HEADER.unpack_from(record)
    payload = _HEADER.size + 4 * labels
    if payload > len(record):
        raise ValueError(
            f"its header promises {labels} labels, but it holds only {len(record)} bytes; "
            "records must be made with mxnet.recordio.pack"
        )
    label = np.frombuffer(record, "<f4", labels, _HEADER.size) if labels else np.float32(scalar)
    data, surplus = _npy(record, payload)
    return data, np.asarray(label), surplus


def _npy(record: bytes, start: int) -> tuple[NDArray[Any], int]:
    """The array, and the bytes left over. Unlike `np.load`, this allocates nothing on trust."""
    stream = io.BytesIO(record)
    stream.seek(start)
    magic = stream.read(8)
    if magic[:6] != b"\x93NUMPY":
        known = native.foreign_format(record[start:])
        raise ValueError(
            f"its payload starts with {magic!r}, and is not a .npy array"
            + (f": {known}" if known else "")
        )
    if magic[6:] not in (b"\1\0", b"\2\0", b"\3\0"):
        raise ValueError(f"its payload has the unknown .npy version {tuple(magic[6:])}")
    # Format 3.0 differs from 2.0 only in how it encodes the field names of structured dtypes.
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if magic[6] == 1 else npy.read_array_header_2_0
    length = stream.read(2 if magic[6] == 1 else 4)
    text = stream.read(int.from_bytes(length, "little"))
    text = _SCALAR.sub(lambda scalar: (scalar[1] or scalar[2]).ljust(len(scalar[0])), text)
    try:
        shape, fortran, dtype = read_header(io.BytesIO(length + text))
    except Exception as error:  # NumPy lets the Python tokenizer's and parser's errors through.
        raise ValueError(f"its .npy header is damaged: {error}") from error
    if dtype.kind not in "biufc":
        raise ValueError(f"its payload has dtype {dtype}, which is not numeric")
    count, held = math.prod(shape), len(record) - stream.tell()
    if min(shape, default=0) < 0 or count * dtype.itemsize > held:
        raise ValueError(f"its .npy header promises {dtype} of shape {shape} in {held} bytes")
    if held > count * dtype.itemsize and record.startswith(b"\r\n", stream.tell() - 1):
        raise ValueError("its payload is damaged: its line feeds were converted to CRLF")
    values: NDArray[Any] = np.frombuffer(record, dtype, count, stream.tell())
    return values.reshape(shape, order="F" if fortran else "C"), held - values.nbytes
