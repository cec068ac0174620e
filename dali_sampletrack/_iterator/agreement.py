"""Checks that all shards, in this process and in the others, read one order."""

from __future__ import annotations

import warnings
from typing import Any

from .._base.binding import native
from .._distributed import current
from .progress import Progress

_ADVICE = (
    "Every rank must create and start the same iterators. For one that a single rank uses, give "
    "its reader num_shards=1."
)


class Agreement:
    """Each check is made as early as the job allows."""

    def __init__(self, progress: Progress, sampled: bool) -> None:
        self._progress = progress
        self._shards: list[dict[str, Any]] = [
            {
                "shard_id": source.shard.shard_id,
                "settings": {
                    **progress.identity(source),
                    "num_shards": source.shard.num_shards,
                    "batch_size": source.shard.batch_size,
                    "samples in an epoch": source.shard.epoch_size,
                    "pad_last_batch": source.shard.pad_last_batch,
                    "sampler": sampled,
                },
            }
            for source in progress.sources
        ]
        _compare([(f"pipeline {i}", shard["settings"]) for i, shard in enumerate(self._shards)])
        ids = [source.shard.shard_id for source in progress.sources]
        if len(set(ids)) < len(ids):
            raise ValueError(f"the pipelines have the shard_ids {ids}; each needs its own")
        # A process that holds every shard, such as one that validates alone, asks no other.
        self._spread = progress.shard.num_shards > len(ids)
        self._sampled = sampled
        self._settings_checked = False
        # The count of moves at the last check of the start.
        self._start_checked: int | None = None
        self.check_settings()

    def check_settings(self) -> None:
        if self._settings_checked or not self._spread or not (group := current.process_group()):
            return
        ranks = group.gather(self._shards, "the iterator's check of seed and data", advice=_ADVICE)
        _compare([(f"rank {rank}", shards[0]["settings"]) for rank, shards in enumerate(ranks)])
        ids = [[shard["shard_id"] for shard in shards] for shards in ranks]
        count = self._progress.shard.num_shards
        if unread := sorted(set(range(count)).difference(*ids)):
            raise ValueError(
                f"no rank reads shard {unread[0]} of num_shards={count}; by rank, the shard_ids "
                f"are {ids}"
            )
        self._settings_checked = True

    def warn_if_unsharded(self) -> None:
        """For an iterator whose tables are merged over the ranks."""
        if not self._spread and (group := current.process_group()):
            warnings.warn(
                f"each of the job's {group.size} ranks reads every sample; give the reader "
                "shard_id and num_shards, or track a table that has distributed=False",
                stacklevel=3,
            )

    def warn_if_apart(self) -> None:
        """For a save that all ranks are making: signals seldom find them at the same step."""
        if not self._spread or not (group := current.process_group()):
            return
        place = self._progress.place
        places = group.gather([place.epoch, place.position], "the iterator's state_dict()")
        if min(places) != max(places):
            warnings.warn(
                "the ranks are saving at different steps, from (epoch, position) "
                f"{tuple(min(places))} to {tuple(max(places))}, so after a resume the tables may "
                "count some samples twice or not at all. Let a signal's handler set a flag, and "
                "save at a step that the ranks agree on.",
                RuntimeWarning,
                stacklevel=2,
            )

    def check_start(self) -> None:
        """Runs before the first batch, when restores are done and the first order is drawn.

        Orders that are drawn from data can start alike and drift apart, so each is checked.
        """
        progress = self._progress
        moves = progress.place.moves if self._sampled else 0
        if self._start_checked == moves:
            return
        if not self._spread or not (group := current.process_group()):
            self._start_checked = moves
            return
        current.undisturbed(self.check_settings)
        place = {
            "epoch": progress.place.epoch,
            "position": progress.place.position,
            "sampler's order": progress.order_digest(),
        }

        def compare() -> None:
            places = group.gather(place, "the iterator's first batch", advice=_ADVICE)
            _compare([(f"rank {rank}", place) for rank, place in enumerate(places)])
            self._start_checked = moves

        current.undisturbed(compare)


def _setting_text(key: str, value: Any) -> str:
    if key == "seed":
        return native.seed_text(value)
    return f"no {key}" if value == "" else f"{key} {value}"


def _compare(members: list[tuple[str, dict[str, Any]]]) -> None:
    """Names the first member that differs from the majority."""
    for key in members[0][1]:
        values = [settings[key] for _, settings in members]
        if len(set(values)) == 1:
            continue
        usual = max(values, key=values.count)
        odd = next(i for i, value in enumerate(values) if value != usual)
        mine, theirs = _setting_text(key, values[odd]), _setting_text(key, usual)
        raise ValueError(
            f"{members[odd][0]} has {mine}, but {members[values.index(usual)][0]} has {theirs}, so "
            "they would repeat some samples and miss others. All shards need the same seed, "
            "dataset, subset, reader settings and checkpoint, and a sampler may only use ctx.rng."
        )
