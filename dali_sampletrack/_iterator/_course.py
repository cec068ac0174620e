"""Where the consumer stands in the data, as opposed to where the pipelines have got to."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from ._feed import Feed

#: Makes a batch from a pipeline's outputs and the host arrays that describe its samples.
Convert = Callable[[Feed, Any, dict[str, Any]], dict[str, Any]]


class Pending:
    """The run that holds the consumer's next batch, and what has been made of it so far."""

    def __init__(self, number: int) -> None:
        self.number = number
        #: For each pipeline that is done with: its batch, and its readers' steps.
        self.made: list[tuple[dict[str, Any], list[Any]]] = []


class Place(NamedTuple):
    """It is replaced whole, by one assignment, so an interrupt leaves the old or the new one."""

    epoch: int
    position: int
    #: Whether the epoch's first batch has been consumed.
    started: bool
    #: None if the pipelines must seek before the next step.
    pending: Pending | None
    #: Grows when an epoch ends or is left, which ends the loops that were reading it.
    moves: int = 0
    #: Whether a batch has been consumed since then.
    consumed: bool = False
    #: Once the epoch's last batch has been consumed, the epoch and position that follow it.
    following: tuple[int, int] | None = None
    #: While the epoch is being ended, the number that each tracked table's commit will have.
    commits: tuple[int, ...] | None = None
    #: The sampler's order, once it is drawn.
    plan: Any = None

    @property
    def over(self) -> bool:
        """Whether all that is left of the epoch is to end it."""
        return self.following is not None or self.commits is not None


class Course(ABC):
    """Its methods return the next place, and the iterator goes there when all else is done."""

    def __init__(self, feeds: list[Feed]) -> None:
        self.feeds = feeds
        self.global_batch_size = feeds[0].batch_size * feeds[0].meta["number_of_shards"]
        self.place = Place(0, 0, False, Pending(0))

    @abstractmethod
    def identity(self, feed: Feed) -> dict[str, Any]:
        """The seed, size and fingerprint, on which shards and checkpoints must agree."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def step(self, convert: Convert) -> tuple[list[dict[str, Any]], Place]:
        """Returns each pipeline's next batch, and the place after it."""

    @abstractmethod
    def next_epoch(self, place: Place) -> Place:
        """Returns the start of the epoch after `place`."""

    @abstractmethod
    def place_at(self, epoch: int, position: int, started: bool, order: str = "") -> Place:
        """Raises if the place cannot be reached. `order` is the `order_digest` to expect."""

    def epoch_start(self) -> int:
        """The position at which the current epoch began."""
        return 0

    def order_digest(self) -> str:
        """Identifies the sampler's order for this epoch; empty with no sampler."""
        return ""

    def _collect(
        self,
        pending: Pending,
        end: int | None,
        convert: Convert,
        describe: Callable[[Feed, list[Any]], dict[str, Any]],
    ) -> list[dict[str, Any]]:
        """Makes each pipeline's batch, going on from wherever an earlier call was stopped."""
        for feed in self.feeds[len(pending.made) + 1 :]:
            feed.runs.release()
            feed.runs.top_up(end)
        for done, feed in enumerate(self.feeds):
            if done == len(pending.made):
                outputs, steps = feed.runs.take(pending.number, end)
                pending.made.append((convert(feed, outputs, describe(feed, steps)), steps))
            feed.runs.release()
            feed.runs.top_up(end)
        return [batch for batch, _ in pending.made]
