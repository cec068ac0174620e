"""The course of `fn.sampletrack.numpy_reader`, which can seek and can follow a sampler."""

from __future__ import annotations

import hashlib
import warnings
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from .. import _table_watch
from .._samplers import Sampler, draw
from .._table import Table
from ._course import Convert, Course, Pending, Place
from ._feed import Feed


@dataclass
class _Plan:
    """An epoch's order: each pipeline's schedule over it, and the sampler's part."""

    schedules: list[Any]
    order: Any = None
    weights: Any = None
    revision: int = 0  # the latest of any table, when the order was drawn
    # Those that the sampler may have read, and their revisions then.
    tables: list[tuple[Table, int]] = field(default_factory=list)
    _digest: str = ""

    def digest(self) -> str:
        if self.order is not None and not self._digest:
            self._digest = hashlib.sha256(self.order).hexdigest()[:16]
        return self._digest


class NativeCourse(Course):
    def __init__(self, feeds: list[Feed], sampler: Sampler | None, tracked: list[Table]) -> None:
        super().__init__(feeds)
        self._sampler = sampler
        members = [*tracked, *getattr(sampler, "__dict__", {}).values()]
        self._tables = [member for member in members if isinstance(member, Table)]
        self._whole = _Plan([feed.reader.schedule() for feed in feeds])
        self._fills = not feeds[0].meta["pad_last_batch"]
        cursors = {feed.reader.checkpoint()[3:] for feed in feeds}
        if len(cursors) > 1:
            raise ValueError(f"the pipelines were restored to different places: {sorted(cursors)}")
        _, self._size, _, epoch, position = feeds[0].reader.checkpoint()
        self.place = Place(epoch, position, position > 0, Pending(0) if sampler is None else None)
        if sampler is not None:
            self._require_seekable("a sampler")
            if self._fills or self.place.started:
                raise ValueError(
                    "a sampler needs pad_last_batch=True or drop_last=True, and resumes through "
                    "load_state_dict() rather than from a pipeline's checkpoint"
                )

    def identity(self, feed: Feed) -> dict[str, Any]:
        seed, size, fingerprint, _, _ = feed.reader.checkpoint()
        if self._sampler is not None:
            seed = feed.reader.schedule().seed  # It keys the sampler even with shuffle=False.
        return {"seed": seed, "size": size, "fingerprint": fingerprint}

    def __len__(self) -> int:
        return int(self._plan().schedules[0].steps_left(self.epoch_start()))

    def epoch_start(self) -> int:
        # Without padding, the previous epoch's last batch has begun this one.
        return self.place.position % self.global_batch_size if self._fills else 0

    def order_digest(self) -> str:
        plan = self._plan()
        if any(table._revision != revision for table, revision in plan.tables):
            warnings.warn(
                "a table was committed or loaded in the middle of the epoch; if the sampler reads "
                "it, a state saved now will be refused, since the order could not be drawn again",
                stacklevel=3,
            )
        return plan.digest()

    def step(self, convert: Convert) -> tuple[list[dict[str, Any]], Place]:
        plan = self._plan()
        if any(feed.runs.lost for feed in self.feeds):
            self._require_seekable("going on after an error")
            self.place = self.place._replace(pending=None)
        pending = self.place.pending or self._seek(plan)
        place = self.place
        # A sampler's next epoch is not drawn yet, so nothing is read past this one.
        end = None
        if plan.order is not None:
            end = pending.number + plan.schedules[0].steps_left(place.position)
        batches = self._collect(pending, end, convert, partial(_describe, plan))
        _, steps = pending.made[0]
        epoch, position = steps[0][3:]
        last = epoch != place.epoch
        return batches, Place(
            place.epoch,
            place.position if last else position,
            started=True,
            pending=Pending(pending.number + 1),
            moves=place.moves,
            consumed=True,
            following=(epoch, position) if last else None,
            plan=place.plan,
        )

    def _seek(self, plan: _Plan) -> Pending:
        place, pending = self.place, Pending(0)
        for feed, schedule in zip(self.feeds, plan.schedules, strict=True):
            feed.runs.drain()
            for reader in feed.readers:
                reader.seek(schedule, place.epoch, place.position)
        self.place = place._replace(pending=pending)
        return pending

    def next_epoch(self, place: Place) -> Place:
        if place.following is None:
            self._require_seekable("leaving an epoch early")
        pending = place.pending if place.following and self._sampler is None else None
        epoch, position = place.following or (place.epoch + 1, 0)
        return Place(epoch, position, False, pending, place.moves + 1)

    def place_at(self, epoch: int, position: int, started: bool, order: str = "") -> Place:
        place = self.place
        stays = (epoch, position) == (place.epoch, place.position) and place.following is None
        if not stays:
            self._require_seekable("going to another place in the data")
        drawn = self._draw(epoch) if order else None
        if drawn and drawn.digest() != order:
            raise ValueError(
                f"the sampler now gives another order for epoch {epoch} ({drawn.digest()}) than "
                f"the one that was being read ({order}). It needs the same settings and weights, "
                "no randomness but ctx.rng, and the same global batch size if it uses that"
            )
        following = (drawn or self._whole).schedules[0].settle(epoch, position)
        return Place(
            epoch,
            position,
            started,
            pending=place.pending if stays and self._sampler is None else None,
            moves=place.moves + 1,
            # With drop_last and a larger batch, what was left of the epoch may be less than a step.
            following=following if following[0] != epoch else None,
            plan=drawn,
        )

    def _plan(self) -> _Plan:
        if self._sampler is None:
            return self._whole
        place = self.place
        plan: _Plan | None = place.plan
        # len() may have drawn the order before a table was filled.
        if plan is None or (not place.started and plan.revision != _table_watch.latest_revision()):
            plan = self._draw(place.epoch)
            self.place = place._replace(plan=plan, pending=None)
        return plan

    def _draw(self, epoch: int) -> _Plan:
        assert self._sampler is not None
        (order, weights), read = _table_watch.tables_read_by(
            partial(
                draw,
                self._sampler,
                seed=self._whole.schedules[0].seed,
                epoch=epoch,
                size=self._size,
                global_batch_size=self.global_batch_size,
            )
        )
        schedules = [feed.reader.schedule(order) for feed in self.feeds]
        tables = [(table, table._revision) for table in (*self._tables, *read)]
        return _Plan(schedules, order, weights, _table_watch.latest_revision(), tables)

    def _require_seekable(self, action: str) -> None:
        for feed in self.feeds:
            if feed.other_sources:
                raise RuntimeError(
                    f"{action} needs a seek, and {feed.other_sources[0]} in the same pipeline "
                    "would fall out of step with the reader; read all the arrays with "
                    "fields=[...], or with sampletrack readers of one size, seed and sharding"
                )


def _describe(plan: _Plan, feed: Feed, steps: list[Any]) -> dict[str, Any]:
    index, valid, positions, _, _ = steps[0]
    for other in steps[1:]:  # Any of the readers may have masked a sample.
        valid = valid & other[1]
    extras = {"index": index, "valid": valid}
    if plan.weights is not None:
        extras["weight"] = plan.weights[positions]
    return extras
