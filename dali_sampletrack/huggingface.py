"""Keeps an `Iterator` in step with Hugging Face's `Trainer`, through checkpoints too."""

from __future__ import annotations

import os
import uuid
import weakref
from pathlib import Path
from typing import Any

try:
    import torch
    import transformers
    from packaging.version import Version
    from transformers.trainer_callback import ExportableState, TrainerCallback
except ModuleNotFoundError as error:
    raise ImportError(
        "dali_sampletrack.huggingface needs `pip install 'transformers[torch]'`"
    ) from error

from ._base.output import replacing
from ._iterator import trainers
from ._iterator.iterator import Iterator, runner_of

__all__ = ["LoaderCheckpoint"]

_FILE = "sampletrack_loader.pt"
_VERSION = 1
# The folders that callbacks were given. A trainer may replace its callback with a new one, and a
# checkpoint's token tells which folder is its own.
_named: list[str] = []
# Each table's state when a hyperparameter search first met it.
_before_search: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()


class LoaderCheckpoint(TrainerCallback, ExportableState):  # type: ignore[misc]
    """Ends the training loader's epochs, and saves and restores it with its tables.

    It commits the tables after an epoch's last step or `should_epoch_stop`, before any evaluation
    or checkpoint. It also commits when training ends inside an epoch, though a checkpoint from that
    step still resumes there. Each trial of a hyperparameter search gets the tables as they were
    before the search.

    It sets `args.ignore_data_skip`, since the loader goes to its place without reading up to it.

    Args:
        checkpoint: The folder that is resumed from, if it is neither in `output_dir` nor where it
            was first saved. A callback is not told that.
        strict: With False, the dataset's contents and class names may have changed on a resume.
    """

    keeps_sampletrack_loader = True

    def __init__(
        self, checkpoint: str | os.PathLike[str] | None = None, *, strict: bool = True
    ) -> None:
        self._strict = strict
        if checkpoint is not None:
            _named.append(os.path.abspath(checkpoint))
        self._steps_per_epoch = 0
        self._in_resumed_epoch = False
        self._run_folder = Path()
        # The coming checkpoint's folder and name, and the loader's state until it is written.
        self._folder, self._token = Path(), ""
        self._unwritten: dict[str, Any] | None = None
        self._gathered = False

    def on_init_end(self, args: Any, state: Any, control: Any, **objects: Any) -> None:
        if getattr(args, "enable_jit_checkpoint", False):
            raise ValueError(
                "enable_jit_checkpoint saves inside a step and tells no callback, so the loader "
                "would be lost; instead, set control.should_save from a callback's on_step_end"
            )
        args.ignore_data_skip = True

    def on_train_begin(self, args: Any, state: Any, control: Any, **objects: Any) -> None:
        loader = _loader(objects)
        runner_of(loader).agreement.check_settings()
        # A callback is not told that a search gives each trial a folder of its own.
        trainer, run = trainers.hugging_face_run()
        self._run_folder = Path(trainer._get_output_dir(run["trial"])).absolute()  # noqa: SLF001
        self._steps_per_epoch = _steps_in_epoch(loader, args)
        self._in_resumed_epoch = bool(state.global_step)
        if state.global_step:
            return self._resume(loader, args, state)
        loader.set_epoch(0)
        for table in runner_of(loader).tracked.tables:
            if table in _before_search:  # As model_init() starts the model anew.
                table.load_state_dict(_before_search[table])
            if not state.is_hyper_param_search:
                _before_search.pop(table, None)
            elif table not in _before_search:
                _before_search[table] = table.state_dict()

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **objects: Any) -> None:
        loader = _loader(objects)
        if (steps := _steps_in_epoch(loader, args)) != self._steps_per_epoch:
            raise RuntimeError(
                f"epoch {loader.epoch} has {steps} steps, but the trainer has planned "
                f"{self._steps_per_epoch} for each; give it a loader whose epochs have one length, "
                "as with drop_last=True, or an epoch_size that is a multiple of the global batch"
            )

    def on_step_end(self, args: Any, state: Any, control: Any, **objects: Any) -> None:
        loader = _loader(objects)
        if self._in_resumed_epoch:  # The trainer counts from where it resumed.
            state.epoch = state.global_step / self._steps_per_epoch
        if runner_of(loader).progress.place.over or _stops_epoch_alone(control):
            loader.end_epoch()
        self._prepare(loader, state, control.should_save)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **objects: Any) -> None:
        self._in_resumed_epoch = False
        if _stops_epoch_alone(control):
            _loader(objects).end_epoch()
        self._prepare(_loader(objects), state, control.should_save)

    def on_save(self, args: Any, state: Any, control: Any, **objects: Any) -> None:
        if not self._gathered:  # A later callback, or a best metric, asked for this checkpoint.
            self._unwritten = _loader(objects).state_dict()
        if args.should_save:
            self._write()
        self._unwritten, self._gathered = None, False

    def on_train_end(self, args: Any, state: Any, control: Any, **objects: Any) -> None:
        _loader(objects).end_epoch()

    def state(self) -> dict[str, Any]:
        """The trainer calls this on one rank, before it deletes any older checkpoint."""
        if self._unwritten is not None and self._folder.is_dir():
            self._write()
        return {"args": {}, "attributes": {}, "folder": str(self._folder), "token": self._token}

    def _prepare(self, loader: Iterator, state: Any, saves: bool) -> None:
        self._folder, self._token = self._folder_of(state), uuid.uuid4().hex
        self._unwritten, self._gathered = loader.state_dict() if saves else None, saves

    def _folder_of(self, state: Any) -> Path:
        return self._run_folder / f"checkpoint-{state.global_step}"

    def _write(self) -> None:
        if self._unwritten is None:
            return
        with replacing(self._folder / _FILE) as file:
            torch.save({"version": _VERSION, "token": self._token, "loader": self._unwritten}, file)
        self._unwritten = None

    def _resume(self, loader: Iterator, args: Any, state: Any) -> None:
        if not args.ignore_data_skip:
            raise ValueError("pass LoaderCheckpoint to the Trainer's constructor, in callbacks=")
        saved = self._saved(state)
        then, now = saved["global_batch_size"], runner_of(loader).progress.shard.global_batch_size
        epoch, step = divmod(state.global_step, self._steps_per_epoch)
        read = step * args.gradient_accumulation_steps * now
        if (saved["epoch"], saved["position"] // now * now) != (epoch, read):
            raise ValueError(
                f"cannot resume: the loader was saved at sample {saved['position']} of epoch "
                f"{saved['epoch']} with a global batch size of {then}, but the trainer counts "
                f"steps, and now takes step {state.global_step} for sample {read} of epoch "
                f"{epoch}. Keep batch_size * num_shards * gradient_accumulation_steps as it was. "
                "If it is, an epoch was stopped early by should_epoch_stop, after which the "
                "trainer cannot tell where it stood."
            )
        is_ragged = len(loader) % args.gradient_accumulation_steps
        if step and is_ragged and Version(transformers.__version__) < Version("5.27.1"):
            raise ValueError(
                f"cannot resume inside an epoch of {len(loader)} batches, which is no multiple of "
                f"gradient_accumulation_steps: transformers {transformers.__version__} would make "
                "no optimizer step for its last batches. Upgrade transformers to 5.27.1 or later."
            )
        loader.load_state_dict(saved, self._strict)

    def _saved(self, state: Any) -> dict[str, Any]:
        noted = state.stateful_callbacks.get(type(self).__name__)
        if not isinstance(noted, dict) or "token" not in noted:
            raise ValueError(
                "cannot resume from this checkpoint: it was saved without LoaderCheckpoint. To "
                "start from its model alone, use from_pretrained()."
            )
        folders = [*_named, str(self._folder_of(state)), noted["folder"]]
        paths = list(dict.fromkeys(Path(folder, _FILE) for folder in folders))
        for path in filter(os.path.isfile, paths):
            try:
                saved = torch.load(path, weights_only=True)
            except Exception as error:
                raise ValueError(f"cannot load {path}: it is damaged ({error})") from None
            if saved.get("version") != _VERSION:
                raise ValueError(f"cannot load {path}: it is newer; upgrade dali-sampletrack")
            if saved["token"] == noted["token"]:
                return dict(saved["loader"])
        raise FileNotFoundError(
            f"this checkpoint's loader is not in {' or '.join(map(str, paths))}; if the folder has "
            "been moved, name it with LoaderCheckpoint(folder)"
        )


def _loader(objects: dict[str, Any]) -> Iterator:
    found = objects.get("train_dataloader")
    if not isinstance(found, Iterator):
        raise TypeError(
            f"the trainer reads a {type(found).__name__}, not a dali_sampletrack.Iterator; have "
            "its get_train_dataloader() return one"
        )
    return found


def _steps_in_epoch(loader: Iterator, args: Any) -> int:
    return int(-(-len(loader) // args.gradient_accumulation_steps))


def _stops_epoch_alone(control: Any) -> bool:
    return bool(control.should_epoch_stop and not control.should_training_stop)
