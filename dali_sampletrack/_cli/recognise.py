"""Tells from a path, and the options beside it, which format a command was given.

A folder is read as the first kind that it holds: arrays, classes of media, tars, RecordIO, HDF5 or
Zarr, LMDB, TFRecord, Parquet, Arrow, JSON Lines. There each HDF5 file or Zarr store is one sample
unless --rows is given, while one that is named itself gives its rows. With --dtype, any file that
is not named like a list holds values with no header.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from functools import cache
from typing import Any

from .._base.binding import native
from .._base.locations import exists, is_file, is_folder, start_of
from .._base.notices import warn
from .._base.signatures import NPY_MAGIC, ZIP_MAGIC
from .._base.store import Store
from .._formats import megatron
from .._formats.archives import COMPRESSED_TARS, container_paths
from .._formats.chunks.entries import split_entry
from .._formats.columns import huggingface, jsonl, parquet
from .._formats.records import lmdb, tfrecord
from .data_options import OPTIONS_OF

#: How many of a folder's entries are looked at for a first guess.
GLANCE = 5000
_TABLES = {
    "tfrecord": re.compile(rf"{tfrecord.ENDINGS.pattern}|(^|/)[^./]+-\d+-of-\d+$"),
    "parquet": parquet.ENDINGS,
    "huggingface": huggingface.ENDINGS,
    "jsonl": jsonl.ENDINGS,
}


def recognise(path: str, options: Mapping[str, Any]) -> str | None:
    """None for a list, which says what it is only once it is read."""
    if "format" in options:
        return str(options["format"])
    fitting = [kind for kind, own in OPTIONS_OF.items() if set(options) <= set(own)] or ["npy"]
    if not any(map(is_media, options.get("fields") or [".jpg"])):
        fitting = [kind for kind in fitting if kind != "files"]
    if "megatron" in fitting and _is_megatron(path):
        return "megatron"
    if is_folder(path):
        if "lmdb" in fitting and is_file(os.path.join(path, lmdb.DATA)):
            return "lmdb"
        if "files" in fitting and "fields" in options:
            return "files"
        if "parquet" in fitting and (table := _table_in(path, options.get("fields", []))):
            return table
        return _of_folder(path, fitting, options.get("file_filter"))
    first = container_paths(path, "")[0]
    start, name = start_of(first), first.lower()
    if is_array(first, options):
        return "npy"
    if table := _table_named(first) or ("parquet" if start.startswith(b"PAR1") else None):
        return table
    if start.startswith(b"\x0a\x23\xd7\xce") or name.endswith(".rec"):
        return "recordio"
    if start[257:262] == b"ustar" or name.endswith((".tar", *COMPRESSED_TARS)):
        return "webdataset"
    if start[16:20] == b"\xde\xc0\xef\xbe":
        return "lmdb"
    return None if exists(path) else fitting[0]


def _is_megatron(path: str) -> bool:
    if is_folder(path):
        found = [os.path.join(path, name) for name in _find(path, ["*.idx"], GLANCE)]
    else:
        is_named = megatron.ENDINGS.search(path) or not exists(path)
        found = container_paths(megatron.ENDINGS.sub("", path) + ".idx", "") if is_named else []
    return bool(found) and start_of(found[0], 64).startswith(b"MMIDIDX")


def _table_named(name: str) -> str | None:
    return next((kind for kind, endings in _TABLES.items() if endings.search(name)), None)


def _table_in(folder: str, fields: list[str]) -> str | None:
    """A table often lies beside the files that it tells of, and those are then the data."""
    if any(re.search(r"(?i)\*|\.np[yz]", field) or split_entry(field) for field in fields):
        return None
    names = _find(folder, ["*"], GLANCE)
    kinds = [kind for kind in _TABLES if kind in map(_table_named, names)]
    return kinds[0] if kinds and not holds_readable_data(folder) else None


def is_stack(path: str) -> bool:
    named = re.search(r"(?i)\.np[yz](:|$)", path) is not None
    return named or start_of(path).startswith((NPY_MAGIC, ZIP_MAGIC))


def is_array(path: str, options: Mapping[str, Any]) -> bool:
    # Among files with no header, only its name tells a list.
    is_list = path.lower().endswith((".txt", ".lst", ".list", ".csv", ".tsv"))
    return is_stack(path) or ("dtype" in options and not is_list)


def is_media(name: str) -> bool:
    return name.lower().endswith(_media_endings())


@cache
def _media_endings() -> tuple[str, ...]:
    return tuple(one[1:] for one in (*native.media_filters(), *native.other_media_filters()))


def _find(folder: str, patterns: list[str], most_entries: int = sys.maxsize) -> list[str]:
    try:
        return Store(folder).files(patterns, most_entries)
    except native.StoreError:
        raise
    except (RuntimeError, ValueError):  # Opening the dataset will say so, with more care.
        return []


def holds_readable_data(folder: str) -> bool:
    """Whether a folder has arrays, archives or classes of media, which are read as they lie."""
    found = _find(folder, ["*.npy", "*.npz", "*.rec", "*.tar", *native.media_filters()], GLANCE)
    return any("/" in name or not is_media(name) for name in found)


def _of_folder(folder: str, fitting: list[str], filters: list[str] | None) -> str:
    fitting = [kind for kind in fitting if kind not in (*_TABLES, "megatron", "lmdb")]
    if len(fitting) == 1:
        return fitting[0]
    if filters:
        found = _find(folder, filters, GLANCE) or _find(folder, filters)
        is_arrays = any(is_stack(os.path.join(folder, name)) for name in found[:20])
        return "files" if not is_arrays and any(map(is_media, found or filters)) else "npy"
    has_arrays = "npy" in fitting and (_find(folder, ["*.npy"], GLANCE) or _find(folder, ["*.npy"]))
    patterns = [*native.media_filters(), "*.rec", "*.tar", *(f"*{end}" for end in COMPRESSED_TARS)]
    found = _find(folder, patterns, GLANCE if has_arrays else sys.maxsize)
    direct = [name.lower() for name in found if "/" not in name]
    signs = [
        ("npy", bool(has_arrays)),  # Arrays come first, as they always have.
        ("files", any("/" in name and is_media(name) for name in found)),
        ("webdataset", any(name.endswith(".tar") for name in direct)),
        ("recordio", any(name.endswith(".rec") for name in direct)),
    ]
    kinds = [kind for kind, sign in signs if sign and kind in fitting]
    if len(kinds) > 1:
        warn(
            f"{folder} is read with --format {kinds[0]}, but also holds data for "
            f"--format {kinds[1]}"
        )
    # These lead to the error that says most.
    near_misses = [
        ("files", any(map(is_media, direct))),
        ("webdataset", any(name.endswith(COMPRESSED_TARS) for name in direct)),
    ]
    return (kinds or [kind for kind, sign in near_misses if sign and kind in fitting] or fitting)[0]
