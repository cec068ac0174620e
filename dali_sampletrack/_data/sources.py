"""From the `source_info` of any DALI reader to sample indices."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import PathLike, Paths, paths
from .._base.mistakes import constructor, spell_checked
from .stock_names import lmdb_names, tfrecord_names


class SourceIndex:
    """Gives indices for DALI's own readers, from each sample's `source_info`.

    Prefer `fn.sampletrack.reader` over a `Dataset`, which needs none. With `st.Iterator(...,
    sources=...)`, DALI's reader must have `pad_last_batch=True`, so the last batch stays full. The
    index comes from the first output that still has `source_info`, and "valid" from the reader's
    metadata.

    Those readers cannot seek. So a sampler, a rewind, a restore, `skip` and `indices_at` raise, and
    a loop after a `break` reads and drops the rest of the epoch. Save and load the tables by
    themselves.

    Args:
        names: Each sample's name, in index order. A leading `./` is ignored, and an unknown, empty
            or repeated name is an error.
    """

    @spell_checked
    def __init__(self, names: Iterable[PathLike]) -> None:
        self._positions: dict[str, int] = {}
        for position, given in enumerate(paths("names", names) or []):
            name = _plain(given)
            if not name:
                raise ValueError(f"names[{position}] is empty")
            if (first := self._positions.setdefault(name, position)) != position:
                raise ValueError(f"{name!r} is both names[{first}] and names[{position}]")
        if not self._positions:
            raise ValueError("names is empty")

    @constructor
    def from_tfrecord(cls, path: Paths, index_path: Paths) -> SourceIndex:
        """The records of `fn.readers.tfrecord`, in file order.

        Spell `path` and `index_path` as you do for that reader, since they are part of each name.
        """
        return cls(tfrecord_names(paths("path", path) or [], paths("index_path", index_path) or []))

    @constructor
    def from_lmdb(cls, path: Paths, keys: Iterable[str | bytes] | None = None) -> SourceIndex:
        """The entries of `fn.readers.caffe` or `caffe2`, in their order, given the same `path`.

        The keys are read from them, unless `keys` has those of one database. DALI 2.0 garbles the
        keys, so this needs 2.1 or later.
        """
        return cls(lmdb_names(paths("path", path) or [], keys))

    @cached_property
    def names(self) -> list[str]:
        """The names in index order, as `sampletrack report --names` takes them."""
        return list(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def indices(self, tensor_list: Any) -> NDArray[np.int64]:
        """Returns the position of each sample of `tensor_list`, which may be on the GPU."""
        return positions_in(self, [source_info_of(tensor_list[i]) for i in range(len(tensor_list))])

    def _find(self, source_info: str, slot: int) -> int:
        if not source_info:
            raise ValueError(
                f"sample {slot} of the batch has no source_info; some operators drop it, so use an "
                "output that comes from the reader more directly"
            )
        position = self._positions.get(_plain(source_info))
        if position is None:
            hint = ". DALI 2.0 adds stray bytes to an LMDB's keys, so this needs DALI 2.1 or later"
            runs_on = " at key " in source_info and any(
                map(_plain(source_info).startswith, self._positions)
            )
            raise ValueError(
                f"the batch holds {source_info!r}, which is not among the names; they look like "
                f"{next(iter(self._positions))!r}{hint * runs_on}"
            )
        return position

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint_of(self._positions)


def positions_in(index: SourceIndex, names: list[str]) -> NDArray[np.int64]:
    return np.array([index._find(name, i) for i, name in enumerate(names)], np.int64)  # noqa: SLF001


def fingerprint_of_index(index: SourceIndex) -> str:
    return index._fingerprint  # noqa: SLF001


def source_info_of(tensor: Any) -> str:
    try:
        return str(tensor.source_info())
    except UnicodeDecodeError as error:  # DALI takes every name for UTF-8.
        return os.fsdecode(error.object)


def fingerprint_of(names: Iterable[str]) -> str:
    """Tables and checkpoints store this, so it must never change."""
    digest = hashlib.blake2b(digest_size=8)
    for name in names:
        digest.update(os.fsencode(_plain(name)) + b"\0")
    return digest.hexdigest()


def _plain(name: str) -> str:
    while name.startswith("./"):
        name = name[2:]
    return name
