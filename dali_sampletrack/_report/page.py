"""Gathers what the page shows, and fills in its template."""

import os
from dataclasses import dataclass
from importlib import resources
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from . import charts
from .encoded import PillowMissing
from .scores import Scores
from .subject import Subject
from .text import number, printable, share
from .thumbnail import Thumbnail, thumbnail


@dataclass
class _Card:
    index: int
    name: str
    row: dict[str, Any]
    thumbnail: Thumbnail | None = None
    problem: str | None = None
    needs_pillow: bool = False


def render_page(
    scores: Scores,
    top: NDArray[np.int64],
    subject: Subject,
    *,
    table_name: str,
    csv_name: str,
    csv_rows: int,
) -> str:
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        number=number, printable=printable, share=share, class_name=subject.class_name
    )
    source = resources.files(__package__).joinpath("page.html.jinja").read_text(encoding="utf-8")
    seen = int(np.count_nonzero(scores.seen))
    figures = {} if not seen else (_dynamics if scores.is_dynamics else _weights)(scores)
    return environment.from_string(source).render(
        is_dynamics=scores.is_dynamics,
        noun=scores.ranked_by,
        lowest_first=scores.lowest_first,
        size=len(scores.seen),
        seen=seen,
        cards=_cards(scores, top[scores.seen[top]].tolist(), subject),
        table_name=table_name,
        data_name=subject.title,
        has_dataset=subject.dataset is not None,
        csv_name=csv_name,
        csv_link=quote(os.fsencode(csv_name)),
        csv_rows=csv_rows,
        **figures,
    )


def _dynamics(scores: Scores) -> dict[str, Any]:
    columns = scores.columns
    names = ("margin", "confidence", "variability", "forgetting")
    return {
        "epochs": int(columns["epochs"].max()),
        "negative": int(np.count_nonzero(scores.known("margin") < 0)),
        "forgotten": int(np.count_nonzero(scores.known("forgetting"))),
        "confusions": scores.confusions(10),
        "map": charts.data_map(columns["variability"], columns["confidence"], scores.seen),
        "histograms": {name: _histogram(scores.known(name), 440, 130) for name in names},
    }


def _weights(scores: Scores) -> dict[str, Any]:
    values = scores.known(scores.ranked_by)
    levels = {"Median": 0.5, "99th percentile": 0.99, "Highest": 1}
    if scores.lowest_first:
        levels = {"Median": 0.5, "1st percentile": 0.01, "Lowest": 0}
    found = (
        np.quantile(values, list(levels.values()), method="lower").tolist() if len(values) else []
    )
    if values.dtype != np.float32:  # The chart's arithmetic must neither overflow nor vanish.
        values = values.astype(np.float64).clip(-1e150, 1e150)
        values[abs(values) < 1e-150] = 0
    return {
        "quantiles": list(zip(levels, found, strict=False)),
        "non_finite": int(np.count_nonzero(scores.seen)) - len(values),
        "histogram": _histogram(values, 980, 190),
    }


def _histogram(values: NDArray[Any], width: int, height: int) -> charts.Histogram | None:
    return charts.histogram(values, width, height) if len(values) else None


def _cards(scores: Scores, indices: list[int], subject: Subject) -> list[_Card]:
    dataset = subject.dataset
    cards = [
        _Card(
            index,
            subject.name_of(index) if subject.name_of else f"Sample {index}",
            {name: values[index].item() for name, values in scores.columns.items()},
        )
        for index in indices
    ]
    if dataset is not None:
        # In index order, a deflated stack is inflated once.
        for card in sorted(cards, key=lambda card: card.index):
            try:
                card.thumbnail = thumbnail(dataset[card.index])
            except PillowMissing:
                card.needs_pillow = True
            except (OSError, ValueError, RuntimeError, MemoryError) as error:
                card.problem = str(error) or type(error).__name__
    return cards
