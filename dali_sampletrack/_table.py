"""What every per-sample table shares: its place, its commit and its state."""

from __future__ import annotations

import copy
import operator
import os
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _jax_shards, _table_file
from ._arrays import Framework, cupy, identify
from ._table_gpu import Gpu, host_copy, to_host, why_no_gpu
from ._table_inputs import flat_integers, per_sample
from ._table_staging import NON_FINITE, Measures, Staging
from ._table_state import Layout, Snapshot, from_state, to_state

Device = Literal["auto", "cpu", "gpu"]
T = TypeVar("T", bound="Table")

# Bounds the temporary arrays of a commit.
_FOLD_SAMPLES = 1 << 20

# One for all tables, so that a table on the host can be pickled.
step_lock = threading.RLock()


class Table(ABC):
    """Committed arrays with one entry per sample, and the updates staged for the next commit.

    A table starts on the host and moves to a GPU when it first meets an array there. Programs often
    create it before they choose their GPU, and every rank would otherwise settle on GPU 0.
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
        # Grows whenever the committed values may have changed.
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
        with self._exclusive() as xp:
            merged = self._staging.merge(xp, repr(self), self._distributed, commit=True)
            non_finite = int(merged[0, self._size + NON_FINITE])
            for start in range(0, self._size, _FOLD_SAMPLES):
                part = slice(start, min(start + _FOLD_SAMPLES, self._size))
                self._fold(
                    xp,
                    {name: column[part] for name, column in self._columns.items()},
                    {name: merged[row, part] for row, name in enumerate(self._layout.rows)},
                )
            self._staging.clear()
            self._commits += 1
            self._revision += 1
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

    @classmethod
    def load(
        cls: type[T],
        path: str | os.PathLike[str],
        *,
        device: Device = "auto",
        distributed: bool = True,
    ) -> T:
        """Returns the table that `save` wrote, with the settings it had."""
        _check_device(device)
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
                if gpu := self._gpu_for(inputs):
                    with gpu.step(inputs) as moved:
                        self._stage(dict(zip(batch, moved, strict=True)))
                else:
                    moved = [framework.to_host(array) for framework, array in inputs]
                    self._stage(dict(zip(batch, moved, strict=True)))
            self._staging.updated = True

    def _stage(self, batch: dict[str, Any]) -> None:
        shape = batch["index"].shape
        index = flat_integers("index", batch["index"])
        arrays = self._flatten(shape, batch)
        valid = per_sample("valid", batch["valid"], shape) if "valid" in batch else None
        if self._gpu:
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
            raise IndexError(
                f"index {bad} is out of range for a {self._layout.kind} table of {self._size} "
                "samples; create the table with the size of the whole dataset"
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
        with cp.cuda.Device(ordinal) as device:
            gpu = Gpu(device.id)
            columns = {name: cp.asarray(column) for name, column in self._columns.items()}
            rows = self._staging.rows
            rows = cp.asarray(rows) if self._staging.updated else cp.zeros(rows.shape)
            gpu.mark_uploaded()
        self._gpu, self._columns, self._staging.rows = gpu, columns, rows
        return None

    def _column(self, name: str) -> Any:
        """Returns a committed array for the user: a CuPy array wherever there is a GPU."""
        with step_lock:
            if self._gpu is None and self._device != "cpu":
                self._settle(None)
                with self._exclusive():
                    pass
            return self._columns[name]

    def _host_columns(self, *names: str) -> dict[str, NDArray[Any]]:
        """Returns copies of committed arrays."""
        with self._exclusive():
            return {name: host_copy(self._columns[name]) for name in names}

    @contextmanager
    def _exclusive(self) -> Iterator[Any]:
        """Yields NumPy or CuPy, with no step in flight on any stream."""
        with step_lock:
            idle: AbstractContextManager[None] = (
                self._gpu.exclusive() if self._gpu else nullcontext()
            )
            with idle:
                yield cupy() if self._gpu else np

    # State.

    def _snapshot(self) -> Snapshot:
        with self._exclusive() as xp:
            rows = self._staging.carried
            if self._staging.updated:
                rows = to_host(self._staging.merge(xp, repr(self), self._distributed, commit=False))
            staged = [] if rows is None else zip(self._layout.rows, rows, strict=True)
            return Snapshot(
                kind=self._layout.kind,
                size=self._size,
                commits=self._commits,
                fingerprint=self._fingerprint or "",
                settings=self._settings(),
                non_finite=0 if rows is None else int(rows[0, self._size + NON_FINITE]),
                columns={name: to_host(column) for name, column in self._columns.items()},
                staged={name: row[: self._size] for name, row in staged},
            )

    def _check_state(self, state: Mapping[str, Any]) -> Snapshot:
        """Raises what `load_state_dict` would, and changes nothing."""
        try:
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

    @contextmanager
    def _loading(self, state: Mapping[str, Any]) -> Iterator[None]:
        """Loads `state`, and puts everything back if the block raises."""
        snapshot = self._check_state(state)
        with self._exclusive():
            arrays = [(one, one.copy()) for one in (*self._columns.values(), self._staging.rows)]
        before = {**vars(self), "_staging": copy.copy(self._staging)}
        self._restore(snapshot)
        try:
            yield
        except BaseException:
            with self._exclusive():
                for array, contents in arrays:
                    array[:] = contents
            vars(self).update(before)
            raise

    def _restore(self, snapshot: Snapshot) -> None:
        with self._exclusive() as xp:
            for name, column in self._columns.items():
                column[:] = xp.asarray(snapshot.columns[name])
            self._staging.restore(snapshot)
            self._commits = snapshot.commits
            self._revision += 1
            self._fingerprint = snapshot.fingerprint or self._fingerprint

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
