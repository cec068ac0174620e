"""A table's arrays: where they live, and how they are read and replaced safely."""

from __future__ import annotations

import copy
import os
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._base.interrupts import Action, as_one, assigning
from .._base.notices import warn
from .._frameworks import Framework, cupy, why_no_gpu
from . import watch
from .forms import buffers
from .kind import Kind
from .reading import Reading, Use, settle
from .updates.gpu import Gpu, host_copy, overwriting_on_host
from .updates.staging import Standing

Device = Literal["auto", "cpu", "gpu"]
T = TypeVar("T")

# One for all tables, so that a table on the host can be pickled.
step_lock = threading.RLock()
# A forked child would otherwise wait for ever for a thread that it does not have.
os.register_at_fork(
    before=step_lock.acquire, after_in_parent=step_lock.release, after_in_child=step_lock.release
)


class Contents:
    """Committed arrays with one entry per sample, and the updates staged for the next commit.

    They start on the host and move to a GPU when they first meet an array there. Programs often
    create a table before they choose their GPU, and every rank would otherwise settle on GPU 0.

    A commit or a load is worked out aside and then made `as_one`. A signal's handler may commit in
    the middle of anything, so whatever takes time compares the revision when it is done.
    """

    #: The fingerprints that a state may have besides the table's: the same samples' other fields.
    also_fits: tuple[str, ...] = ()
    #: Of the dataset's contents, or empty.
    sketch: str = ""
    #: Whether it is of the documents of sequences, among which -1 is padding.
    is_by_document = False
    #: Then the last step's "index", which is no index of its own.
    of_sequences: Sequence[Any] = ()
    reading: Reading | None = None
    #: The `reading.step` during which it was last updated.
    updated_at: int | None = None
    #: How many updates it had in the step that updated it before that, and in that one.
    updates: tuple[int, int] = (0, 0)
    #: Some of the files that its values come from.
    sources: frozenset[str | bytes] = frozenset()

    def __init__(self, kind: Kind, size: int, device: Device, distributed: bool) -> None:
        self.kind = kind
        self.layout = kind.layout
        self.size = size
        self.device = device
        self.distributed = distributed
        #: Of the dataset that an iterator has tracked it on.
        self.fingerprint: str | None = None
        self.commits = 0
        #: Changes whenever the committed values may have.
        self.revision = 0
        self.gpu: Gpu | None = None
        full: Any = buffers.full if self.layout.is_large else np.full
        self.columns: dict[str, Any] = {
            name: full((size, *shape), kind.initial(name), dtype)
            for name, (dtype, shape) in self.layout.column_forms().items()
        }
        self.staging = kind.staging(size)

    def __repr__(self) -> str:
        settings = self.kind.describe()
        return f"<{self.layout.kind} of {self.size} samples, {self.commits} commits{settings}>"

    def __getstate__(self) -> dict[str, Any]:
        settle(self, Use.EXPORT)
        # A second owner keeps another thread's state_dict() from moving the staged entries.
        with step_lock:
            own = {**vars(self), "staging": copy.copy(self.staging)}
        return {**own, "reading": None, "of_sequences": (), "sources": frozenset()}

    @property
    def has_staged(self) -> bool:
        return self.staging.updated or self.staging.carried is not None

    def standing(self, distributed: bool) -> Standing:
        reading = self.reading
        return Standing(
            repr(self), distributed, reading and reading.shared, reading and reading.place
        )

    def commit(self) -> None:
        if non_finite := self.kind.commit(self, self.revision):
            warn(
                f"{self.layout.kind} left out {non_finite} non-finite "
                f"{'update' if non_finite == 1 else 'updates'} (NaN or infinity) since the last "
                "commit",
                RuntimeWarning,
            )

    def gpu_for(self, inputs: Sequence[tuple[Framework, Any]]) -> Gpu | None:
        """Returns the table's GPU, having moved there if this is the first input on a GPU."""
        if self.gpu is None and self.device != "cpu":
            for framework, array in inputs:
                if (ordinal := framework.gpu(array)) is not None:
                    if reason := self._settle(ordinal):
                        warn(
                            f"{self.layout.kind} stays on the CPU, so every step copies to the "
                            f"host and waits for the GPU: {reason}",
                            RuntimeWarning,
                        )
                    break
        return self.gpu

    def _settle(self, ordinal: int | None) -> str | None:
        """Moves to a GPU (by default the current one), or returns why it stays on the CPU."""
        if reason := why_no_gpu():
            self.device = "cpu"
            return reason
        cp = cupy()
        while self.gpu is None:
            revision = self.revision
            with cp.cuda.Device(ordinal) as device:
                gpu = Gpu(device.id)
                columns = {name: cp.asarray(column) for name, column in self.columns.items()}
                move = assigning(self.staging, **self.staging.moved(cp))
                gpu.mark_uploaded()
            arrive = as_one([assigning(self, gpu=gpu, columns=columns), move])
            if self.revision == revision:
                arrive()
        return None

    def column(self, name: str) -> Any:
        """Returns a committed array for the user: a CuPy array wherever there is a GPU."""
        settle(self, Use.ARRAY)
        with step_lock:
            if self.gpu is None and self.device != "cpu":
                self._settle(None)
                self.exclusively(lambda xp: None)
            return self.columns[name]

    def writable(self, name: str) -> Any:
        """Returns a committed array that no state shares, nor will while the caller has it."""
        with step_lock:
            while buffers.is_shared(column := (columns := self.columns)[name]):
                own = buffers.full(column.shape, column, column.dtype)
                replace = assigning(self, columns={**columns, name: own})
                if self.columns is columns:
                    replace()
            return column

    def derived(self, work: Callable[[dict[str, Any]], Any]) -> Any:
        """Returns a new array for the user, made from the committed ones. NumPy's is read-only."""
        self.column(next(iter(self.columns)))
        array = self.exclusively(lambda xp: work(self.columns))
        if isinstance(array, np.ndarray):
            array.flags.writeable = False
        return array

    def host_columns(self, *names: str) -> dict[str, NDArray[Any]]:
        """Returns copies of committed arrays."""
        settle(self, Use.EXPORT)
        return self.read(lambda xp: {name: host_copy(self.columns[name]) for name in names})

    def exclusively(self, work: Callable[[Any], T]) -> T:
        """Calls `work` with NumPy or CuPy, and with no step in flight on any stream."""
        with step_lock:
            return self.gpu.exclusively(partial(work, cupy())) if self.gpu else work(np)

    def read(self, work: Callable[[Any], T]) -> T:
        """As `exclusively`, until no commit has come in between."""
        while True:
            revision = self.revision
            result = self.exclusively(work)
            if self.revision == revision:
                return result

    def becoming(self, columns: dict[str, Any], carried: Any, **attributes: Any) -> Action:
        """Returns the action that puts `columns` in place, and leaves only `carried` staged."""
        pairs = [(self.writable(name), column) for name, column in columns.items()]
        return as_one(
            [
                self._overwriting([*pairs, (self.staging.rows, None)]),
                assigning(self.staging, **{**self.staging.emptied(), "carried": carried}),
                assigning(self, **attributes, reading=None, revision=self.revision + 1),
                watch.revising(),
            ]
        )

    def keeping(self) -> Action:
        """Returns the action that puts everything back as it is now."""
        arrays = [*self.columns.values(), self.staging.rows]
        pairs = self.exclusively(lambda xp: [(array, array.copy()) for array in arrays])
        staging = assigning(self.staging, **vars(self.staging))
        return as_one([self._overwriting(pairs), staging, assigning(self, **vars(self))])

    def _overwriting(self, pairs: Sequence[tuple[Any, Any]]) -> Action:
        return self.gpu.overwriting(pairs) if self.gpu else overwriting_on_host(pairs)
