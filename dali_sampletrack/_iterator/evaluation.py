"""An epoch for a trainer's validation or prediction, which counts every row that it is given."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Generator
from functools import partial
from typing import Any

from .loops import EpochLoop
from .runner import Asker, EpochRunner
from .trainers import Fetcher, check

_IGNORED_LABEL = -100


def batches_for(runner: EpochRunner, found: Fetcher) -> Generator[Any, None, None]:
    check(runner, found)
    if not runner.progress.shard.pad_last_batch:
        raise ValueError(
            "with pad_last_batch=False the last batch is filled from the next epoch, and the "
            "trainer's evaluation would count those samples twice; leave that argument out"
        )
    if found.is_wrapped and not found.is_lightning:
        raise ValueError(
            "the trainer evaluates an st.Iterator through a wrapper, which may read ahead, so its "
            "results cannot be matched with the valid samples; return the iterator itself"
        )
    is_trial = found.is_lightning and found.trainer.sanity_checking
    loop = EpochLoop(runner, partial(Asker, cuts=True, is_trial=is_trial))
    if runner.several:
        yield from loop
    elif found.is_lightning:
        yield from _for_lightning(runner, loop, found.trainer)
    else:
        yield from _for_hugging_face(runner, loop, found.trainer)


def _for_lightning(
    runner: EpochRunner, loop: EpochLoop, trainer: Any
) -> Generator[Any, None, None]:
    """A shard that has no sample in the last step keeps one back for it from the step before."""
    progress, rows_of = runner.progress, runner.make_batch.rows_of
    loop.begin()
    source, shard, steps = progress.sources[0], progress.shard, len(progress)
    own = progress.shard_length(source)
    fewest = min(own, shard.epoch_size // shard.num_shards)
    if fewest < steps and not (trainer.predicting or source.gave_padding):
        raise ValueError(
            f"{shard.epoch_size} samples in batches of {shard.batch_size} leave some of the "
            f"{shard.num_shards} ranks nothing but padding in the last step, which Lightning would "
            "count. Use batches of 2 or more, or num_shards=1; or pass pad_last_batch=True, and go "
            'by batch["valid"]'
        )
    ends_empty = own <= (steps - 1) * shard.batch_size
    kept = None
    while (batch := next(loop, None)) is not None:
        if ends_empty and progress.place.over:
            if kept is None and trainer.predicting:
                continue
            batch = kept or batch
        elif (
            ends_empty
            and own >= steps
            and progress.place.position == (steps - 1) * shard.global_batch_size
        ):
            batch, kept = rows_of(batch, slice(-1)), rows_of(batch, slice(-1, None))
        yield batch


def _for_hugging_face(
    runner: EpochRunner, loop: EpochLoop, trainer: Any
) -> Generator[Any, None, None]:
    if trainer.args.batch_eval_metrics:
        raise ValueError(
            "batch_eval_metrics never learns which of an st.Iterator's batches is the last, and so "
            "would give no valid result; turn it off"
        )
    usual = trainer.gather_function
    try:
        while (batch := next(loop, None)) is not None:
            trainer.gather_function = _Gather(runner, trainer, batch["valid"])
            if _averages_over_ranks(trainer) and "labels" in batch and not batch["valid"].any():
                batch = {**batch, "labels": batch["labels"] * 0 + _IGNORED_LABEL}
            yield batch
    finally:
        trainer.gather_function = usual


def _averages_over_ranks(trainer: Any) -> bool:
    """Whether a rank's loss is its part of the whole step's mean, and not its own batch's mean."""
    counts_labels = trainer.model_accepts_loss_kwargs or trainer.compute_loss_func is not None
    args = trainer.args
    return bool(counts_labels and args.average_tokens_across_devices and args.world_size > 1)


class _Gather:
    """Joins the ranks' results for one step: each real sample's once, in the epoch's order."""

    def __init__(self, runner: EpochRunner, trainer: Any, valid: Any) -> None:
        self._torch = torch = importlib.import_module("torch")
        self._trainer, self._shard = trainer, runner.progress.shard
        self._rows, self._is_first = len(valid), True
        valid = torch.as_tensor(valid).to(trainer.accelerator.device).reshape(-1).bool()
        slots = torch.arange(self._rows, device=valid.device)
        turns = (slots * self._shard.num_shards + self._shard.shard_id + 1) * valid
        # Padding has the turn 0, and ranks that share a shard have the same turns.
        first = {turn: row for row, turn in enumerate(self._joined(turns).tolist()) if turn}
        self._chosen = [first[turn] for turn in sorted(first)]

    def __call__(self, results: Any) -> Any:
        is_first, self._is_first = self._is_first, False
        # The loss comes first, as the batch's mean, repeated for as many rows as were planned.
        trainer, planned = self._trainer, (self._trainer.args.eval_batch_size,)
        has_loss = sys._getframe(1).f_locals.get("losses") is not None  # noqa: SLF001
        if is_first and has_loss and getattr(results, "shape", None) == planned:
            loss = results[:1]
            if _averages_over_ranks(trainer):
                loss = trainer.accelerator.gather(loss).nanmean(0, keepdim=True)
            results = loss.repeat(self._rows)
        apply = importlib.import_module("accelerate.utils").recursively_apply
        return apply(self._real_rows, results, error_on_other_type=True)

    def _real_rows(self, tensor: Any) -> Any:
        if tensor.shape[:1] == (self._rows,):
            return self._joined(tensor)[self._chosen]
        if self._trainer.accelerator.num_processes == 1:
            return self._trainer.accelerator.gather(tensor)
        raise ValueError(
            f"a result of the shape {tuple(tensor.shape)} has no row for each of the batch's "
            f"{self._rows} samples, so the ranks' padding cannot be told from the valid ones; "
            "leave it out with ignore_keys"
        )

    def _joined(self, tensor: Any) -> Any:
        padding = tensor.new_zeros((self._shard.batch_size - self._rows, *tensor.shape[1:]))
        return self._trainer.accelerator.gather(self._torch.cat([tensor, padding]))
