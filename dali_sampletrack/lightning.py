"""Keeps an `Iterator` in step with a Lightning `Trainer`, through checkpoints too."""

from __future__ import annotations

import math
import weakref
from typing import Any

try:
    from lightning.pytorch import Callback, LightningModule, Trainer
except ModuleNotFoundError as error:
    raise ImportError("dali_sampletrack.lightning needs `pip install lightning`") from error

from ._iterator import checkpoints
from ._iterator.iterator import Iterator, runner_of, states_of

__all__ = ["LoaderCheckpoint"]


class LoaderCheckpoint(Callback):  # type: ignore[misc]
    """Ends the training loader's epochs, and saves and restores it with its tables.

    It sets the loader to each epoch of the trainer. After the epoch's last batch, also under
    `limit_train_batches`, it commits the tables before validation, a checkpoint or the model's
    `on_train_epoch_end`. If `max_steps`, `max_time` or early stopping ends a run in mid-epoch, the
    epoch stays open to be resumed, and `loader.end_epoch()` commits it. The `Tuner`'s trials leave
    the tables as they were.

    `fit` restores the loader, and sets Lightning's counters to its place; `validate`, `test` and
    `predict` do not. A checkpoint from after an epoch's last batch resumes at the next epoch,
    without the finished one's validation or `on_train_epoch_end`. Lightning saves no gradients, so
    one from inside an optimizer step resumes at that step's first batch, and the tables count those
    batches once. Checkpoints load with `weights_only=True`. From one that holds no loader, take the
    model with `load_from_checkpoint`.

    Args:
        loader: The iterator, if the trainer reads it through a wrapper, which must pass on its
            `len()` and must not read ahead. It is then restored with the model, and otherwise when
            training starts.
        strict: With False, the dataset's contents and class names may have changed on a resume.
    """

    keeps_sampletrack_loader = True

    def __init__(self, loader: Iterator | None = None, *, strict: bool = True) -> None:
        self._strict = strict
        if loader is not None and not isinstance(loader, Iterator):
            raise TypeError(
                f"loader must be a dali_sampletrack.Iterator, not a {type(loader).__name__}"
            )
        self._given = loader is not None
        self._loader = loader
        # A loaded state, until there is a loader to put it in.
        self._pending: dict[str, Any] | None = None

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._pending = None

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        loader = self._find(trainer)
        self._restore(loader)
        loader.set_epoch(trainer.current_epoch)
        if trainer.reload_dataloaders_every_n_epochs and not _lengths_agree(trainer, loader):
            # Lightning took the length before the loader was restored.
            trainer.fit_loop._last_train_dl_reload_epoch = -math.inf  # noqa: SLF001
            trainer.fit_loop.setup_data()
            if self._find(trainer) is not loader:
                raise RuntimeError(_ONE_ITERATOR)
        _check(trainer, loader)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        loader = self._find(trainer)
        loader.set_epoch(trainer.current_epoch)
        _check(trainer, loader)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._end_epoch_if_over(trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._end_epoch_if_over(trainer)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # With nothing left to train, Lightning never called on_train_start.
        if self._pending and trainer.train_dataloader is not None:
            self._restore(self._find(trainer))

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        self._end_epoch_if_over(trainer)
        state = self._pending
        if state is None and self._loader is not None:
            # Lightning saves no gradients, so the batches that only those hold are read again.
            state = states_of(self._loader).save(back=_unapplied(trainer, self._loader))
            if trainer.train_dataloader is self._loader:
                # Lightning saves a copy of its own. One object in both places is pickled once.
                checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"] = [state]
        checkpoint["callbacks"][self.state_key] = {"loader": state}

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        # test(ckpt_path="best") must not rewind the training tables.
        if trainer.state.fn != "fit":
            return
        loop = checkpoint["loops"]["fit_loop"]
        copies = loop["state_dict"].get("combined_loader") or []
        if self.state_key in checkpoint["callbacks"]:
            state = checkpoint["callbacks"][self.state_key]["loader"]
        elif len(copies) == 1 and copies[0].get("format") == checkpoints.FORMAT:
            state = copies[0]
        else:
            raise ValueError(
                "cannot resume from this checkpoint: it was saved without LoaderCheckpoint. To "
                "start from its model alone, use load_from_checkpoint()."
            )
        self._pending = state
        if state is None:
            return
        if _is_only(state, copies):
            del loop["state_dict"]["combined_loader"]
        try:
            state = checkpoints.current_form(state)
            if state["version"] < 3 or self.state_key not in checkpoint["callbacks"]:
                _go_back_to_the_last_step(state, loop, trainer.accumulate_grad_batches)
        except ValueError as error:
            raise ValueError(f"cannot resume the loader from this checkpoint: {error}") from None
        self._pending = state
        _align_counters(loop, state)
        if self._given and self._loader is not None:
            self._restore(self._loader)

    def _find(self, trainer: Trainer) -> Iterator:
        found = trainer.train_dataloader
        if self._given:
            assert self._loader is not None
            if isinstance(found, Iterator) and found is not self._loader:
                raise ValueError(
                    "LoaderCheckpoint was given one iterator, and the trainer reads another; "
                    "LoaderCheckpoint() with no argument follows the trainer's"
                )
        elif isinstance(found, Iterator):
            self._loader = found
        else:
            raise TypeError(
                f"the trainer reads a {type(found).__name__}, not a dali_sampletrack.Iterator; if "
                "that wraps one, name it with LoaderCheckpoint(loader)"
            )
        # Weakly, so that the loader's threads and memory go when its last user does.
        own, loader = weakref.ref(trainer), weakref.ref(self._loader)
        runner_of(self._loader).is_mid_step = lambda: _unapplied(own(), loader()) > 0
        # A loader that was built before the process group has not met the other ranks yet.
        runner_of(self._loader).agreement.check_settings()
        return self._loader

    def _restore(self, loader: Iterator) -> None:
        state, self._pending = self._pending, None
        if state is None:
            return
        runner_of(loader).agreement.check_settings()
        saved, now = state["global_batch_size"], runner_of(loader).progress.shard.global_batch_size
        if state["started"] and saved != now:
            raise ValueError(
                f"cannot resume in the middle of epoch {state['epoch']} with a global batch size "
                f"of {now}: the checkpoint has {saved}, and Lightning counts an epoch in batches. "
                f"Keep batch_size * num_shards at {saved}, or resume from the end of an epoch."
            )
        loader.load_state_dict(state, self._strict)

    def _end_epoch_if_over(self, trainer: Trainer) -> None:
        # max_steps and max_time also call the epoch's last hooks, but leave it to be resumed.
        is_over = trainer.state.fn == "fit" and trainer.is_last_batch
        if is_over and self._loader is not None and not _unapplied(trainer, self._loader):
            self._loader.end_epoch()


_ONE_ITERATOR = (
    "when the number of batches changes between epochs, train_dataloader() must return the same "
    "iterator on every call; build it once and keep it"
)


def _lengths_agree(trainer: Trainer, loader: Iterator) -> bool:
    limit, length = trainer.limit_train_batches, len(loader)
    due = min(length, limit) if isinstance(limit, int) else int(length * limit)
    return bool(trainer.num_training_batches == due)


def _check(trainer: Trainer, loader: Iterator) -> None:
    if _lengths_agree(trainer, loader):
        return
    if trainer.train_dataloader is not loader:
        advice = "the trainer must read this loader alone, and a wrapper must pass on its len()"
    elif trainer.reload_dataloaders_every_n_epochs == 1:
        advice = _ONE_ITERATOR
    else:
        advice = "pass reload_dataloaders_every_n_epochs=1 to the Trainer"
    raise RuntimeError(
        f"the loader has {len(loader)} batches in epoch {loader.epoch}, but Lightning has planned "
        f"for {trainer.num_training_batches}; {advice}"
    )


def _is_only(state: dict[str, Any], saved: Any) -> bool:
    """It leaves out the tables, whose arrays may have been loaded as tensors."""
    if not (isinstance(saved, list) and len(saved) == 1 and isinstance(saved[0], dict)):
        return False
    return {**saved[0], "tables": None} == {**state, "tables": None}


def _batches_read(state: dict[str, Any]) -> int:
    return int(state["position"] // state["global_batch_size"]) if state["started"] else 0


def _unapplied(trainer: Trainer | None, loader: Iterator | None) -> int:
    """The batches that have been read since the last optimizer step."""
    if (
        trainer is None
        or loader is None
        or (trainer.state.status == "finished" and trainer.is_last_batch)
    ):
        return 0
    progress, batches = runner_of(loader).progress, trainer.fit_loop.epoch_loop.batch_progress
    place, done = progress.place, batches.current.processed
    read = place.position // progress.shard.global_batch_size + place.over
    if not place.consumed or (trainer.is_last_batch and done == read):
        return 0
    each = trainer.accumulate_grad_batches
    return int(max(read - done // each * each, 0))


def _go_back_to_the_last_step(state: dict[str, Any], loop: dict[str, Any], each: int) -> None:
    """For a state that was saved where the loader stood, perhaps inside an optimizer step."""
    batches = loop["epoch_loop.batch_progress"]["current"]
    unfinished = batches["ready"] - batches["processed"]
    if not state["started"]:
        if unfinished:
            raise ValueError(
                "it was saved inside an epoch's last optimizer step, whose batches never reached "
                "the model; resume from an earlier one, or use load_from_checkpoint()"
            )
        return
    if back := _batches_read(state) - batches["processed"] // each * each:
        state["position"] -= back * state["global_batch_size"]
        state["counted"] = [back - unfinished] * len(state["tables"])
        if state["random"]:
            entropy, count, size = state["random"]
            state["random"] = [entropy, count - back * size, size]


def _align_counters(loop: dict[str, Any], state: dict[str, Any]) -> None:
    """Rewrites Lightning's saved progress to say where the loader stands.

    Lightning infers where to go on from which counters had been raised when it saved. It infers
    wrongly after a stop by max_steps, after an epoch of another length than the next, and in any
    run that was itself resumed from an epoch's last batch. Two forms are always read rightly: an
    epoch that is begun and not processed, and one that is not begun.
    """
    epoch, read = state["epoch"], _batches_read(state)
    batches = loop["epoch_loop.batch_progress"]
    if loop["epoch_progress"]["current"]["processed"] < epoch:
        # Lightning counts a batch's logging step after the hooks that save.
        loop["epoch_loop.state_dict"]["_batches_that_stepped"] += 1
    begun = epoch + state["started"]
    for counters in loop["epoch_progress"].values():
        counters.update(ready=begun, started=begun, processed=epoch, completed=epoch)
    if not read or batches["current"]["processed"] != read:
        batches["current"] = dict.fromkeys(batches["current"], read)
        batches["total"] = dict.fromkeys(batches["total"], batches["total"]["ready"])
    batches["is_last_batch"] = False
