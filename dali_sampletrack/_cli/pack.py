"""Pack a dataset or an MXNet RecordIO file into one array file per field."""

import argparse
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from .._data import pack, recordio
from .._data.audit import Audit
from .._data.dataset import open_dataset
from .data_options import add_data_arguments, describe, given_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="a folder, a file list, one .npy or .npz file of rows, or a RecordIO file of .npy "
        "payloads",
    )
    parser.add_argument("out", metavar="OUT", help="the folder to create; it must be new or empty")
    parser.add_argument(
        "--names",
        nargs="+",
        metavar="NAME",
        help="a name for each packed field (default: taken from --fields; "
        "'data label' for RecordIO)",
    )
    add_data_arguments(parser)


def run(args: argparse.Namespace) -> int:
    convert = _pack_recordio if recordio.is_recordio(Path(args.source)) else _pack_dataset
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = _show_warning
        count = convert(args)
    print(f"Packed {count:,} sample{'s' * (count != 1)} into {args.out}. Read them with")
    print(f"  file_root={args.out!r}, fields={pack.packed_fields(args.out)}")
    return 0


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    from tqdm import tqdm

    tqdm.write(f"sampletrack: warning: {message}", file=sys.stderr)


def _pack_dataset(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    spec = describe(args.source, args)
    dataset, fields = open_dataset(spec), spec.fields or []
    names = _checked(args.names or default_names(fields), len(fields) or 1)
    with (
        tqdm(total=len(dataset), desc="Packing", unit=" samples", disable=None) as progress,
        tqdm(
            desc="Verifying", unit="B", unit_scale=True, disable=None, leave=False, delay=1
        ) as verifying,
    ):

        def samples() -> Iterator[pack.Sample]:
            for index in range(len(dataset)):
                sample = dataset[index]
                arrays = sample if isinstance(sample, tuple) else (sample,)
                yield dict(zip(names, arrays, strict=True))
                progress.update()

        audit = Audit(verifying.update, reads_every_row=True)
        return pack.write(
            samples(), args.out, lambda i: f"{dataset.source_info(i)} (sample {i})", audit
        )


def _pack_recordio(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    path = Path(args.source)
    for option, value in given_options(args).items():
        if value:
            raise ValueError(f"{path}: --{option.replace('_', '-')} does not apply to RecordIO")
    data, label = _checked(args.names or ["data", "label"], 2)
    size = path.stat().st_size
    audit = Audit()
    with tqdm(total=size, desc="Packing", unit="B", unit_scale=True, disable=None) as progress:

        def samples() -> Iterator[pack.Sample]:
            for number, record in enumerate(recordio.read_records(path)):
                if record.surplus:
                    audit.note_dropped(
                        f"{path} (record {number}): its header declares {record.data.nbytes} "
                        f"bytes of data, and the {record.surplus} after them are not read"
                    )
                yield {data: record.data, label: record.label}
                progress.update(record.end - progress.n)

        return pack.write(samples(), args.out, lambda i: f"{path} (record {i})", audit)


def default_names(fields: list[str]) -> list[str]:
    """The last telling piece of each field, or all of its pieces if the last ones clash."""
    pieces = [_pieces(field) for field in fields or ["*"]]
    for names in ([p[-1] for p in pieces], ["_".join(p) for p in pieces]):
        if len(set(names)) == len(names) and max(map(len, names)) <= 60:
            return names
    raise ValueError(f"the fields {fields} suggest no short, distinct names; pass --names")


def _pieces(field: str) -> list[str]:
    bare = re.sub(r"\.np[yz](?=:|$)", "", field, flags=re.IGNORECASE)
    words = (re.sub(r"[\W_]+", "_", piece).strip("_") for piece in re.split("[/:]", bare))
    return [word for word in words if word] or ["data"]


def _checked(names: list[str], count: int) -> list[str]:
    if len(names) != count or len(set(names)) != count:
        raise ValueError(f"--names needs {count} different name(s), one per field, not {names}")
    for name in names:
        pack.check_field_name(name)
    return names
