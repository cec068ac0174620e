"""What every per-sample table shares: its place, its commit and its state."""

from __future__ import annotations

import operator
import os
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _jax_shards, _job, _table_file, _table_watch
from ._arrays import Framework, cupy, identify
from ._interrupts import Action, as_one, assigning
from ._mistakes import constructor
from ._table_gpu import Gpu, host_copy, overwriting_on_host, to_host, why_no_gpu
from ._table_inputs import flat_integers, per_sample
from ._table_staging import Measures, Staging
from ._table_state import Layout, Snapshot, from_state, to_state

Device = Literal["auto", "cpu", "gpu"]
T = TypeVar("T", bound="Table")
Result = TypeVar("Result")

# Bounds the temporary arrays of a commit.
_FOLD_SAMPLES = 1 << 20

# One for all tables, so that a table on the host can be pickled.
step_lock = threading.RLock()
# A forked child would otherwise wait for ever for a thread that it does not have.
os.register_at_fork(
    before=step_lock.acquire, after_in_parent=step_lock.release, after_in_child=step_lock.release
)


class Table(ABC):
    """Committed arrays with one entry per sample, and the updates staged for the next commit.

    A table starts on the host and moves to a GPU when it first meets an array there. Programs often
    create it before they choose their GPU, and every rank would otherwise settle on GPU 0.

    A commit or a load is worked out aside and then made `as_one`. A signal's handler may commit in
    the middle of any method, so those that take time compare the revision when they are done.
    """

    _layout: ClassVar[Layout]

    def __init__(self, size: int, *, device: Device = "auto", distributed: bool = True) -> None:
        if isinstance(size, bool) or not hasattr(size, "__index__"):
            raise TypeError(f"size must be the number of samples, an integer, not {size!r}")
        self._size = operator.index(size)
        if self._size < 1:
            raise ValueError(f"size must be at least 1, not {size}")
        _check_device(device)
        self._device = device
        self._distributed = distributed
        self._fingerprint: str | None = None
        self._commits = 0
        # Changes whenever the committed values may have.
        self._revision = 0
        self._gpu: Gpu | None = None
        self._columns: dict[str, Any] = {
            name: np.full(self._size, initial, dtype)
            for name, (dtype, initial) in self._layout.columns.items()
        }
        self._staging = Staging(self._layout, self._size)

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        settings = "".join(f", {name}={value:g}" for name, value in self._settings().items())
        return f"<{self._layout.kind} of {self._size} samples, {self._commits} commits{settings}>"

    def commit(self) -> None:
        """Merges the updates that all ranks have staged into the committed values.

        Every rank calls it, and ends with the same table. It waits for the GPU.
        """
        non_finite = _job.undisturbed(partial(self._commit, self._revision), self._distributed)
        if non_finite:
            warnings.warn(
                f"{self._layout.kind} left out {non_finite} non-finite "
                f"{'update' if non_finite == 1 else 'updates'} (NaN or infinity) since the last "
                "commit",
                RuntimeWarning,
                stacklevel=2,
            )

    def state_dict(self) -> dict[str, Any]:
        """Returns the committed values and the staged updates, as plain Python data.

        It is local unless `update` was called since the last commit or load. Then every rank calls
        it, and gets the same result.
        """
        return to_state(self._snapshot())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replaces the table's contents. Every rank loads the same state; their number is free."""
        self._restore(self._check_state(state))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Atomically writes an `.npz` file. It is local or collective as `state_dict` is."""
        _table_file.write(self._snapshot(), path)

    @constructor
    def load(
        cls: type[T],
        path: str | os.PathLike[str],
        *,
        device: Device = "auto",
        distributed: bool = True,
    ) -> T:
        """Returns the table that `save` wrote, with the settings it had."""
        _check_device(device)
        if isinstance(path, Mapping):
            raise TypeError("load() takes a file's path; pass a state to load_state_dict()")
        with _table_file.naming(path):
            return cls._from_snapshot(_table_file.read(path), device, distributed)

    # What a kind of table defines.

    @abstractmethod
    def _flatten(self, shape: tuple[int, ...], batch: dict[str, Any]) -> list[Any]:
        """Checks the arguments of `update`, and returns them with one row for each entry."""

    @abstractmethod
    def _measure(self, arrays: list[Any], valid: NDArray[np.bool_] | None) -> Measures:
        """Turns the flattened arguments into what is staged, on the host."""

    @abstractmethod
    def _stage_on_gpu(self, index: Any, arrays: list[Any], valid: Any) -> None:
        """Measures and stages them in one kernel. It must not wait for the GPU."""

    @abstractmethod
    def _fold(self, xp: Any, columns: dict[str, Any], staged: dict[str, Any]) -> None:
        """Updates a run of the committed arrays in place, from the merged rows for that run."""

    def _settings(self) -> dict[str, float]:
        return {}

    @classmethod
    def _arguments(cls, settings: Mapping[str, float]) -> dict[str, Any]:
        """Returns the constructor's arguments for saved `_settings()`."""
        return dict(settings)

    # Commits.

    def _commit(self, revision: int) -> int:
        """Commits unless that was done since `revision`. Counts the non-finite updates."""
        with step_lock:
            if self._revision != revision:
                return 0
            columns, non_finite = self._exclusively(self._folded)
            publish = self._becoming(columns, None, _commits=self._commits + 1)
            if self._revision != revision:
                return 0
            publish()
        return non_finite

    def _commit_as(self, number: int) -> None:
        """Makes the table's commit with that number, unless it has been made."""
        if self._commits < number:
            self.commit()
            self._commits = number  # If a handler came first, that commit was of nothing.

    def _folded(self, xp: Any) -> tuple[dict[str, Any], int]:
        merged, non_finite = self._staging.merge(xp, repr(self), self._distributed, commit=True)
        columns = {name: column.copy() for name, column in self._columns.items()}
        for part in self._parts():
            staged = dict(zip(self._layout.rows, merged(part), strict=True))
            self._fold(xp, {name: column[part] for name, column in columns.items()}, staged)
        return columns, non_finite

    def _parts(self) -> list[slice]:
        starts = range(0, self._size, _FOLD_SAMPLES)
        return [slice(start, min(start + _FOLD_SAMPLES, self._size)) for start in starts]

    def _becoming(self, columns: dict[str, Any], carried: Any, **attributes: Any) -> Action:
        """Returns the action that puts `columns` in place, and leaves only `carried` staged."""
        pairs = [(column, columns[name]) for name, column in self._columns.items()]
        return as_one(
            [
                self._overwriting([*pairs, (self._staging.rows, None)]),
                assigning(self._staging, updated=False, carried=carried),
                assigning(self, **attributes),
                _table_watch.revising(self),
            ]
        )

    def _overwriting(self, pairs: Sequence[tuple[Any, Any]]) -> Action:
        return self._gpu.overwriting(pairs) if self._gpu else overwriting_on_host(pairs)

    # Steps.

    def _update(self, arrays: dict[str, Any]) -> None:
        """Stages a batch: `index`, `valid` (which may be None) and what `_flatten` takes."""
        if arrays["valid"] is None:
            del arrays["valid"]
        for array in arrays.values():
            identify(array)  # Refuses a tracer before anything is asked of it.
        batches = [arrays]
        if any(map(_jax_shards.is_global, arrays.values())):
            batches = _jax_shards.local_batches(arrays, across_job=self._distributed)
        with step_lock:
            for batch in batches:
                inputs = [identify(array) for array in batch.values()]
                stage = partial(self._stage, list(batch))
                if gpu := self._gpu_for(inputs):
                    gpu.step(inputs, stage)
                else:
                    stage([framework.to_host(array) for framework, array in inputs])
            self._staging.updated = True

    def _stage(self, names: list[str], moved: list[Any]) -> None:
        batch = dict(zip(names, moved, strict=True))
        shape = batch["index"].shape
        index = flat_integers("index", batch["index"])
        arrays = self._flatten(shape, batch)
        valid = per_sample("valid", batch["valid"], shape) if "valid" in batch else None
        if self._gpu:
            self._staging.updated = True
            self._stage_on_gpu(index, arrays, valid)
            return
        index = index.astype(np.int64, copy=False)
        valid = None if valid is None else valid.astype(bool, copy=False)
        measures = self._measure(arrays, valid)
        self._check_index(index if valid is None else index[valid])
        self._staging.add(index, measures, valid)

    def _check_index(self, index: NDArray[np.int64]) -> None:
        # Viewed as unsigned, a negative index is too large as well.
        if index.size and index.view(np.uint64).max() >= self._size:
            bad = index[(index < 0) | (index >= self._size)][0]
            advice = (
                "a sample's index is never negative, so leave padding out with valid="
                if bad < 0
                else "create the table with the size of the whole dataset"
            )
            raise IndexError(
                f"index {bad} is out of range for a {self._layout.kind} table of {self._size} "
                f"samples; {advice}"
            )

    # Placement.

    def _gpu_for(self, inputs: Sequence[tuple[Framework, Any]]) -> Gpu | None:
        """Returns the table's GPU, having moved there if this is the first input on a GPU."""
        if self._gpu is None and self._device != "cpu":
            for framework, array in inputs:
                if (ordinal := framework.gpu(array)) is not None:
                    if reason := self._settle(ordinal):
                        warnings.warn(
                            f"{self._layout.kind} stays on the CPU, so every step copies to the "
                            f"host and waits for the GPU: {reason}",
                            RuntimeWarning,
                            stacklevel=4,
                        )
                    break
        return self._gpu

    def _settle(self, ordinal: int | None) -> str | None:
        """Moves to a GPU (by default the current one), or returns why it stays on the CPU."""
        if reason := why_no_gpu():
            self._device = "cpu"
            return reason
        cp = cupy()
        while self._gpu is None:
            revision = self._revision
            with cp.cuda.Device(ordinal) as device:
                gpu = Gpu(device.id)
                columns = {name: cp.asarray(column) for name, column in self._columns.items()}
                rows = self._staging.rows
                rows = cp.asarray(rows) if self._staging.updated else cp.zeros(rows.shape)
                gpu.mark_uploaded()
            if self._revision == revision:
                self._gpu, self._columns, self._staging.rows = gpu, columns, rows
        return None

    def _column(self, name: str) -> Any:
        """Returns a committed array for the user: a CuPy array wherever there is a GPU."""
        _table_watch.note_read(self)
        with step_lock:
            if self._gpu is None and self._device != "cpu":
                self._settle(None)
                self._exclusively(lambda xp: None)
            return self._columns[name]

    def _host_columns(self, *names: str) -> dict[str, NDArray[Any]]:
        """Returns copies of committed arrays."""
        _table_watch.note_read(self)
        return self._read(lambda xp: {name: host_copy(self._columns[name]) for name in names})

    def _exclusively(self, work: Callable[[Any], Result]) -> Result:
        """Calls `work` with NumPy or CuPy, and with no step in flight on any stream."""
        with step_lock:
            return self._gpu.exclusively(partial(work, cupy())) if self._gpu else work(np)

    def _read(self, work: Callable[[Any], Result]) -> Result:
        """As `_exclusively`, until no commit has come in between."""
        while True:
            revision = self._revision
            result = self._exclusively(work)
            if self._revision == revision:
                return result

    # State.

    @property
    def _saves_jointly(self) -> bool:
        return self._distributed and self._staging.updated

    def _snapshot(self) -> Snapshot:
        return _job.undisturbed(partial(self._read, self._copy_out), self._saves_jointly)

    def _copy_out(self, xp: Any) -> Snapshot:
        staged, non_finite = {}, 0
        if self._staging.updated or self._staging.carried is not None:
            shared = self._saves_jointly
            merged, non_finite = self._staging.merge(xp, repr(self), shared, commit=False)
            rows = np.empty((len(self._layout.rows), self._size))
            for part in self._parts():
                rows[:, part] = to_host(merged(part))
            staged = dict(zip(self._layout.rows, rows, strict=True))
        return Snapshot(
            kind=self._layout.kind,
            size=self._size,
            commits=self._commits,
            fingerprint=self._fingerprint or "",
            settings=self._settings(),
            non_finite=non_finite,
            columns={name: host_copy(column) for name, column in self._columns.items()},
            staged=staged,
        )

    def _check_state(self, state: Mapping[str, Any]) -> Snapshot:
        """Raises what `load_state_dict` would, and changes nothing."""
        try:
            if isinstance(state, (str, os.PathLike, np.lib.npyio.NpzFile)):
                raise ValueError(
                    f"it is a file; {self._layout.kind}.load(path) reads what save() wrote"
                )
            snapshot = from_state(state, self._layout)
            if snapshot.size != self._size:
                raise ValueError(f"it has {snapshot.size} samples, and this table has {self._size}")
            if self._fingerprint and snapshot.fingerprint not in ("", self._fingerprint):
                raise ValueError(
                    f"it belongs to the dataset with fingerprint {snapshot.fingerprint}, and this "
                    f"table tracks the one with {self._fingerprint}"
                )
        except ValueError as error:
            raise ValueError(f"cannot load this state into {self._layout.kind}: {error}") from None
        return snapshot

    def _keeping(self) -> Action:
        """Returns the action that puts the table back as it is now."""
        arrays = [*self._columns.values(), self._staging.rows]
        pairs = self._exclusively(lambda xp: [(array, array.copy()) for array in arrays])
        staging = assigning(self._staging, **vars(self._staging))
        return as_one([self._overwriting(pairs), staging, assigning(self, **vars(self))])

    def _restore(self, snapshot: Snapshot) -> None:
        with step_lock:
            columns = self._exclusively(
                lambda xp: {name: xp.asarray(one) for name, one in snapshot.columns.items()}
            )
            self._becoming(
                columns,
                self._staging.rows_of(snapshot),
                _commits=snapshot.commits,
                _fingerprint=snapshot.fingerprint or self._fingerprint,
            )()

    @classmethod
    def _from_snapshot(cls: type[T], snapshot: Snapshot, device: Device, distributed: bool) -> T:
        snapshot.check(cls._layout)
        try:
            arguments = cls._arguments(snapshot.settings)
            table = cls(snapshot.size, device=device, distributed=distributed, **arguments)
        except TypeError:
            raise ValueError(f"it is damaged: its settings are {snapshot.settings}") from None
        table._restore(snapshot)
        return table


def _check_device(device: str) -> None:
    if device not in ("auto", "cpu", "gpu"):
        raise ValueError(f'device must be "auto", "cpu" or "gpu", not {device!r}')
    if device == "gpu" and (reason := why_no_gpu()):
        raise RuntimeError(f'device="gpu" cannot be used: {reason}')
