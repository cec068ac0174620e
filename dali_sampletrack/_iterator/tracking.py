"""The tables that an iterator commits at each epoch's end, and keeps in its checkpoints."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .._base.interrupts import Action, as_one
from .._tables import snapshots
from .._tables.state import Snapshot
from .._tables.table import Table, contents_of


class TrackedTables:
    def __init__(self, track: Any) -> None:
        listed = isinstance(track, (list, tuple))
        self.tables: list[Table] = list(track) if listed else [] if track is None else [track]
        for table in self.tables:
            if not isinstance(table, Table):
                raise TypeError(
                    "track takes SampleWeights, SampleTable or Dynamics, "
                    f"not a {type(table).__name__}"
                )
        if len(set(map(id, self.tables))) < len(self.tables):
            raise ValueError("track names one table twice")
        self._contents = [contents_of(table) for table in self.tables]
        #: Whether the ranks meet when an epoch ends.
        self.distributed = any(contents.distributed for contents in self._contents)

    def adopt(self, size: int, fingerprints: Sequence[str]) -> None:
        """Ties them to the dataset, if they all fit it.

        `fingerprints` are those that it had as its fields were appended, and end with its own.
        """
        for contents in self._contents:
            if contents.size != size:
                raise ValueError(
                    f"a tracked table has {contents.size} samples, and the dataset {size}"
                )
            if contents.fingerprint not in (None, *fingerprints):
                raise ValueError(
                    "a tracked table belongs to the dataset with fingerprint "
                    f"{contents.fingerprint}, and this one has {fingerprints[-1]}"
                )
        for contents in self._contents:
            contents.fingerprint = contents.fingerprint or fingerprints[-1]
            contents.also_fits = tuple(fingerprints)

    def next_commits(self) -> tuple[int, ...]:
        """The number that each table's next commit will have."""
        return tuple(contents.commits + 1 for contents in self._contents)

    def commit_as(self, numbers: tuple[int, ...]) -> None:
        """Makes each table's commit with that number, unless it has been made."""
        for table, contents, number in zip(self.tables, self._contents, numbers, strict=True):
            if contents.commits < number:
                table.commit()
                contents.commits = number  # If a handler came first, that commit was of nothing.

    def have_yet_to_begin(self, numbers: tuple[int, ...]) -> bool:
        """Whether there are tables, and `commit_as` has got to none of them."""
        return bool(numbers) and self._contents[0].commits < numbers[0]

    def have_updates(self) -> bool:
        return any(contents.staging.updated for contents in self._contents)

    def save_jointly(self) -> bool:
        return any(map(snapshots.is_joint, self._contents))

    def checked(self, states: Sequence[Mapping[str, Any]]) -> list[Snapshot]:
        return [snapshots.checked(*pair) for pair in zip(self._contents, states, strict=True)]

    def restore(self, saved: list[Snapshot]) -> None:
        for contents, snapshot in zip(self._contents, saved, strict=True):
            snapshots.restore(contents, snapshot)

    def keeping(self) -> Action:
        """Returns the action that undoes a `restore`. Take it under `step_lock`."""
        return as_one(contents.keeping() for contents in self._contents)
