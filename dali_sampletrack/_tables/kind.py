"""What sets one kind of table apart from the others."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from .staging import Measures
from .state import Layout


class Kind(ABC):
    """Its arrays, what an update stages, and how a commit folds that in. It holds only settings."""

    layout: ClassVar[Layout]

    @abstractmethod
    def flatten(self, shape: tuple[int, ...], batch: dict[str, Any]) -> list[Any]:
        """Checks the arguments of `update`, and returns them with one row for each entry."""

    @abstractmethod
    def measure(self, arrays: list[Any], valid: NDArray[np.bool_] | None) -> Measures:
        """Turns the flattened arguments into what is staged, on the host."""

    @abstractmethod
    def stage_on_gpu(self, rows: Any, index: Any, arrays: list[Any], valid: Any) -> None:
        """Measures and stages them in one kernel. It must not wait for the GPU."""

    @abstractmethod
    def fold(self, xp: Any, columns: dict[str, Any], staged: dict[str, Any]) -> None:
        """Updates a run of the committed arrays in place, from the merged rows for that run."""

    def settings(self) -> dict[str, float]:
        return {}

    @classmethod
    def arguments(cls, settings: Mapping[str, float]) -> dict[str, Any]:
        """Returns the table's constructor's arguments for saved `settings()`."""
        return dict(settings)
