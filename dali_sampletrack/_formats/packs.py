"""A pack's manifest, and the names and labels that it keeps. See docs/stored-formats.md."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .._base.binding import native
from .._base.store import Store
from .._lists.numbers import Numbered
from .pack_names import CLASS_NAMES, SAMPLE_NAMES, StoredNames

MANIFEST = "sampletrack-pack.txt"
_HEADING, _VERSION = "sampletrack pack ", 1
_LABEL_FIELD = "label.npy"


def is_field_name(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(r"\w[\w-]{0,59}", name) is not None


def manifest_text(field_names: Sequence[str]) -> str:
    return "".join(f"{line}\n" for line in (f"{_HEADING}{_VERSION}", *field_names))


def read_manifest(store: Store, needs_fields: bool = True) -> list[str] | None:
    """The reader's `fields`, or None unless it is a pack. One of a later version is an error."""
    path, contents = os.path.join(store.location, MANIFEST), store.read(MANIFEST)
    if contents is None and not (needs_fields and os.path.lexists(path)):
        return None
    heading, *names = re.split("[\r\n]+", os.fsdecode(contents or b"").rstrip("\r\n"))
    found = re.match(rf"{_HEADING}(\d{{1,9}})", heading)
    if found and int(found[1]) > _VERSION:
        raise RuntimeError(
            f'{path}: it starts with "{heading[:40]}", so the data is packed in format {found[1]}, '
            f"but this release reads format {_VERSION}; upgrade dali-sampletrack"
        )
    is_sound = bool(names) and all(map(is_field_name, names))
    if heading != f"{_HEADING}{_VERSION}" or (needs_fields and not is_sound):
        raise RuntimeError(
            f"{path}: the file is damaged; it should hold the line '{_HEADING}{_VERSION}' and then "
            "one field name per line"
        )
    return [f"{name}.npy" for name in names] if is_sound else []


def packed_fields(folder: str | os.PathLike[str]) -> list[str] | None:
    """The reader's `fields` for a packed folder, or None if `folder` is not one."""
    try:
        store = Store(os.fspath(folder))
    except native.StoreError:
        raise
    except RuntimeError:
        return None
    return read_manifest(store)


class Pack:
    """One that has the fields `own`, and of which the fields `read` make `size` samples."""

    def __init__(self, store: Store, own: list[str], read: list[str], size: int) -> None:
        self._store, self._own, self._read, self._size = store, own, read, size

    @cached_property
    def names(self) -> StoredNames | None:
        stored = self._stored(SAMPLE_NAMES)
        if stored is not None and len(stored) != self._size:
            raise RuntimeError(
                f"{self._store.location}/{SAMPLE_NAMES}: it has {len(stored)} names for "
                f"{self._size} samples; the pack can be read without it"
            )
        return stored

    @cached_property
    def classes(self) -> list[str] | None:
        stored = self._stored(CLASS_NAMES)
        return None if stored is None else [stored[number] for number in range(len(stored))]

    def labels(self) -> Numbered | None:
        values = self._label_array
        return None if values is None else Numbered(values.astype(np.int64).ravel(), self.classes)

    def label_field(self) -> tuple[int, str, list[int]] | None:
        """Its position, dtype and shape, if it is read."""
        if _LABEL_FIELD not in self._read or (values := self._label_array) is None:
            return None
        return self._read.index(_LABEL_FIELD), values.dtype.name, list(values.shape[1:])

    @cached_property
    def _label_array(self) -> np.ndarray | None:
        """The field that labels are packed into, if it holds one integer for each sample."""
        is_stack = _LABEL_FIELD in self._own and not self._store.is_file("label.shapes.npy")
        if not is_stack or (contents := self._store.read(_LABEL_FIELD)) is None:
            return None
        values: np.ndarray = np.load(io.BytesIO(contents))
        return values if values.dtype.kind in "iu" and values.size == self._size else None

    def _stored(self, file: str) -> StoredNames | None:
        contents, path = self._store.read(file), os.path.join(self._store.location, file)
        return None if contents is None else StoredNames(contents, path)


def require_one_source(store: Store) -> None:
    """For windows. The rows of several files are one stack in a pack, which only its names show."""
    if (size := store.size_of(SAMPLE_NAMES)) is None:
        return
    start, end = (store.glimpses([SAMPLE_NAMES], 8192, at)[0][1] for at in (0, max(0, size - 8192)))
    names = [*start.split(b"\0")[1:2], *end.split(b"\0")[-2:-1]]
    rows = [re.fullmatch(rb"(?s)(.*)\[\d+\]", name) for name in names]
    if len(files := [*dict.fromkeys(os.fsdecode(row[1]) for row in rows if row)]) > 1:
        raise ValueError(
            f"{store.location} holds the rows of several files, from {files[0]} to {files[1]}, so "
            "a window would span two of them; read those files themselves, or pack each by itself "
            "and concatenate the packs"
        )
