"""Progress through our own reader, which can seek and can follow a sampler."""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.binding import native
from .._base.notices import warn
from .._data.batch_source import STEPS_BETWEEN_COUNTS, BatchSource, Draws, Step
from .._samplers import Sampler
from .._tables import watch
from .._tables.contents import Contents
from .history import History
from .plans import Plan, Plans
from .progress import NO_ORDER, Convert, Made, Order, Pending, Place, Progress, share_of


class SeekableProgress(Progress):
    def __init__(
        self, sources: list[BatchSource], sampler: Sampler | None, tracked: list[Contents]
    ) -> None:
        super().__init__(sources)
        self._sampled = sampler is not None
        self._readers = [_reader(source) for source in sources]
        self._fills = not self.shard.pad_last_batch
        starts = [reader.checkpoint() for reader in self._readers]
        cursors = {(start.epoch, start.position) for start in starts}
        if len(cursors) > 1:
            raise ValueError(f"the pipelines were restored to different places: {sorted(cursors)}")
        ((epoch, position),) = cursors
        self._plans = Plans(self._readers, sampler, tracked, self.shard.global_batch_size)
        self.drawer, self._whole, self._drawer = self._plans, self._plans.whole, self._plans.drawer
        self._detours = 0
        if self._drawer is not None and starts[0].blocks and self._readers[0].intent.gave_blocks:
            warn(
                'the sampler draws its own order, so shuffle="blocks" does not apply and each '
                "sample is read by itself; on slow storage, pass cache="
            )
        self.has_one_length = self._drawer is None and not self._fills
        self.has_one_order = starts[0].seed < 0 and sampler is None and not self._fills
        self._branches = any(source.has_branches for source in sources)
        starting = [source.draws for source in sources if source.draws]
        self._is_random = bool(starting)
        pending = None if self._sampled or self._is_random else Pending(0)
        self.place = Place(
            epoch, position, position > 0, pending, draws=max(starting, default=Draws())
        )
        if sampler is not None:
            self._require_seekable("a sampler")
            if self._fills and self._drawer is not None:
                raise ValueError(
                    "this sampler's next epoch is not known in time to fill a batch from it; leave "
                    "out pad_last_batch=False, and for full batches pass drop_last=True"
                )
            if self.place.started:
                raise ValueError(
                    "a sampler resumes through load_state_dict(), not from a pipeline's checkpoint"
                )

    def identity(self, source: BatchSource, first: native.Probe | None = None) -> dict[str, Any]:
        now = _reader(source).checkpoint_within(first) if first else _reader(source).checkpoint()
        # The seed keys a sampler even with shuffle=False.
        seed = _reader(source).schedule().seed if self._sampled else now.seed
        return {
            "seed": seed,
            "size": now.size,
            "fingerprint": now.fingerprint,
            "subset": now.subset,
            "blocks": now.blocks
            if self._whole.schedules[0].goes_by_blocks and self._drawer is None
            else "",
        }

    def __len__(self) -> int:
        return self._plan().schedules[0].steps_left(self.epoch_start())

    def epoch_start(self) -> int:
        # Without padding, the previous epoch's last batch has begun this one.
        return self.place.position % self.shard.global_batch_size if self._fills else 0

    def position(self) -> int:
        place = self.place
        if place.following is None:
            return place.position
        epoch, position = place.following
        plan = self._plan() if self._drawer is not None else place.plan or self._whole
        return (epoch - place.epoch) * plan.schedules[0].length + position

    def shard_length(self, source: BatchSource) -> int:
        size = self._plan().schedules[0].epoch_size
        return share_of(size, source.shard.shard_id, source.shard.num_shards)

    def order_digest(self) -> str:
        return self._plan().digest()

    def mixture(self) -> str:
        phases = self._plan().phases if self._drawer is None else None
        return phases.text() if phases else ""

    def detours(self) -> int:
        if self._whole.phases:
            self._plan()
        return self._detours

    def order(self) -> Order:
        plan = self._plan()
        if plan.is_stored or any(table.revision != revision for table, revision in plan.tables):
            weights = b"" if plan.weights is None else plan.weights.tobytes()
            return Order(plan.digest(), plan.order.tobytes(), weights)
        return Order(plan.digest())

    def step(self, convert: Convert) -> tuple[list[Made], Place]:
        plan = self._plan()
        if any(source.lost for source in self.sources):
            self._require_seekable("going on after an error")
            self.place = self.place._replace(pending=None)
        if self.place.pending is None or not self.place.consumed:
            self.place = self.place._replace(history=self._history_from_here(plan))
        if (pending := self.place.pending) is None:
            pending = self._seek(plan, self.place.position)
            self.place = self.place._replace(pending=pending)
        place = self.place
        made = self._read(plan, pending, place.position, convert)
        if plan.phases:
            plan.phases.note_read()
        step, draws = made[0].step, place.draws
        assert step is not None
        epoch, position = step.next_epoch, step.next_position
        last = epoch != place.epoch
        return made, Place(
            place.epoch,
            place.position if last else position,
            started=True,
            pending=Pending(pending.number + 1),
            moves=place.moves,
            consumed=True,
            following=(epoch, position) if last else None,
            plan=place.plan,
            steps=place.steps + 1,
            draws=Draws(draws.entropy, draws.samples + self.shard.batch_size)
            if self._is_random
            else draws,
            history=place.history,
        )

    def _history_from_here(self, plan: Plan) -> History:
        place, size = self.place, self.shard.global_batch_size
        return place.history.with_leg(plan.leg(place.step, place.epoch, place.position, size))

    def skipped(self, most: int) -> Place:
        self._require_seekable("skip()")
        plan = self._plan()
        place, schedule = self.place, plan.schedules[0]
        count = min(most, left := schedule.steps_left(place.position))
        size = self.shard.global_batch_size
        after = plan.leg(0, place.epoch, place.position, size).at(count)
        self._detours += 1
        samples = place.draws.samples + count * self.shard.batch_size * self._is_random
        return place._replace(
            position=place.position + (count - (count == left)) * size,
            started=True,
            pending=None,
            following=(after.epoch, after.position) if count == left else None,
            steps=place.steps + count,
            draws=place.draws._replace(samples=samples),
            history=self._history_from_here(plan),
        )

    def indices_at(self, step: int) -> NDArray[np.int64]:
        plan, size = self._plan(), self.shard.global_batch_size
        place = self.place
        if step < place.step:
            return self._plans.past_indices(place.history.leg_at(step), plan)
        leg = plan.leg(place.step, place.epoch, self.position(), size)
        return self._plans.coming_indices(step, leg, plan)

    def steps_before(self, place: Place, batch_size: int) -> int:
        leg = (place.plan or self._whole).leg(0, 0, 0, batch_size)
        if self._fills:
            return (place.epoch * leg.length + place.position) // batch_size
        return (place.epoch + 1) * leg.steps_from(0) - leg.steps_from(place.position)

    def preview(self, convert: Convert) -> list[Made] | None:
        if any(source.companions for source in self.sources):
            return None
        plan = self._plan()
        self.place = self.place._replace(pending=None)
        return self._read(plan, self._seek(plan, 0), 0, convert)

    def _read(self, plan: Plan, pending: Pending, position: int, convert: Convert) -> list[Made]:
        # A sampler's next epoch is not drawn yet, so nothing is read past this one.
        end = None
        if plan.order is not None:
            end = pending.number + plan.schedules[0].steps_left(position)
        return self._collect(pending, end, convert, partial(_describe, plan))

    def _seek(self, plan: Plan, position: int) -> Pending:
        place, shard = self.place, self.shard
        back = position // shard.global_batch_size % STEPS_BETWEEN_COUNTS if self._branches else 0
        draws = place.draws._replace(samples=place.draws.samples - back * shard.batch_size)
        for source, schedule in zip(self.sources, plan.schedules, strict=True):
            source.seek(schedule, place.epoch, position - back * shard.global_batch_size, draws)
        return Pending(back)

    def next_epoch(self, place: Place) -> Place:
        if place.following is None:
            self._require_seekable("leaving an epoch early")
        pending = place.pending if place.following and self._drawer is None else None
        epoch, position = place.following or (place.epoch + 1, 0)
        plan = place.plan if self._drawer is None else None
        return place.moved(epoch, position, started=False, pending=pending, plan=plan)

    def place_at(self, epoch: int, position: int, started: bool, order: Order = NO_ORDER) -> Place:
        place = self.place
        stays = (epoch, position) == (place.epoch, place.position) and place.following is None
        if not stays:
            self._require_seekable("going to another place in the data")
        drawn, before = None, place.plan or self._whole
        if order.digest and self._drawer is not None:
            drawn = self._plans.stored(order) if order.indices else self._plans.draw(epoch)
        elif before.phases and self._whole.phases:
            if order.mixture is None:
                phases = before.phases.at(epoch, position)
            elif order.mixture:
                phases, position = before.phases.restored(order.mixture, epoch, position)
                order = NO_ORDER
            else:  # An earlier release saved it.
                phases = self._whole.phases.at(0, 0)
            drawn = before if phases is before.phases else self._plans.of(phases)
            stays &= drawn is before
        plan = drawn or self._whole
        if order.digest and plan.digest() != order.digest:
            raise ValueError(
                f"the sampler now gives another order for epoch {epoch} ({plan.digest()}) than "
                f"the one that was being read ({order.digest}). It needs the same settings and "
                "weights, no randomness but ctx.rng, and the same global batch size if it uses that"
            )
        ahead, within = divmod(position, plan.schedules[0].length) if self._fills else (0, position)
        following = plan.schedules[0].settle(epoch + ahead, within)
        keeps = stays and self._drawer is None and not self._is_random
        pending = place.pending if keeps else None
        # With drop_last and a larger batch, what was left of the epoch may be less than a step.
        return place.moved(epoch, position, started=started, pending=pending, plan=drawn)._replace(
            following=following if following[0] != epoch else None
        )

    def _plan(self) -> Plan:
        if self._drawer is None:
            return self._mixed(self.place.plan or self._whole)
        place = self.place
        plan: Plan | None = place.plan
        # len() may have drawn the order before a table was filled.
        if plan is None or (not place.started and plan.revision != watch.latest_revision()):
            plan = self._plans.draw(place.epoch)
            self.place = place._replace(plan=plan, pending=None)
        return plan

    def _mixed(self, plan: Plan) -> Plan:
        """With the shares that have been set since the last step."""
        if plan.phases is None or plan.phases.is_current:
            return plan
        phases = plan.phases.at(self.place.epoch, self.position())
        is_same, pending = phases.number == plan.phases.number, self.place.pending
        plan = dataclasses.replace(plan, phases=phases) if is_same else self._plans.of(phases)
        self._detours += not is_same
        self.place = self.place._replace(plan=plan, pending=pending if is_same else None)
        return plan

    def _require_seekable(self, action: str) -> None:
        for source in self.sources:
            if source.companions:
                raise RuntimeError(
                    f"{action} needs a seek, and {source.companions[0]} in the same pipeline "
                    "would fall out of step with the reader; read all the arrays with "
                    "fields=[...], or with sampletrack readers of one size, seed and sharding"
                )


def _reader(source: BatchSource) -> native.Reader:
    assert source.reader is not None
    return source.reader


def _describe(plan: Plan, source: BatchSource, step: Step | None) -> tuple[dict[str, Any], int]:
    assert step is not None
    extras = {"index": step.indices, "valid": step.valid}
    if plan.weights is not None:
        extras["weight"] = plan.weights[step.positions]
    return extras, step.dealt
