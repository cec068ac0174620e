"""One view of both kinds of table: columns, and a ranking."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._tables.dynamics import Dynamics
from .._tables.table import Table, contents_of

_DYNAMICS = ("label", "predicted", "margin", "confidence", "variability", "forgetting", "epochs")


@dataclass(frozen=True)
class Scores:
    columns: dict[str, NDArray[Any]]
    seen: NDArray[np.bool_]

    @classmethod
    def of(cls, table: Table) -> "Scores":
        if isinstance(table, Dynamics):
            columns = contents_of(table).host_columns(*_DYNAMICS)
            return cls(columns, columns["epochs"] > 0)
        columns = contents_of(table).host_columns("weights", "seen")
        return cls({"weight": columns["weights"]}, columns["seen"])

    @property
    def is_dynamics(self) -> bool:
        return "margin" in self.columns

    def known(self, column: str) -> NDArray[Any]:
        """The column's finite values, over the samples that were seen."""
        values = self.columns[column]
        known: NDArray[Any] = values[self.seen & np.isfinite(values)]
        return known

    def ranking(self, count: int) -> NDArray[np.int64]:
        """The `count` lowest margins or highest weights; ties by index, unseen samples last."""
        keys = self.columns["margin"] if self.is_dynamics else -self.columns["weight"]
        keys = np.where(self.seen & ~np.isnan(keys), keys, np.inf)
        last = min(count, len(keys)) - 1
        candidates = np.flatnonzero(keys <= np.partition(keys, last)[last])
        return candidates[np.argsort(keys[candidates], kind="stable")[:count]]
