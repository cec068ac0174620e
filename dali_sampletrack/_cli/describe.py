"""From a command's paths and options to the description of a dataset."""

from __future__ import annotations

import argparse
import dataclasses
import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

from .._base.binding import native
from .._data import kinds
from .._data.pack import packed_fields
from .._data.spec import DatasetSpec
from .data_options import OPTIONS_OF, flag, given_options
from .recognise import has_columns, is_media, is_stack, recognise

_MOST_EXTENSIONS = 30


def describe(paths: Sequence[str], args: argparse.Namespace, *, whole: bool = True) -> DatasetSpec:
    """Without `whole`, it may lack the fields that only later archives have."""
    options = given_options(args)
    kind = recognise(paths[0], options)
    options.pop("format", None)
    if misplaced := [name for name in options if name not in OPTIONS_OF[kind]]:
        raise ValueError(f"{paths[0]}: {flag(misplaced[0])} does not apply to --format {kind}")
    if kind == "recordio":
        return kinds.recordio_spec(paths, **options)
    if kind == "webdataset":
        archives = kinds.container_paths(paths, ".tar")
        ext = options.pop("ext", None) or _extensions(archives if whole else archives[:1])
        return kinds.webdataset_spec(archives, ext, **options)
    path, *others = paths
    if others:
        raise ValueError(f"{others[0]}: only WebDataset and RecordIO take several paths")
    is_list = os.path.exists(path) and not os.path.isdir(path) and not is_stack(path)
    if "file_root" in options and not is_list:
        raise ValueError(f"{path} is not a file list, so --file-root does not apply")
    options["file_list" if is_list else "file_root"] = path
    if kind == "files":
        filters = {f"{name}s": options.pop(name, None) for name in ("file_filter", "dir_filter")}
        return kinds.files_spec(**filters, **options)
    return _arrays(path, options)


def _arrays(path: str, options: dict[str, Any]) -> DatasetSpec:
    options["file_filter"] = options.get("file_filter", [None])[-1]
    if "file_list" in options:
        spec = DatasetSpec.of(**options)
        is_table = not spec.labels_from and has_columns(path)
        return dataclasses.replace(spec, labels_from="table") if is_table else spec
    if "://" not in path and not os.path.isdir(path) and is_stack(path):
        stack = Path(path)
        return DatasetSpec.of(**{"fields": [stack.name], **options, "file_root": stack.parent})
    return DatasetSpec.of(**{**options, "fields": options.get("fields") or packed_fields(path)})


def _extensions(archives: list[str]) -> list[str]:
    """One entry for each, with pictures and sounds first, and together if no sample has two."""
    kinds_of_sample: dict[tuple[str, ...], None] = {}
    for archive in archives:
        with suppress(RuntimeError):  # Opening the dataset reports it.
            names = map(_split, native.tar_members(os.fsencode(archive)))
            for _, members in groupby(filter(None, names), lambda member: member[0]):
                kinds_of_sample[tuple(extension for _, extension in members)] = None
    found = list(dict.fromkeys(one for sample in kinds_of_sample for one in sample if one))
    if len(found) > _MOST_EXTENSIONS:
        raise ValueError(
            f"{archives[0]}: its members have {len(found)} extensions, such as {found[:3]}, since "
            "an extension starts at a name's first dot; pass --ext"
        )
    media = [one for one in found if is_media(f".{one}")]
    if media and all(len(set(sample) & set(media)) < 2 for sample in kinds_of_sample):
        media = [";".join(media)]
    return media + [one for one in found if not is_media(f".{one}")] or ["jpg"]


def _split(member: bytes) -> tuple[str, str] | None:
    """The key and the extension, unless the member is hidden."""
    folder, slash, name = os.fsdecode(member).rpartition("/")
    stem, _, extension = name.partition(".")
    return (folder + slash + stem, extension) if stem else None
