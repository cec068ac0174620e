"""The names of a pack's samples and classes. docs/stored-formats.md describes the format."""

from __future__ import annotations

import os

import numpy as np

SAMPLE_NAMES = "sampletrack-names.bin"
CLASS_NAMES = "sampletrack-classes.bin"

_HEADING, _VERSION = b"sampletrack names ", 1
HEADER = _HEADING + b"%d\0" % _VERSION


def encoded(name: object) -> bytes:
    if not isinstance(name, (str, bytes, os.PathLike)):
        raise TypeError(f"its name must be a string or a path, not {name!r:.60}")
    if b"\0" in (text := os.fsencode(name)):
        raise ValueError(f"its name, {name!r:.60}, holds a zero byte")
    return text + b"\0"


class StoredNames:
    """They are decoded as they are asked for, since there may be millions."""

    def __init__(self, contents: bytes, path: str) -> None:
        version = contents[:40].partition(b"\0")[0].removeprefix(_HEADING)
        if contents.startswith(_HEADING) and version.isdigit() and int(version) > _VERSION:
            raise RuntimeError(
                f"{path}: it is in format {int(version)}, but this release reads format "
                f"{_VERSION}; upgrade dali-sampletrack"
            )
        if not (contents.startswith(HEADER) and contents.endswith(b"\0")):
            raise RuntimeError(f"{path}: the file is damaged; the pack can be read without it")
        self._contents = contents
        self._numbers: dict[str, int] = {}
        self._ends = np.flatnonzero(np.frombuffer(contents, np.uint8) == 0)

    def find(self, name: str) -> int | None:
        self._numbers = self._numbers or {self[n]: n for n in reversed(range(len(self)))}
        return self._numbers.get(name)

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> str:
        return os.fsdecode(self._contents[self._ends[index] + 1 : self._ends[index + 1]])
