"""Tells from a path, and the options beside it, which format a command was given."""

from __future__ import annotations

import fnmatch
import os
import re
import sys
from collections.abc import Mapping
from typing import Any

from .._base.binding import native
from .._data.kinds import container_paths
from .data_options import OPTIONS_OF

_GLANCE = 5000
_TAR_ENDINGS = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst")


def recognise(path: str, options: Mapping[str, Any]) -> str:
    if "format" in options:
        return str(options["format"])
    if os.path.isdir(path):
        return _of_folder(path, options)
    first = container_paths(path, "")[0]
    start = _start(first)
    if is_stack(first):
        return "npy"
    if start.startswith(b"\x0a\x23\xd7\xce") or first.lower().endswith(".rec"):
        return "recordio"
    if start[257:262] == b"ustar" or first.lower().endswith(_TAR_ENDINGS):
        return "webdataset"
    return _of_list(path, start, options)


def is_stack(path: str) -> bool:
    named = path.lower().endswith((".npy", ".npz")) or ".npz:" in path.lower()
    return named or _start(path).startswith((b"\x93NUMPY", b"PK\3\4"))


def has_columns(path: str) -> bool:
    """Whether a list of arrays goes on after a name, as a table does."""
    after = rb"\.np[yz][\"']?[ \t]*[,;|\t ][ \t,;|]*[^\s,;|]"
    before = rb"[,;|\t]\s*[\"']?[^\r\n,;|\t]+\.np[yz]"
    lines = [line for line in _start(path).replace(b"\0", b"").lower().splitlines() if line.strip()]
    lines = [line for line in lines if not line.lstrip(b"\xef\xbb\xbf\xff\xfe ").startswith(b"#")]
    named = [line for line in lines if re.search(rb"\.np[yz]", line)]
    if not named:  # Names without their extensions.
        return bool(lines) and all(re.search(rb"[,;|\t]\s*[^\s,;|]", line) for line in lines[-3:-1])
    # With a name last on its line, only a header tells a column from a comma in the name.
    headed = lines[0] not in named and re.search(rb"\w[\"']?\s*[,;|\t]\s*[\"']?\w", lines[0])
    return all(re.search(after, one) or (headed and re.search(before, one)) for one in named[:2])


def is_media(name: str) -> bool:
    return any(fnmatch.fnmatchcase(name.lower(), pattern) for pattern in native.media_filters())


def _start(path: str) -> bytes:
    if not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        return file.read(1 << 16)


def _find(folder: str, patterns: list[str], most_entries: int = _GLANCE) -> list[str]:
    try:
        return list(
            map(os.fsdecode, native.list_files(os.fsencode(folder), patterns, most_entries))
        )
    except (RuntimeError, ValueError):  # Opening the dataset will say so, with more care.
        return []


def _of_folder(folder: str, options: Mapping[str, Any]) -> str:
    if filters := options.get("file_filter"):
        return "files" if all(map(is_media, filters)) or "dir_filter" in options else "npy"
    found = _find(folder, [*native.media_filters(), "*.tar", "*.rec"])
    direct = {os.path.splitext(name)[1].lower() for name in found if "/" not in name}
    signs = {
        "files": any("/" in name and is_media(name) for name in found),
        "webdataset": ".tar" in direct,
        "recordio": ".rec" in direct,
    }
    if not any(signs.values()):
        signs["files"] = any(map(is_media, found))
    fitting = [kind for kind, own in OPTIONS_OF.items() if set(options) <= set(own)]
    others = [kind for kind, sign in signs.items() if sign and kind in fitting]
    if not others:
        return fitting[0] if fitting else "npy"
    # Arrays come first, as they always have.
    if "npy" in fitting and _find(folder, ["*.npy"], sys.maxsize):
        others.insert(0, "npy")
    if len(others) > 1:
        print(
            f"sampletrack: {folder} is read with --format {others[0]}, but also holds data for "
            f"--format {others[1]}",
            file=sys.stderr,
        )
    return others[0]


def _of_list(path: str, start: bytes, options: Mapping[str, Any]) -> str:
    text = start.replace(b"\0", b"").lower()
    if re.search(rb"\.np[yz]", text) or not set(options) <= set(OPTIONS_OF["files"]):
        return "npy"
    if any(pattern[1:].encode() in text for pattern in native.media_filters()):
        return "files"
    # Its names have other extensions, or none.
    root = options.get("file_root") or os.path.dirname(path) or "."
    if "columns" in options or has_columns(path) or re.search(rb"(?m)\S[ \t]+\d+\s*$", text):
        stems = set(re.findall(rb"[^\s,;|\"'/\\]+", text))
        names = (os.fsencode(name).lower() for name in _find(root, ["*.npy", "*.npz"]))
        return "npy" if any(os.path.basename(name)[:-4] in stems for name in names) else "files"
    return "npy"
