"""The course of `fn.sampletrack.numpy_reader`, which can seek and can follow a sampler."""

from __future__ import annotations

import hashlib
import warnings
from dataclasses import dataclass
from typing import Any

from .._samplers import Sampler, draw
from .._table import Table
from ._course import Convert, Course
from ._feed import Feed


@dataclass
class _Plan:
    """An epoch's order: each pipeline's schedule over it, and the sampler's part."""

    schedules: list[Any]
    order: Any = None
    weights: Any = None
    revision: int = 0  # of the tables, when the order was drawn
    _digest: str = ""

    def digest(self) -> str:
        if self.order is not None and not self._digest:
            self._digest = hashlib.sha256(self.order).hexdigest()[:16]
        return self._digest


class NativeCourse(Course):
    def __init__(self, feeds: list[Feed], sampler: Sampler | None, tracked: list[Table]) -> None:
        super().__init__(feeds)
        self._sampler = sampler
        # Whatever the sampler may read.
        members = [*tracked, *getattr(sampler, "__dict__", {}).values()]
        self._tables = [member for member in members if isinstance(member, Table)]
        self._whole = _Plan([feed.reader.schedule() for feed in feeds])
        self._drawn: _Plan | None = None
        self._fills = not feeds[0].meta["pad_last_batch"]
        cursors = {feed.reader.checkpoint()[3:] for feed in feeds}
        if len(cursors) > 1:
            raise ValueError(f"the pipelines were restored to different places: {sorted(cursors)}")
        _, self._size, _, self.epoch, self.position = feeds[0].reader.checkpoint()
        self.started = self.position > 0
        self._following = (self.epoch, self.position)
        # Whether the pipelines' next batch is the consumer's next.
        self._aligned = sampler is None
        if sampler is not None:
            self._require_seekable("a sampler")
            if self._fills or self.started:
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
        return self.position % self.global_batch_size if self._fills else 0

    def order_digest(self) -> str:
        plan = self._plan()
        if plan.order is not None and plan.revision != self._revision():
            warnings.warn(
                "a table was committed or loaded in the middle of the epoch; if the sampler reads "
                "it, a state saved now will be refused, since the order could not be drawn again",
                stacklevel=3,
            )
        return plan.digest()

    def step(self, convert: Convert) -> list[dict[str, Any]]:
        plan = self._plan()
        if not self._aligned:
            self._require_seekable("going on after an error")
            for feed, schedule in zip(self.feeds, plan.schedules, strict=True):
                feed.drain()
                feed.reader.seek(schedule, self.epoch, self.position)
        # Should anything below raise, the next step starts again from the consumer's place.
        self._aligned = False
        # A sampler's next epoch is not drawn yet, so nothing is read past this one.
        left = None if plan.order is None else plan.schedules[0].steps_left(self.position)
        for feed in self.feeds:
            feed.top_up(left)
        batches = []
        for feed in self.feeds:
            outputs = feed.take()
            try:
                index, valid, positions, epoch, position = feed.reader.take_step()
                extras = {"index": index, "valid": valid}
                if plan.weights is not None:
                    extras["weight"] = plan.weights[positions]
                batches.append(convert(feed, outputs, extras))
            finally:
                feed.release()
            feed.top_up(None if left is None else left - 1)
        self._aligned = self.started = True
        self._following = (epoch, position)
        self.finished = epoch != self.epoch
        if not self.finished:
            self.position = position
        return batches

    def check_advance(self) -> None:
        if not self.finished:
            self._require_seekable("leaving an epoch early")

    def advance(self) -> None:
        self._aligned = self._aligned and self.finished and self._sampler is None
        self.epoch, self.position = self._following if self.finished else (self.epoch + 1, 0)
        self.started = self.finished = False
        self._drawn = None

    def go_to(self, epoch: int, position: int, started: bool, order: str = "") -> None:
        stays = (epoch, position) == (self.epoch, self.position) and not self.finished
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
        self._aligned = self._aligned and stays and self._sampler is None
        self.epoch, self.position, self.started = epoch, position, started
        # With drop_last and a larger batch, what was left of the epoch may be less than a step.
        self._following, self.finished = following, following[0] != epoch
        self._drawn = drawn

    def _plan(self) -> _Plan:
        # len() may have drawn the order before a table was filled.
        if self._drawn and not self.started and self._drawn.revision != self._revision():
            self._drawn, self._aligned = None, False
        if self._sampler is not None and self._drawn is None:
            self._drawn = self._draw(self.epoch)
        return self._drawn or self._whole

    def _revision(self) -> int:
        return sum(table._revision for table in self._tables)

    def _draw(self, epoch: int) -> _Plan:
        assert self._sampler is not None
        order, weights = draw(
            self._sampler,
            seed=self._whole.schedules[0].seed,
            epoch=epoch,
            size=self._size,
            global_batch_size=self.global_batch_size,
        )
        return _Plan(
            [feed.reader.schedule(order) for feed in self.feeds], order, weights, self._revision()
        )

    def _require_seekable(self, action: str) -> None:
        for feed in self.feeds:
            if feed.other_sources:
                raise RuntimeError(
                    f"{action} needs a seek, and {feed.other_sources[0]} in the same pipeline "
                    "would fall out of step with the reader; read all the arrays with fields=[...]"
                )
