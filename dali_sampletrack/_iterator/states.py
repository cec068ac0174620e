"""Saves an iterator's place with its tables, and restores them, each whole despite interrupts."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from .._base.binding import native
from .._base.notices import warn
from .._data import sketch
from .._data.batch_source import STEPS_BETWEEN_COUNTS, Draws
from .._data.samples import Samples
from .._distributed.current import undisturbed
from .._tables.contents import step_lock
from .._tables.forms.state import Snapshot
from . import checkpoints
from .history import History, legs_in
from .progress import NO_ORDER, Order, Place, Progress
from .runner import EpochRunner


class States:
    def __init__(self, runner: EpochRunner, sampled: bool, samples: Samples) -> None:
        self._runner, self._sampled, self._samples = runner, sampled, samples
        self.identity = runner.progress.identity(runner.progress.sources[0])
        # The state that is being loaded.
        self._incoming: Mapping[str, Any] | None = None

    def save(self, back: int = 0) -> dict[str, Any]:
        """With `back`, a resumed run reads that many of this epoch's batches again."""
        if self._incoming is not None:  # A signal's handler asks in the middle of a restore.
            return copy.deepcopy(dict(self._incoming))
        try:
            contents = self._samples.sketch
        except native.StoreError as error:  # An outage is a good reason to save.
            contents = ""
            warn(f"a resume from this state will not notice changed samples, since {error}")
        progress = self._runner.progress
        self._runner.restored.note_save()
        self._runner.agreement.check_joint_save()
        if progress.place.started and not progress.place.over:
            progress.order_digest()  # It takes time, for which no signal should be held back.
        return undisturbed(lambda: self._gather(contents, back), self._runner.tracked.distributed)

    def _gather(self, contents: str, back: int) -> dict[str, Any]:
        runner = self._runner
        progress, tracked, shard = runner.progress, runner.tracked, runner.progress.shard
        runner.end_finished_epoch()
        mixture = progress.mixture()
        place, position = progress.place, progress.position()
        order = progress.order() if place.started else NO_ORDER
        counted = runner.restored.steps_counted()
        if back:
            position = place.position - (back - place.over) * shard.global_batch_size
            lacks_last = (one.updated_at != place.steps for one in tracked.contents)
            counted = [own + back - lacks for own, lacks in zip(counted, lacks_last, strict=True)]
        random = [
            place.draws.entropy,
            place.draws.samples - back * shard.batch_size,
            shard.batch_size,
        ]
        return {
            "format": checkpoints.FORMAT,
            "version": checkpoints.VERSION,
            **self.identity,
            "contents": contents,
            "epoch": place.epoch,
            "position": position,
            "started": int(place.started),
            "step": place.step - back,
            "history": place.history.text(place.step - back),
            "mixture": mixture,
            "global_batch_size": shard.global_batch_size,
            "random": random if _is_random(progress) else [],
            "sampler": int(self._sampled),
            "order": order.digest,
            "drawn": [bytearray(order.indices), bytearray(order.weights)] if order.indices else [],
            "tables": [table.state_dict() for table in tracked.tables],
            "counted": counted if any(counted) else [],
        }

    def load(self, given: Mapping[str, Any], strict: bool) -> None:
        tracked = self._runner.tracked
        try:
            state = checkpoints.current_form(given)
            counts = len(tracked.tables), tracked.listed
            samples, identity, progress = self._samples, self.identity, self._runner.progress
            # A mixture goes on over more corpora.
            if state["mixture"] and (first := samples.first(state["size"])):
                samples, identity = first, progress.identity(progress.sources[0], first.probe)
                if identity["blocks"] and state["blocks"]:  # More blocks may mean more lanes.
                    cut = identity["blocks"].partition("-")[2]
                    identity["blocks"] = f"{state['blocks'].partition('-')[0]}-{cut}"
            checkpoints.check(state, identity, self._sampled, *counts)
            saved = state["contents"] if strict else ""
            if cause := saved and sketch.difference(saved, samples.sketch):
                raise ValueError(f"{cause}. {sketch.ADVICE}")
            tables = tracked.checked(state["tables"], strict, samples)
            self._incoming = given
            self._restore(state, tables)
        except ValueError as error:
            raise ValueError(f"cannot resume from this state: {error}") from None
        finally:
            self._incoming = None

    def _restore(self, state: Mapping[str, Any], tables: list[Snapshot]) -> None:
        runner = self._runner
        progress, tracked = runner.progress, runner.tracked
        legs, undo = legs_in(state["history"], bool(state["mixture"])), tracked.keeping()
        try:
            # The tables come first, because a sampler may draw from them.
            tracked.restore(tables, progress.place.steps)
            order = Order(state["order"], *state["drawn"])._replace(mixture=state["mixture"])
            place = progress.place_at(
                state["epoch"], state["position"], bool(state["started"]), order
            )
            if (step := state["step"]) < 0:
                step = progress.steps_before(place, max(state["global_batch_size"], 1))
            history = History(step - place.steps, legs)
            place = place._replace(draws=_draws_in(state, progress, place), history=history)
            is_alike = state["global_batch_size"] == progress.shard.global_batch_size
            is_whole = len(state["counted"]) == len(tracked.tables)
            runner.restored.note(place, state["counted"] if is_alike and is_whole else [])
        except BaseException:
            with step_lock:
                undo()
            raise
        progress.place, runner.stop_due = place, False


def _is_random(progress: Progress) -> bool:
    return any(source.draws for source in progress.sources)


def _draws_in(state: Mapping[str, Any], progress: Progress, place: Place) -> Draws:
    if not state["random"]:
        return unbroken_draws(progress, place)
    entropy, count, batch_size = state["random"]
    shard = progress.shard
    if (batch_size, state["global_batch_size"]) != (shard.batch_size, shard.global_batch_size):
        count += STEPS_BETWEEN_COUNTS * shard.batch_size  # A seek may go back that far.
    return Draws(entropy if entropy and place.draws.entropy else place.draws.entropy, count)


def unbroken_draws(progress: Progress, place: Place) -> Draws:
    """Those of a run that has read whole epochs of the dataset up to `place`."""
    shard = progress.shard
    each = -(-shard.epoch_size // shard.global_batch_size)
    steps = place.epoch * each + place.position // shard.global_batch_size
    return place.draws._replace(samples=steps * shard.batch_size)
