"""How a command names a dataset."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import Any

from .._data.pack import packed_fields
from .._data.spec import DatasetSpec


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how to read the data, as in the reader")
    group.add_argument("--fields", nargs="+", metavar="FIELD", help="such as '*_x.npy' '*_y.npy'")
    group.add_argument("--rows", action="store_true", help="each row of each file is a sample")
    group.add_argument("--file-filter", metavar="GLOB", help="the names to find (default: *.npy)")
    group.add_argument("--file-root", metavar="DIR", help="what a file list's names start from")


def given_options(args: argparse.Namespace) -> dict[str, Any]:
    """Those of the options above that were given, by the reader's names."""
    given = {name: getattr(args, name) for name in ("fields", "rows", "file_filter", "file_root")}
    return {name: value for name, value in given.items() if value not in (None, False)}


def describe(path: str, args: argparse.Namespace) -> DatasetSpec:
    """The dataset that is a folder, a packed folder, a file list or a single stack."""
    given = given_options(args)
    is_stack = path.lower().endswith((".npy", ".npz")) or ".npz:" in path.lower()
    is_stack = is_stack or _starts_like_an_array(path)
    if not os.path.isdir(path) and not is_stack and os.path.exists(path):
        return DatasetSpec.of(file_list=path, **given)
    if args.file_root:
        raise ValueError(f"{path} is not a file list, so --file-root does not apply")
    if is_stack and "://" not in path and not os.path.isdir(path):
        stack = Path(path)
        return DatasetSpec.of(**{"fields": [stack.name], **given, "file_root": stack.parent})
    fields = args.fields or packed_fields(path)
    return DatasetSpec.of(**{**given, "file_root": path, "fields": fields})


def _starts_like_an_array(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(6).startswith((b"\x93NUMPY", b"PK\3\4"))
