"""Where the consumer stands in the data, as opposed to where the pipelines have got to."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from ._feed import Feed

#: Makes a batch from a pipeline's outputs and the host arrays that describe its samples.
Convert = Callable[[Feed, Any, dict[str, Any]], dict[str, Any]]


class Course(ABC):
    def __init__(self, feeds: list[Feed]) -> None:
        self.feeds = feeds
        self.global_batch_size = feeds[0].batch_size * feeds[0].meta["number_of_shards"]
        self.epoch = 0
        self.position = 0
        #: Whether the epoch's first and last batches have been consumed.
        self.started = False
        self.finished = False

    @abstractmethod
    def identity(self, feed: Feed) -> dict[str, Any]:
        """The seed, size and fingerprint, on which shards and checkpoints must agree."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def step(self, convert: Convert) -> list[dict[str, Any]]:
        """Returns each pipeline's next batch."""

    @abstractmethod
    def check_advance(self) -> None:
        """Raises if `advance` would."""

    @abstractmethod
    def advance(self) -> None:
        """Moves to the start of the next epoch."""

    @abstractmethod
    def go_to(self, epoch: int, position: int, started: bool, order: str = "") -> None:
        """Moves there, or raises and stays. `order` is the `order_digest` to expect."""

    def epoch_start(self) -> int:
        """The position at which the current epoch began."""
        return 0

    def order_digest(self) -> str:
        """Identifies the sampler's order for this epoch; empty with no sampler."""
        return ""
