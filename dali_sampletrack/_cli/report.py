"""Write an HTML page and a CSV file about the samples that stand out in a saved table.

Give --data the options that training used. It must have the table's size and fingerprint, while
--names is checked only for its length. Class names are left out if the dataset numbers them
differently from the table. Staged updates count as committed. An earlier report is replaced only if
nobody has changed it.

The CSV file is in the page's order, with NaN after all the numbers and unseen samples last. Control
characters and bytes that are not UTF-8 are spelt out. A name that starts with =, +, -, @ or ' gains
a leading ', so that no spreadsheet runs it. For the exact name, pass the index to
Dataset.source_info.
"""

import argparse
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .._base.notices import warn
from .._base.output import local_path
from .._data.dataset import Dataset, dataset_of, files_of, namer_of
from .._report import Scores, Subject, csv_text, render_page, write_report
from .._tables.frame import belongs_to, change_in
from .._tables.kinds.any_kind import load_any
from .._tables.table import Table, contents_of
from .data_options import add_data_arguments, flag, given_options
from .describe import concatenation, open_all
from .lists import lines_in


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a table that save() wrote")
    parser.add_argument(
        "--data",
        action="append",
        metavar="PATH",
        help="the dataset that was trained on, for names and thumbnails; "
        "repeat it for each part of a concatenation",
    )
    parser.add_argument("--names", metavar="LIST", help="a text file with a line for each sample")
    parser.add_argument(
        "--lowest", action="store_true", help="list the lowest weights, as for a metric like Dice"
    )
    parser.add_argument(
        "-o",
        "--out",
        metavar="PAGE",
        help="the .html file to write; the .csv goes beside it (default: <FILE>-report.html)",
    )
    parser.add_argument(
        "--top", type=_count, default=60, metavar="N", help="samples on the page (default: 60)"
    )
    parser.add_argument(
        "--csv-rows",
        type=_count_or_all,
        default=100_000,
        metavar="N",
        help="samples in the CSV file, or 'all' (default: 100000)",
    )
    parser.add_argument(
        "--no-strict", action="store_true", help="accept --data whose contents have changed since"
    )
    add_data_arguments(parser)


def run(args: argparse.Namespace) -> int:
    table = load_any(args.file)
    if contents_of(
        table
    ).has_staged:  # It was saved inside an epoch, which counts as far as it got.
        table.commit()
    page_path, csv_path = _outputs(args)
    scores = Scores.of(table, lowest_first=args.lowest)
    subject = _subject(args, table, scores)
    csv_rows = min(args.csv_rows or len(table), len(table))
    ranking = scores.ranking(max(args.top, csv_rows))
    page = render_page(
        scores,
        ranking[: args.top],
        subject,
        table_name=Path(args.file).name,
        csv_name=csv_path.name,
        csv_rows=csv_rows,
    )
    sources = [args.file, *filter(None, (args.names, args.classes))]
    sources += files_of(subject.dataset) if subject.dataset is not None else []
    write_report(page_path, page, csv_path, csv_text(scores, ranking[:csv_rows], subject), sources)
    if not contents_of(table).commits:
        print(f"{args.file} was never updated, so the report is empty")
    print(f"Wrote {page_path}")
    print(f"Wrote {csv_path} ({csv_rows:,} of {len(table):,} samples)")
    return 0


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, not {text!r}")
    return int(text)


def _count_or_all(text: str) -> int | None:
    return None if text == "all" else _count(text)


def _outputs(args: argparse.Namespace) -> tuple[Path, Path]:
    table = Path(args.file)
    page = local_path(args.out) if args.out else table.with_name(f"{table.stem}-report.html")
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise ValueError(f"{page}: --out must name an .html file")
    if page.exists() and page.samefile(table):
        raise ValueError(f"{page}: the page would replace the table; choose another --out")
    # The user never typed this name, so it may well belong to a file of theirs.
    csv = page.with_suffix(".csv")
    for given in filter(None, (args.names, args.classes, *(args.data or []))):
        if any(
            path.exists() and os.path.exists(given) and path.samefile(given) for path in (page, csv)
        ):
            raise ValueError(f"{given}: the report would replace it; choose another --out")
    return page, csv


def _subject(args: argparse.Namespace, table: Table, scores: Scores) -> Subject:
    dataset = _matching_dataset(args, table)
    name_of: Callable[[int], str] | None = None
    if args.names:
        names = lines_in(args.names)
        if len(names) != len(table):
            raise ValueError(
                f"{args.file} has {len(table)} samples, but {args.names} has {len(names)} lines; "
                "give one name on each line, in index order, with no header"
            )
        name_of = names.__getitem__
    elif dataset is not None:
        name_of = namer_of(dataset)
    classes = _listed_classes(args, scores) if args.classes else _classes_of(dataset, scores)
    sources = args.data or filter(None, [args.names])
    title = " + ".join(Path(os.path.abspath(source)).name for source in sources)
    return Subject(title or None, name_of, dataset, classes)


def _listed_classes(args: argparse.Namespace, scores: Scores) -> list[str]:
    if not scores.is_dynamics:
        raise ValueError(f"{args.file} holds weights and no labels, so --classes does not apply")
    classes = lines_in(args.classes)
    if (top := scores.columns["label"].max()) >= len(classes):
        raise ValueError(
            f"{args.file} has the label {top}, but {args.classes} has {len(classes)} lines"
        )
    return classes


def _classes_of(dataset: Dataset | None, scores: Scores) -> list[str]:
    """The fingerprint does not cover the numbering, which a new folder is enough to shift."""
    if dataset is None or not scores.is_dynamics or not dataset.classes:
        return []
    if dataset.labels is not None:
        recorded = scores.columns["label"][scores.seen]
        agree = recorded == dataset.labels[scores.seen]
        numbers = np.unique(recorded, return_inverse=True)[1]
        if np.any(2 * np.bincount(numbers, agree) < np.bincount(numbers)):
            warn(
                "training numbered the classes otherwise than the dataset now does, so their "
                "names are left out; pass them with --classes"
            )
            return []
    return dataset.classes


def _matching_dataset(args: argparse.Namespace, table: Table) -> Dataset | None:
    if args.data is None:
        if options := given_options(args).keys() - {"classes"}:
            raise ValueError(
                f"{' and '.join(map(flag, sorted(options)))}: these options need --data"
            )
        return None
    # Here the classes only name the numbers that training recorded.
    recipes = concatenation(args.data, argparse.Namespace(**{**vars(args), "classes": None}))
    dataset = dataset_of(open_all(recipes))
    data = " + ".join(args.data)
    advice = "pass the dataset and the data options that training used, or leave out --data"
    if len(dataset) != len(table):
        raise ValueError(
            f"{args.file} has {len(table)} samples, but {data} has {len(dataset)}; {advice}"
        )
    recorded = contents_of(table).fingerprint
    if not belongs_to(contents_of(table), dataset):
        raise ValueError(
            f"{args.file} was recorded on the dataset with fingerprint {recorded}, but "
            f"{data} has {dataset.fingerprint}, so the names would be wrong; {advice}"
        )
    if cause := not args.no_strict and change_in(dataset, contents_of(table)):
        raise ValueError(
            f"{args.file} was recorded on other data than {data}: {cause}; {advice}. If the "
            "samples are still the same ones, add --no-strict"
        )
    return dataset
