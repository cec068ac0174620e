"""Read and summarise a dataset, and list every bad or unpaired file.

It checks every header, reads all the data, verifies checksums and decodes blocks and chunks. If
Pillow is installed, it decodes pictures too.

The exit status is 1 for problems: a damaged or unpaired file, a stale index, line feeds converted
to CRLF, or a web page or Git LFS pointer in a file's place. It is 2 if there is no dataset.
Warnings leave it 0: bytes beyond a header's, a member that hides another, or a picture that DALI
may not decode.
"""

from __future__ import annotations

import argparse
import threading
from dataclasses import dataclass, field

import numpy as np

from .._base.binding import native
from .._base.overlap import overlapped
from .._data.audit import survey_of
from .._data.parts import Parts
from .._formats.label_field import LabelField
from .data_options import PATH_HELP, add_data_arguments
from .describe import describe, open_all
from .pictures import bad_pictures

_MOST_CLASSES = 5


@dataclass
class _Summary:
    name: str
    dtype: str = ""
    smallest: list[int] = field(default_factory=list)
    largest: list[int] = field(default_factory=list)
    knows_shapes: bool = False
    size: int = 0
    sound_files: list[int] = field(default_factory=list)
    bytes_to_read: int = 0

    def add(self, file: int, survey: native.FileSurvey) -> None:
        self.dtype = survey.dtype if survey.has_samples else self.dtype
        self.add_shapes(survey)
        self.size += survey.data_bytes
        self.sound_files.append(file)
        self.bytes_to_read += survey.total_bytes

    def add_shapes(self, survey: native.FileSurvey) -> None:
        """A table's are known only once it has been read."""
        if survey.has_samples and survey.knows_shapes:
            self.knows_shapes = True
            self.smallest = list(map(min, self.smallest or survey.smallest, survey.smallest))
            self.largest = list(map(max, self.largest or survey.largest, survey.largest))

    def __str__(self) -> str:
        if not self.dtype:
            return "no readable sample"
        axes = [
            str(low) if low == high else f"{low}..{high}"
            for low, high in zip(self.smallest, self.largest, strict=True)
        ]
        shape = f"({', '.join(axes)}{',' * (len(axes) == 1)})"
        return f"{self.dtype}, {f'shape {shape}, ' * self.knows_shapes}{_size_text(self.size)}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", nargs="+", metavar="PATH", help=PATH_HELP)
    parser.add_argument(
        "--quick",
        action="store_true",
        help="check headers and sizes only, and leave the data unread and pictures undecoded",
    )
    add_data_arguments(parser)


def run(args: argparse.Namespace) -> int:
    recipes, found = describe(args.path, args), native.Problems(True)
    parts = open_all(recipes, found)
    dataset, problems = parts.opened(), found.found
    has_labels = all(part.labels for part in parts.parts)
    whole = not problems
    warnings: list[str] = []
    summaries = [
        _check_headers(dataset, number, name, problems, warnings)
        for number, name in enumerate(parts.parts[0].recipe.field_titles())
        if not (has_labels and number == dataset.field_count - 1)
    ]
    has_decoded = True
    if not args.quick:
        _read_data(dataset, summaries, problems)
        faults, has_decoded = bad_pictures(dataset, [one.sound_files for one in summaries])
        problems += faults

    print(f"samples      {dataset.size:,}{'' if whole else ' complete'}")
    for summary in summaries:
        print(f"{summary.name:<12} {summary}")
    first = parts.parts[0]
    has_column = isinstance(first.notes, LabelField) and not (problems or args.quick)
    if (has_labels or has_column) and dataset.size:
        print(f"labels       {_classes_text(parts)}")
    print(f"size         {_size_text(sum(summary.size for summary in summaries))}")
    if whole:
        print(f"fingerprint  {dataset.fingerprint}")
    if args.quick:
        print("not read     the arrays' data and the archives' checksums (--quick)")
    if not has_decoded:
        print("not decoded  the pictures; that needs `pip install pillow`")
    if warnings:
        _print_list("warnings", warnings)
    _print_list("problems", problems)
    return 1 if problems else 0


def _check_headers(
    dataset: native.Dataset, number: int, name: str, problems: list[str], warnings: list[str]
) -> _Summary:
    from tqdm import tqdm

    def look(file: int) -> tuple[native.FileSurvey | str | None, list[str]]:
        try:
            return survey_of(dataset, number, file)
        except native.StoreError:
            raise
        except RuntimeError as error:
            return str(error), []

    summary = _Summary(name)
    files = range(dataset.file_count(number))
    found = tqdm(overlapped(look, files), name, len(files), False, unit=" files", disable=None)
    for file, (survey, doubts) in enumerate(found):
        if isinstance(survey, str):
            problems.append(survey)
        elif survey:
            summary.add(file, survey)
            problems += survey.faults
            warnings += survey.warnings + doubts
    return summary


def _read_data(dataset: native.Dataset, summaries: list[_Summary], problems: list[str]) -> None:
    from tqdm import tqdm

    def read(place: tuple[int, int]) -> str | None:
        try:
            survey = dataset.survey(*place)
            assert survey is not None
            for count in iter(survey.read_piece, 0):
                with counting:
                    progress.update(count)
            with counting:
                summaries[place[0]].add_shapes(survey)
        except native.StoreError:
            raise
        except RuntimeError as error:
            return str(error)
        return None

    counting = threading.Lock()
    total = sum(summary.bytes_to_read for summary in summaries)
    places = ((number, file) for number, one in enumerate(summaries) for file in one.sound_files)
    with tqdm(
        total=total, desc="Reading", unit="B", unit_scale=True, disable=None, leave=False
    ) as progress:
        problems += filter(None, overlapped(read, places))


def _classes_text(parts: Parts) -> str:
    numbers, counts = np.unique(np.asarray(parts.labels()), return_counts=True)
    sizes = " to ".join(dict.fromkeys(f"{count:,}" for count in (counts.min(), counts.max())))
    classes = f"{len(numbers):,} class{'es' * (len(numbers) != 1)}"
    text = f"{classes} of {sizes} sample{'s' * (sizes != '1')}"
    if (names := parts.classes()) is None:
        return f"{text}, numbered {numbers[0]} to {numbers[-1]}"
    shown = [f"{number} {name!r}" for number, name in enumerate(names[:_MOST_CLASSES])]
    empty = f", and {len(names) - len(numbers):,} with none" * (len(names) > len(numbers))
    return f"{text}{empty}: {', '.join(shown)}{', ...' * (len(names) > _MOST_CLASSES)}"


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
