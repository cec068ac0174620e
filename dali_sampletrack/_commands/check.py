"""Read and summarise a dataset, and list every bad or unpaired file."""

from __future__ import annotations

import argparse
from dataclasses import dataclass, field
from typing import Any

from .._dataset import Dataset
from ._data import add_data_arguments, data_arguments


class _Inspected(Dataset):
    _collects_problems = True


@dataclass
class _Summary:
    name: str
    dtype: str = ""
    smallest: list[int] = field(default_factory=list)
    largest: list[int] = field(default_factory=list)
    size: int = 0
    sound_files: list[int] = field(default_factory=list)
    bytes_to_read: int = 0

    def add(self, file: int, survey: Any) -> None:
        if survey.has_samples:
            self.dtype = survey.dtype
            self.smallest = list(map(min, self.smallest or survey.smallest, survey.smallest))
            self.largest = list(map(max, self.largest or survey.largest, survey.largest))
        self.size += survey.data_bytes
        self.sound_files.append(file)
        self.bytes_to_read += survey.total_bytes

    def __str__(self) -> str:
        if not self.dtype:
            return "no readable sample"
        axes = [
            str(low) if low == high else f"{low}..{high}"
            for low, high in zip(self.smallest, self.largest, strict=True)
        ]
        shape = f"({', '.join(axes)}{',' * (len(axes) == 1)})"
        return f"{self.dtype}, shape {shape}, {_size_text(self.size)}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a folder, a file list, or a .npy/.npz stack")
    parser.add_argument(
        "--quick",
        action="store_true",
        help="check headers and sizes only, and leave the data and its checksums unread",
    )
    add_data_arguments(parser)


def run(args: argparse.Namespace) -> int:
    dataset = _Inspected(**data_arguments(args.path, args))
    problems: list[str] = dataset._native.problems
    whole = not problems
    warnings: list[str] = []
    summaries = [
        _check_headers(dataset._native, number, name, problems, warnings)
        for number, name in enumerate(dataset._fields or ["data"])
    ]
    if not args.quick:
        _read_data(dataset._native, summaries, problems)

    print(f"samples      {len(dataset):,}{'' if whole else ' complete'}")
    for summary in summaries:
        print(f"{summary.name:<12} {summary}")
    print(f"size         {_size_text(sum(summary.size for summary in summaries))}")
    if whole:
        print(f"fingerprint  {dataset.fingerprint}")
    if args.quick:
        print("not read     the arrays' data and the archives' checksums (--quick)")
    if warnings:
        _print_list("warnings", warnings)
    _print_list("problems", problems)
    return 1 if problems else 0


def _check_headers(
    native: Any, number: int, name: str, problems: list[str], warnings: list[str]
) -> _Summary:
    from tqdm import tqdm

    summary = _Summary(name)
    files = range(native.file_count(number))
    for file in tqdm(files, desc=name, unit=" files", disable=None, leave=False):
        try:
            if survey := native.survey(number, file):
                summary.add(file, survey)
                warnings += survey.warnings
        except RuntimeError as error:
            problems.append(str(error))
    return summary


def _read_data(native: Any, summaries: list[_Summary], problems: list[str]) -> None:
    from tqdm import tqdm

    total = sum(summary.bytes_to_read for summary in summaries)
    with tqdm(
        total=total, desc="Reading", unit="B", unit_scale=True, disable=None, leave=False
    ) as progress:
        for number, summary in enumerate(summaries):
            for file in summary.sound_files:
                try:
                    for count in iter(native.survey(number, file).read_piece, 0):
                        progress.update(count)
                except RuntimeError as error:
                    problems.append(str(error))


def _print_list(title: str, lines: list[str]) -> None:
    # The fields of one archive all report a fault of the archive itself.
    distinct = dict.fromkeys(lines)
    print(f"{title:<12} {len(distinct):,}")
    for line in distinct:
        print(f"  {line}")


def _size_text(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.4g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
