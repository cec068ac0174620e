"""How a command names a dataset."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import Any

from .._dataset import Dataset
from .._pack import packed_fields


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how to read the data, as in the reader")
    group.add_argument("--fields", nargs="+", metavar="FIELD", help="such as '*_x.npy' '*_y.npy'")
    group.add_argument("--rows", action="store_true", help="each row of each file is a sample")
    group.add_argument("--file-filter", metavar="GLOB", help="the names to find (default: *.npy)")
    group.add_argument("--file-root", metavar="DIR", help="what a file list's names start from")


def data_arguments(path: str, args: argparse.Namespace) -> dict[str, Any]:
    """The reader's arguments for a folder, a packed folder, a file list or a single stack."""
    given = {"fields": args.fields, "rows": args.rows, "file_filter": args.file_filter}
    is_stack = path.lower().endswith((".npy", ".npz")) or ".npz:" in path.lower()
    is_stack = is_stack or _starts_like_an_array(path)
    if not os.path.isdir(path) and not is_stack and os.path.exists(path):
        return {"file_list": path, "file_root": args.file_root, **given}
    if args.file_root:
        raise ValueError(f"{path} is not a file list, so --file-root does not apply")
    if is_stack and "://" not in path and not os.path.isdir(path):
        stack = Path(path)
        return {"file_root": stack.parent, **given, "fields": args.fields or [stack.name]}
    return {"file_root": path, **given, "fields": args.fields or packed_fields(path)}


def open_dataset(path: str, args: argparse.Namespace) -> Dataset:
    return Dataset(**data_arguments(path, args))


def _starts_like_an_array(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(6).startswith((b"\x93NUMPY", b"PK\3\4"))
