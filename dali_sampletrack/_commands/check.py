"""Summarise a dataset, and list every bad or unpaired file."""

from __future__ import annotations

import argparse
from dataclasses import dataclass, field

from .._dataset import Dataset
from ._data import add_data_arguments, data_arguments


class _Inspected(Dataset):
    _collects_problems = True


@dataclass
class _Summary:
    dtype: str = ""
    smallest: list[int] = field(default_factory=list)
    largest: list[int] = field(default_factory=list)
    size: int = 0

    def add(self, dtype: str, smallest: list[int], largest: list[int], size: int) -> None:
        self.dtype = dtype
        self.smallest = list(map(min, self.smallest or smallest, smallest))
        self.largest = list(map(max, self.largest or largest, largest))
        self.size += size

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
    add_data_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    dataset = _Inspected(**data_arguments(args.path, args))
    problems: list[str] = dataset._native.problems
    whole = not problems
    summaries = [(name, _Summary()) for name in dataset._fields or ["data"]]
    for number, (name, summary) in enumerate(summaries):
        files = range(dataset._native.file_count(number))
        for file in tqdm(files, desc=name, unit=" files", disable=None, leave=False):
            try:
                if found := dataset._native.survey(number, file):
                    summary.add(*found)
            except RuntimeError as error:
                problems.append(str(error))

    print(f"samples      {len(dataset):,}{'' if whole else ' complete'}")
    for name, summary in summaries:
        print(f"{name:<12} {summary}")
    print(f"size         {_size_text(sum(summary.size for _, summary in summaries))}")
    if whole:
        print(f"fingerprint  {dataset.fingerprint}")
    problems = list(dict.fromkeys(problems))
    print(f"problems     {len(problems):,}")
    for problem in problems:
        print(f"  {problem}")
    return 1 if problems else 0


def _size_text(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.4g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
