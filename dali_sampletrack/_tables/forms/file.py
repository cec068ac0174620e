"""A table as an `.npz` file: a JSON header and plain arrays, a piece at a time."""

from __future__ import annotations

import json
import math
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ..._base import output
from .pieces import PIECE_BYTES, Pieces, flat_bytes
from .state import Snapshot, parse_header

_STAGED = "staged_"
_MOST_DEFLATED = 1032  # times

# What zipfile raises for one kind of damage or another.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def write(snapshot: Snapshot, file: BinaryIO) -> None:
    """As `np.savez` would, in place of all that the file holds."""
    arrays: dict[str, Any] = {
        # The staged names are listed so that a file which has lost those arrays is noticed.
        "header": np.array(json.dumps({**snapshot.header(), "staged": list(snapshot.staged)})),
        **snapshot.columns,
        **{_STAGED + name: row for name, row in snapshot.staged.items()},
    }
    file.seek(0)
    file.truncate()
    try:
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items():
                _write_array(archive, f"{name}.npy", array)
    except ValueError as error:
        # Interrupted while it opens a member, zipfile complains that the member is open.
        raise error.__context__ or error from None


def _write_array(archive: zipfile.ZipFile, name: str, array: Any) -> None:
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    with archive.open(name, "w", force_zip64=True) as member:
        np.lib.format.write_array_header_1_0(member, header)
        for piece in array.each() if isinstance(array, Pieces) else [array]:
            member.write(flat_bytes(piece).data)


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[Snapshot]:
    """Opens a file without regard to its kind. Its columns are yet to be read."""
    with _naming(path), open(output.local_path(path), "rb") as file:
        with _damage():
            archive = zipfile.ZipFile(file)
            if "header.npy" not in archive.namelist():
                raise ValueError("there is no header.npy in it; a table's save() writes one")
            held = os.fstat(file.fileno()).st_size
            for one in archive.infolist():
                if one.file_size > held * (_MOST_DEFLATED if one.compress_type else 1):
                    raise ValueError(f"{one.filename} claims more bytes than the file can hold")
            arrays = {
                name.removesuffix(".npy"): _array(archive, name) for name in archive.namelist()
            }
        text = arrays.pop("header").whole()
        with _damage():
            header = json.loads(str(text))
        fields = parse_header(header)
        staged = {
            name.removeprefix(_STAGED): arrays.pop(name).whole()
            for name in list(arrays)
            if name.startswith(_STAGED)
        }
        if list(staged) != header.get("staged"):
            raise ValueError(
                f"it is damaged: it has the staged arrays {list(staged)}, "
                f"not {header.get('staged')}"
            )
        yield Snapshot(**fields, columns=arrays, staged=staged)


@contextmanager
def _naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Puts the file's name in front of a complaint about its contents."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from None


@contextmanager
def _damage() -> Iterator[None]:
    try:
        yield
    except _ZIP_ERRORS as error:
        raise ValueError(f"it is damaged, unfinished or not a table's file ({error})") from None


def _array(archive: zipfile.ZipFile, name: str) -> Pieces:
    """Its header counts only if the archive agrees. The last piece verifies the checksum."""
    with archive.open(name) as member:
        if np.lib.format.read_magic(member) != (1, 0):
            raise ValueError(f"{name} is not in .npy format 1.0")
        try:
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        except (SyntaxError, TypeError, TokenError):
            raise ValueError(f"{name} has no sound header") from None
        start = member.tell()
    size = math.prod(shape) * dtype.itemsize
    if (
        dtype.hasobject
        or min(shape, default=0) < 0
        or start + size != archive.getinfo(name).file_size
    ):
        raise ValueError(f"{name} does not hold {dtype} of shape {shape}")

    def each() -> Iterator[NDArray[np.uint8]]:
        with _damage(), archive.open(name) as member:
            member.read(start)
            for at in range(0, size, PIECE_BYTES):
                yield np.frombuffer(member.read(PIECE_BYTES), np.uint8, min(PIECE_BYTES, size - at))

    return Pieces(shape, dtype, each)
