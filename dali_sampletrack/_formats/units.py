"""What the formats share whose samples a library decodes. native/formats/units/ runs them."""

from __future__ import annotations

import bisect
import hashlib
import importlib
import io
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.binding import native
from .._base.store import Store, as_names

Bytes = NDArray[np.uint8]
_this_thread = threading.local()
NO_BYTES: Bytes = np.empty(0, np.uint8)


class Kind(IntEnum):
    """What a unit's decoder is given."""

    #: It has none, since its range is its values.
    RAW = 0
    #: Its range, as uint8.
    CODED = 1
    #: Its `native.File`.
    OPENED = 2
    #: Likewise, and it may only say where in that the samples lie.
    INDEXED = 3
    #: None.
    MADE = 4


class Codec(IntEnum):
    """Those that the reader undoes by itself, where a unit is nothing but its values under one."""

    OTHER = 0
    ZSTD = 1
    ZLIB = 2


class Decoded(NamedTuple):
    #: None if the places are the file's.
    values: Bytes | None
    #: Of a table: a row with each sample's offset and extents. A bad one's offset is `fault(n)`.
    places: NDArray[np.int64] | None = None
    causes: Sequence[str] = ()


def fault(cause: int) -> int:
    return -1 - cause


class Units(NamedTuple):
    """Some units, and their decoder, which any thread may call with a unit's number among them."""

    files: Sequence[str]
    #: A row for each: its kind; its file, offset and size there, which is -1 for all of it; and
    #: about how many bytes it decodes to.
    table: ArrayLike
    decode: Callable[[int, Any], Decoded]
    #: All else that the result depends on, so that a cache can tell it from others.
    settings: str
    #: What an error calls a unit.
    title: Callable[[int], str]
    #: For each or for all.
    codec: ArrayLike = Codec.OTHER


def for_reader(store: Store, groups: Sequence[Units], hold_many_samples: bool) -> native.Units:
    tables, firsts = [np.empty((0, 7), np.int64)], [0]
    files: list[str] = []
    for group in groups:
        table = np.array(group.table, np.int64).reshape(-1, 5)
        table[:, 1] += len(files)
        salt = hashlib.blake2b(ascii(group.settings).encode(), digest_size=7).digest()
        salts = int.from_bytes(salt, "little") + np.arange(len(table))
        tables.append(np.column_stack([table, salts, np.broadcast_to(group.codec, len(table))]))
        files += group.files
        firsts.append(firsts[-1] + len(table))
    decoders = [(group.decode, group.title) for group in groups]

    def decode(number: int, data: Any) -> tuple[Any, Any, list[bytes]]:
        note_decoders_thread()
        at = bisect.bisect_right(firsts, number) - 1
        (own, title), number = decoders[at], number - firsts[at]
        try:
            values, places, causes = own(number, data)
        except (native.StoreError, ImportError, MemoryError):  # These are never masked.
            raise
        except Exception as error:  # Each codec has errors of its own.
            raise RuntimeError(f"{title(number)} cannot be decoded: {_text_of(error)}") from None
        return values, places, [*map(os.fsencode, causes)]

    whole = np.concatenate(tables)
    return native.Units(store.native, as_names(files), whole, decode, hold_many_samples)


def note_decoders_thread() -> None:
    _this_thread.decodes = True


def is_a_decoders_thread() -> bool:
    return hasattr(_this_thread, "decodes")


def _text_of(error: Exception) -> str:
    return " ".join(str(error).split())[:400] or type(error).__name__


@contextmanager
def blaming(title: str) -> Iterator[None]:
    """Whatever a library raises about a file becomes a RuntimeError that names it."""
    try:
        yield
    except ImportError as error:
        raise ImportError(f"{title}: {error}") from None
    except native.StoreError:
        raise
    except Exception as error:
        raise RuntimeError(f"{title}: {_text_of(error)}") from None


def library(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        advice = f'`pip install "dali-sampletrack[{extra}]"`'
        raise ImportError(f"reading it needs {module}: {advice} ({error})") from None


@cache
def largest_block() -> int:
    return native.limits()[1] // 2


def require_sane(size: int, what: str) -> None:
    if not 0 <= size <= largest_block():
        raise RuntimeError(
            f"{what} claims to decode to {size:,} bytes, and the limit is half of this machine's "
            f"memory, {largest_block():,}; it is damaged, or has to be saved in smaller blocks"
        )


def as_bytes(values: Any) -> Bytes:
    """Of an array in C order, or a buffer."""
    if isinstance(values, np.ndarray):
        return np.ascontiguousarray(values).reshape(-1).view(np.uint8)
    return np.frombuffer(values, np.uint8) if values is not None and len(values) else NO_BYTES


def joined(pieces: Iterable[Decoded]) -> Decoded:
    """Their samples, one after the other."""
    every = list(pieces)
    if len(every) == 1:
        return every[0]
    tables = [np.asarray(one.places) for one in every]
    places = np.zeros((sum(map(len, tables)), max(own.shape[1] for own in tables)), np.int64)
    causes: list[str] = []
    row = start = 0
    for one, own in zip(every, tables, strict=True):
        rows = places[row : row + len(own)]
        rows[:, : own.shape[1]] = own
        rows[:, 0] += np.where(own[:, 0] < 0, -len(causes), start)
        row, start = row + len(own), start + len(as_bytes(one.values))
        causes += one.causes
    return Decoded(np.concatenate([as_bytes(one.values) for one in every]), places, causes)


class FileObject(io.RawIOBase):
    """For a library to read. `read_at(offset, count)` gives fewer bytes only at the end."""

    def __init__(self, read_at: Callable[[int, int], Bytes], size: int) -> None:
        self._read_at, self._size, self._at = read_at, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read_buffer(self, count: int) -> Bytes:
        """pyarrow calls this in place of `read`, and does not copy the result."""
        data = self._read_at(self._at, count)
        self._at += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        out = np.frombuffer(buffer, np.uint8)
        data = self.read_buffer(len(out))
        out[: len(data)] = data
        return len(data)
