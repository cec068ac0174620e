"""The public methods that every table has."""

from __future__ import annotations

import os
import weakref
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

from .._base.arguments import natural
from .._base.mistakes import constructor, spell_checked
from .._data.dataset import Dataset
from .._frameworks import why_no_gpu
from . import editing, frame, snapshots
from .contents import Contents, Device
from .forms import file
from .forms.state import Snapshot, check_kind, to_state
from .kind import Kind
from .reading import Use, is_due, settle

T = TypeVar("T", bound="Table")

_FORMER_ATTRIBUTES = "size device distributed fingerprint commits revision gpu columns staging"

# Those whose `array` has been handed out.
_lenders: weakref.WeakSet[Table] = weakref.WeakSet()


class Table:
    """The members that `SampleWeights`, `SampleTable` and `Dynamics` share.

    Arguments may be lists, or NumPy, CuPy, PyTorch, JAX or DALI arrays, in any mixture. Tensors may
    require grad, and may be float16 or bfloat16. An index may have any shape, and `valid` that
    shape or only its first axis. Axes of length 1 are ignored when shapes are compared. A
    pipeline's output is answered in NumPy or CuPy, and a batch of dynamic mode with another.

    An index or a label that is out of range is an `IndexError`, unless it is not valid. On a GPU
    the entry is left out and a lookup gives 0. The next `commit` then raises on every rank, as do
    `state_dict` and `save` until then, and calling it again commits the rest. NaN and infinity are
    left out too, except by a `SampleTable`, and `commit` warns with their count.

    On a GPU, a lookup or an update is one kernel, which NVRTC compiles at first use. It runs on
    PyTorch's current stream for PyTorch's tensors, and otherwise on CuPy's, and several streams may
    feed one table. Only bfloat16 tensors, views that cannot be flattened and JAX's arrays are
    copied first, the last so that you may donate them. A lookup with a host index waits for the
    stream. `commit`, `seen`, the states, the files and the properties of `Dynamics` wait for the
    whole device. PyTorch's and JAX's arrays may come from another GPU, but CuPy's and DALI's may
    not.

    Args:
        size: The number of samples in the whole dataset, on every rank.
        device: "gpu" keeps the table in CuPy, and "cpu" in NumPy, to which GPU arrays are copied.
            "auto" is CuPy if that finds a GPU, and otherwise warns once if GPU arrays arrive. The
            table takes the GPU of the first GPU array that it is given, or the current one if a
            whole column is read before that.
        distributed: Whether to merge with the other ranks of a `torch.distributed` or JAX job.
            PyTorch's merge runs on a private NCCL or gloo group, and JAX's through host memory.
    """

    _kind_type: ClassVar[type[Kind]]

    @spell_checked
    def __init__(self, size: int, *, device: Device = "auto", distributed: bool = True) -> None:
        self._start(self._kind_type(), size, device, distributed)

    def _start(self, kind: Kind, size: int, device: Device, distributed: bool) -> None:
        size = natural("size", size, low=1)
        _check_device(device)
        self._contents = Contents(kind, size, device, distributed)

    def _lent(self, column: str) -> Any:
        _lenders.add(self)
        self._contents.column(column)
        return self._contents.writable(column)

    def __len__(self) -> int:
        return self._contents.size

    def __repr__(self) -> str:
        return repr(self._contents)

    def __setitem__(self, index: Any, values: Any) -> None:
        raise TypeError("a table is written with update(index, ...), which commit() applies")

    @property
    def seen(self) -> Any:
        """Whether each sample has had an update committed, in a new CuPy or NumPy array."""
        return self._contents.derived(self._contents.kind.seen)

    def to_frame(self, dataset: Dataset | None = None) -> Any:
        """Returns a pandas frame with a row for each sample: `seen`, and the table's values.

        With `dataset`, it also has each sample's `name`. It needs the extra `pandas`.
        """
        contents = self._contents
        settle(contents, Use.EXPORT)
        if is_due(contents) or (contents.has_staged and not contents.commits):
            contents = committed_copy(contents)
        return frame.to_frame(contents, dataset)

    def commit(self) -> None:
        """Merges the updates that all ranks have staged into the committed values.

        Every rank calls it, and ends with the same table. Samples with no update keep their values.
        It raises if the ranks' tables differ in kind, size, settings or number of commits.
        """
        self._contents.commit()

    @spell_checked
    def reset(self, indices: Any) -> None:
        """Forgets those samples, with their staged updates. Every rank calls it."""
        contents = self._contents
        snapshot = snapshots.take(contents)
        editing.forget(contents, snapshot, indices)
        snapshots.restore(contents, snapshot)

    @spell_checked
    def reindexed(self: T, old: Any, new: Any) -> T:
        """Returns a table for `new`, in which each sample has the values of its namesake in `old`.

        Each is a dataset, or a list of its samples' names. Staged updates count as committed, and a
        file that has moved to another class starts afresh. A row or a record goes by its position
        in its file, so after deleting or inserting any, pass lists of your own ids. Counts and some
        samples are compared to catch that mistake.

        The result fits no earlier state of the iterator, so go on with `set_epoch`.
        """
        contents = self._contents
        settle(contents, Use.EXPORT)
        snapshot = snapshots.take(committed_copy(contents) if contents.has_staged else contents)
        snapshot = editing.carried_over(contents, snapshot, old, new)
        return from_snapshot(type(self), snapshot, contents.device, contents.distributed)

    def state_dict(self) -> dict[str, Any]:
        """Returns the committed values and the staged updates, as plain Python data.

        It is local unless `update` was called since the last commit or load. Then every rank calls
        it, and gets the same result.
        """
        return to_state(snapshots.take(self._contents), self._contents.layout)

    @spell_checked
    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Replaces the table's contents. Every rank loads the same state; their number is free.

        Staged updates count once, and the table keeps its own `momentum` and `clip`. Another kind,
        size or dataset is a `ValueError` that changes nothing. With `strict=False` the dataset's
        contents and class names may have changed.
        """
        snapshots.restore(self._contents, snapshots.checked(self._contents, state, strict))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Atomically writes an `.npz` file, adding no extension to `path`.

        It is local or collective as `state_dict` is.
        """
        contents = self._contents
        settle(contents, Use.EXPORT)
        saved = committed_copy(contents) if is_due(contents) else contents
        snapshots.save(saved, path, contents.sources)

    @constructor
    def load(
        cls: type[T],
        path: str | os.PathLike[str],
        *,
        device: Device = "auto",
        distributed: bool = True,
        strict: bool = True,
    ) -> T:
        """A class method that returns the table that `save` wrote, with the settings it had.

        A damaged file is a `ValueError`. With `strict=False` the dataset's contents and class names
        may have changed.
        """
        _check_device(device)
        if isinstance(path, Mapping):
            raise TypeError("load() takes a file's path; pass a state to load_state_dict()")
        with file.reading(path) as snapshot:
            if not strict:
                snapshot.contents = ""
            table = from_snapshot(cls, snapshot, device, distributed)
        contents_of(table).sources = frozenset([os.path.abspath(path)])
        return table

    def __setstate__(self, state: Any) -> None:
        attributes, slots = state if isinstance(state, tuple) else (state, {})  # of a subclass
        for name, value in slots.items():
            setattr(self, name, value)
        own = vars(self)
        own.update(attributes)
        if "_contents" in own:
            return
        # An earlier release kept the settings and the contents as the table's own attributes.
        kind, contents = object.__new__(self._kind_type), object.__new__(Contents)
        for name in {"_init", "_momentum", "_low", "_high"} & own.keys():
            setattr(kind, name, own.pop(name))
        for name in _FORMER_ATTRIBUTES.split():
            setattr(contents, name, own.pop(f"_{name}"))
        contents.kind, contents.layout = kind, kind.layout
        self._contents = contents


