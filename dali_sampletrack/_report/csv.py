"""The ranking as a CSV file that is safe to open in a spreadsheet."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .scores import Scores
from .subject import Subject
from .text import printable

_ROWS_PER_CHUNK = 16384


def csv_text(scores: Scores, ranking: NDArray[np.int64], subject: Subject) -> Iterator[str]:
    """In pieces, since there may be millions of rows."""
    name_of = subject.name_of
    # The name goes first: a spreadsheet that splits on ";" honours only a line's opening quote.
    header = ["name"] * (name_of is not None) + ["index", "rank", *scores.columns]
    named = ("label", "predicted") if subject.classes and scores.is_dynamics else ()
    header += [f"{column}_name" for column in named]
    yield ",".join(header) + "\n"
    for start in range(0, len(ranking), _ROWS_PER_CHUNK):
        indices = ranking[start : start + _ROWS_PER_CHUNK]
        ranks = np.arange(len(indices)) + start + 1
        numbers = [ranks, *(values[indices] for values in scores.columns.values())]
        seen = scores.seen[indices]
        cells = [indices.astype(str).tolist()]
        cells += [np.where(seen, column.astype(str), "").tolist() for column in numbers]
        for column in named:
            classes = scores.columns[column][indices].tolist()
            cells.append([_class_cell(subject, one) if one >= 0 else "" for one in classes])
        if name_of is not None:
            cells.insert(0, [_text_cell(name_of(index)) for index in indices.tolist()])
        yield "".join(",".join(row) + "\n" for row in zip(*cells, strict=True))


def _class_cell(subject: Subject, number: int) -> str:
    # In a later cell, quotes do not stop a spreadsheet from splitting at a ";".
    return _text_cell(
        re.sub(r";(?=[\s\"]*[=+@\uff1d\uff0b\uff0d\uff20-])", ";'", subject.class_name(number))
    )


def _text_cell(name: str) -> str:
    text = printable(name)
    # Some spreadsheets also take the full-width forms of these as the start of a formula.
    if unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@", "'")):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"'
