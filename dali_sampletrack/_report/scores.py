"""One view of both kinds of table: columns, and a ranking."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._tables.table import Table, contents_of


class Confusion(NamedTuple):
    label: int
    predicted: int
    samples: int
    #: All that have the label.
    class_size: int


@dataclass(frozen=True)
class Scores:
    columns: dict[str, NDArray[Any]]
    seen: NDArray[np.bool_]
    #: For weights. Margins always rank that way.
    lowest_first: bool = False

    @classmethod
    def of(cls, table: Table, *, lowest_first: bool = False) -> "Scores":
        contents = contents_of(table)
        columns = contents.host_columns(*contents.columns)
        shown = contents.kind.for_frame(columns)
        if "margin" not in shown and len(shown) > 1:
            raise ValueError(
                f"the table has {len(shown)} numbers for each sample, and a report ranks by one; "
                "explore it with st.SampleTable.load(path).to_frame(dataset)"
            )
        if "margin" not in shown:
            ((name, values),) = shown.items()
            wider = {"bool": "uint8", "float16": "float32"}.get(values.dtype.name, values.dtype)
            shown = {name.partition("_")[0]: values.astype(wider, copy=False)}
        return cls(shown, contents.kind.seen(columns), lowest_first)

    @property
    def ranked_by(self) -> str:
        return "margin" if self.is_dynamics else next(iter(self.columns))

    @property
    def is_dynamics(self) -> bool:
        return "margin" in self.columns

    def known(self, column: str) -> NDArray[Any]:
        """The column's finite values, over the samples that were seen."""
        values = self.columns[column]
        known: NDArray[Any] = values[self.seen & np.isfinite(values)]
        return known

    def ranking(self, count: int) -> NDArray[np.int64]:
        """The `count` that stand out most; ties by index, then NaN, and unseen samples last."""
        keys = self.columns[self.ranked_by].astype(np.float64)
        keys = keys if self.is_dynamics or self.lowest_first else -keys
        top = np.finfo(np.float64).max
        keys = np.where(self.seen, np.nan_to_num(keys, nan=top, posinf=top / 2), np.inf)
        last = min(count, len(keys)) - 1
        candidates = np.flatnonzero(keys <= np.partition(keys, last)[last])
        return candidates[np.argsort(keys[candidates], kind="stable")[:count]]

    def confusions(self, count: int) -> list[Confusion]:
        """The commonest pairs of a label and another class that was last predicted for it."""
        labels = self.columns["label"][self.seen].astype(np.int64)
        predicted = self.columns["predicted"][self.seen]
        wrong = labels != predicted
        pairs, sizes = np.unique(labels[wrong] << 32 | predicted[wrong], return_counts=True)
        found = []
        for at in np.argsort(-sizes, kind="stable")[:count]:
            label, other = divmod(int(pairs[at]), 1 << 32)
            found.append(Confusion(label, other, int(sizes[at]), int((labels == label).sum())))
        return found