def contents_of(table: Table) -> Contents:
    return table._contents  # noqa: SLF001


def owner_of(value: Any) -> Table | None:
    """The table that `value` is, or whose `array` it is."""
    if isinstance(value, Table):
        return value
    for table in list(_lenders):
        if any(value is column for column in contents_of(table).columns.values()):
            return table
    return None


def committed_copy(contents: Contents) -> Contents:
    """What a commit would make of it, on the host. The run itself can still be resumed."""
    copy = Contents(contents.kind, contents.size, "cpu", distributed=False)
    snapshots.restore(copy, snapshots.take(contents))
    copy.commit()
    return copy


def from_snapshot(cls: type[T], snapshot: Snapshot, device: Device, distributed: bool) -> T:
    kind = cls._kind_type
    check_kind(snapshot.kind, kind.name)
    try:
        snapshot.check(kind.layout_of(snapshot.settings))
        arguments = kind.arguments(snapshot.settings)
        table = cls(snapshot.size, device=device, distributed=distributed, **arguments)
    except TypeError:
        raise ValueError(f"it is damaged: its settings are {snapshot.settings}") from None
    snapshots.fill_new(contents_of(table), snapshot)
    return table


def _check_device(device: str) -> None:
    if device not in ("auto", "cpu", "gpu"):
        raise ValueError(f'device must be "auto", "cpu" or "gpu", not {device!r}')
    if device == "gpu" and (reason := why_no_gpu()):
        raise RuntimeError(f'device="gpu" cannot be used: {reason}')
