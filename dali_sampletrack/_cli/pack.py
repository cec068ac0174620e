"""Pack a dataset into one array file per field.

Sample i of the source is sample i of the result, and keeps its name. If a RecordIO file's first
record holds a .npy file, all must, and they are packed as arrays with their float32 labels and
without their ids.

The exit status is 2 for a bad argument, a bad source or a failed write, and 130 for Ctrl-C. It is
141 if the output was closed early, though the pack may be written.
"""

import argparse
import dataclasses
import os
from collections.abc import Callable, Iterator
from typing import Any

from .._base.output import check_target, local_path
from .._base.signatures import NPY_MAGIC
from .._data.audit import Audit
from .._data.dataset import dataset_of, parts_of
from .._formats.archives import RecordIO
from .._formats.packs import packed_fields
from .._packing import pack
from .._packing.npy_payload import decode_array
from .._packing.pack_source import default_names, names_worth_keeping, samples_of
from .data_options import PATH_HELP, add_data_arguments
from .describe import describe, open_all


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", nargs="+", metavar="SOURCE", help=PATH_HELP)
    parser.add_argument("out", metavar="OUT", help="the folder to create; it must be new or empty")
    parser.add_argument(
        "--names",
        nargs="+",
        metavar="NAME",
        help="a name for each packed field (default: from --fields or --ext, or 'data label')",
    )
    add_data_arguments(parser)


def run(args: argparse.Namespace) -> int:
    count = _pack(args)
    print(f"Packed {count:,} sample{'s' * (count != 1)} into {args.out}. Read them with")
    print(f"  file_root={args.out!r}, fields={packed_fields(args.out)}")
    return 0


def _pack(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    if os.path.isfile(args.out) and args.out.lower().endswith((".tar", ".rec")):
        raise ValueError(f"{args.out} is data; the last argument is the folder to create")
    check_target(local_path(args.out))
    dataset, holds_arrays = dataset_of(open_all(describe(args.source, args))), False
    recipe = parts_of(dataset).parts[0].recipe
    titles = recipe.field_titles()
    names = _checked(args.names or default_names(titles), len(titles))
    if isinstance(recipe, RecordIO) and dataset[0][0].tobytes().startswith(NPY_MAGIC):
        # Every record, whatever an index beside the file lists.
        whole = dataclasses.replace(
            recipe, scalar_labels=True, index_paths=recipe.index_paths or []
        )
        dataset, holds_arrays = dataset_of(open_all([whole])), True

    def name_of(index: int) -> str:
        return f"{dataset.source_info(index)} (sample {index})"

    with tqdm(
        desc="Verifying", unit="B", unit_scale=True, disable=None, leave=False, delay=1
    ) as verifying:
        audit = Audit(verifying.update, reads_every_row=True)
        samples = samples_of(dataset, names)
        if holds_arrays:
            samples = _decoded(samples, names[0], name_of, audit)
        with tqdm(None, "Packing", len(dataset), unit=" samples", disable=None) as shown:
            kept = names_worth_keeping(dataset)
            return pack.write(
                samples, args.out, name_of, audit, kept, dataset.classes, shown.update
            )


def _decoded(
    samples: Iterator[dict[str, Any]], field: str, name_of: Callable[[int], str], audit: Audit
) -> Iterator[dict[str, Any]]:
    for index, sample in enumerate(samples):
        try:
            array, surplus = decode_array(sample[field].tobytes())
        except ValueError as error:
            raise ValueError(f"{name_of(index)}: {error}") from error
        if surplus:
            audit.note_dropped(
                f"{name_of(index)}: its header declares {array.nbytes} bytes of data, and the "
                f"{surplus} after them are not read"
            )
        yield {**sample, field: array}


def _checked(names: list[str], count: int) -> list[str]:
    if len(names) != count or len(set(names)) != count:
        raise ValueError(f"--names needs {count} different name(s), one per field, not {names}")
    for name in names:
        pack.check_field_name(name)
    return names
