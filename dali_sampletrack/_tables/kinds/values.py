"""Any value per sample: a metric, a prediction, a soft target or an embedding."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..._base.arguments import fitted, natural
from ..._base.interrupts import hold
from ..._base.mistakes import spell_checked
from ..contents import Contents, Device, step_lock
from ..forms.entries import ValuesLayout
from ..forms.state import Layout
from ..kind import Kind
from ..table import Table
from ..updates import kernels
from ..updates.log import Log
from ..updates.page import UNUSED
from . import steps
from .inputs import require_real, squeezed


class ValuesKind(Kind):
    name = "SampleTable"
    layout: ValuesLayout

    def __init__(self, shape: Any, dtype: DTypeLike, fill: Any) -> None:
        own = _dtype(dtype)
        columns = {"values": (own.newbyteorder("<").str, _fill(fill, own)), "seen": ("?", False)}
        self.layout = ValuesLayout(self.name, columns, (), shape=_shape(shape))

    def staging(self, size: int) -> Log:
        return Log(self.layout, size)

    def settings(self) -> dict[str, Any]:
        dtype, fill = self.layout.columns["values"]
        # JSON has no NaN, and a state that held one would not equal itself.
        plain = fill if math.isfinite(fill) else str(fill)
        return {"shape": list(self.layout.shape), "dtype": np.dtype(dtype).name, "fill": plain}

    def describe(self) -> str:
        settings = self.settings()
        return f", shape={self.layout.shape}, dtype={settings['dtype']}, fill={settings['fill']}"

    @classmethod
    def arguments(cls, settings: Mapping[str, Any]) -> dict[str, Any]:
        fill = settings.get("fill")
        return {**settings, "fill": float(fill) if isinstance(fill, str) else fill}

    @classmethod
    def layout_of(cls, settings: Mapping[str, Any]) -> Layout:
        return cls(**cls.arguments(settings)).layout

    def seen(self, columns: dict[str, Any]) -> Any:
        return columns["seen"].copy()

    def for_frame(self, columns: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        places = np.ndindex(self.layout.shape)
        return {"_".join(map(str, ["value", *at])): columns["values"][(..., *at)] for at in places}

    def flatten(self, shape: tuple[int, ...], batch: dict[str, Any]) -> list[Any]:
        values, dtype = batch["values"], np.dtype(self.layout.dtype)
        require_real("values", values)
        if dtype.kind != "f" and values.dtype.kind not in "iub" and values.size:
            raise TypeError(f"values must hold integers for a table of {dtype}, not {values.dtype}")
        if squeezed(values.shape) != squeezed(wanted := (*shape, *self.layout.shape)):
            raise ValueError(
                f"values has shape {values.shape}, but index has shape {shape} and the table keeps "
                f"{self.layout.shape} for each sample, so it must be {wanted}"
            )
        return [values.reshape(math.prod(shape), *self.layout.shape)]

    def stage(self, contents: Contents, index: Any, arrays: list[Any], valid: Any) -> None:
        log, (values,) = contents.staging, arrays
        assert isinstance(log, Log)
        with np.errstate(over="ignore", invalid="ignore"):
            kept = values.astype(self.layout.dtype, order="C", copy=False)
        fits = _fitting(values, kept)
        if contents.gpu:
            index = kernels.note_entries(log.rows, contents.size, index, valid, fits)
        else:
            steps.check_index(contents, index if valid is None else index[valid])
            _require_fit(values, fits, valid, self.layout.dtype)
            index = index if valid is None else np.where(valid, index, UNUSED)
        log.append(index, kept, contents.exclusively)

    def commit(self, contents: Contents, revision: int) -> int:
        """It writes in place, since a copy would not fit, and so holds signals back."""
        log = contents.staging
        assert isinstance(log, Log)

        def write(xp: Any) -> None:
            values, seen = map(contents.writable, ["values", "seen"])
            for entries in log.merged(contents.standing(contents.distributed), commit=True):
                at = xp.asarray(entries.samples)
                values[at], seen[at] = xp.asarray(entries.values), True

        def commit_once() -> int:
            with step_lock:
                if contents.revision == revision:
                    contents.exclusively(write)
                    contents.becoming({}, None, commits=contents.commits + 1)()
            return 0

        return hold(commit_once)


class SampleTable(Table):
    """A value of any shape for each of `size` samples.

    `table[index]` reads the committed values and `update` stages new ones. `commit` sets every
    sample that was updated to the mean of its staged floats, or the highest of its integers. NaN
    and infinity are kept, so use `seen` to tell a NaN that you stored from `fill`. `Table` has the
    other arguments and members.

    Updates are kept as a list, so a commit sends the other ranks only what was staged. An entry is
    one value and 16 bytes. At 1.25 entries for each sample, those of each are merged into one,
    which rounds their mean once more. On a GPU, an `update` that grows or merges the list waits for
    the device; it grows twice in the first epoch. A wide table thus stays within three times its
    size.

    A checkpoint need not add to that. `save` writes a piece at a time, while other threads' updates
    wait. On the host, a state shares the table's memory until the table changes, so
    `copy.deepcopy` it before you edit its bytes. It is a copy after repeats or a restore in that
    epoch, on several ranks, and while you hold `array`.

    A commit passes through host memory and writes in place, so Ctrl-C waits for it. If another rank
    dies meanwhile, some samples may have their new values already.

    Args:
        shape: That of one sample's value.
        dtype: A NumPy float, integer or bool type. Floats are rounded to it as they are staged. An
            integer that does not fit is an error, as is a lookup that JAX would narrow.
        fill: A sample's value until it is first committed. For integers NaN stands for -1, or the
            highest value of an unsigned type, and for bool it stands for False.
    """

    _kind_type = ValuesKind

    @spell_checked
    def __init__(
        self,
        size: int,
        shape: int | tuple[int, ...] = (),
        *,
        dtype: DTypeLike = "float32",
        fill: float = math.nan,
        device: Device = "auto",
        distributed: bool = True,
    ) -> None:
        self._start(ValuesKind(shape, dtype, fill), size, device, distributed)

    @property
    def array(self) -> Any:
        """The committed values themselves: a CuPy array on a GPU, and a NumPy array without."""
        return self._lent("values")

    def __getitem__(self, index: Any) -> Any:
        """Returns committed values, in the framework and on the device of `index`."""
        return steps.look_up(self._contents, "values", kernels.look_up_values, index)

    @spell_checked
    def update(self, index: Any, values: Any, valid: Any = None) -> None:
        """Stages one value per entry of `index`, except where `valid` is false."""
        steps.update(self._contents, {"index": index, "values": values, "valid": valid})


def _fitting(values: Any, kept: Any) -> Any:
    """Returns which entries have kept their integers, or None if all must have."""
    if kept.dtype.kind == "f" or np.can_cast(values.dtype, kept.dtype):
        return None
    return (kept == values).all(axis=tuple(range(1, kept.ndim)))


def _require_fit(values: NDArray[Any], fits: Any, valid: Any, dtype: str) -> None:
    if fits is not None and len(bad := values[~fits if valid is None else ~fits & valid]):
        raise ValueError(
            f"values holds {bad[bad != bad.astype(dtype)][0]}, which does not fit the table's "
            f"{np.dtype(dtype)}; create it with a wider dtype"
        )


def _shape(shape: Any) -> tuple[int, ...]:
    extents = shape if isinstance(shape, (tuple, list)) else [shape]
    own = tuple(natural("an extent of shape", extent, 31) for extent in extents)
    if 0 in own:
        raise ValueError(f"shape must have no extent of 0, but is {own}; () is a single number")
    return own


def _dtype(given: Any) -> np.dtype[Any]:
    """It takes PyTorch's types by their names."""
    try:
        dtype = np.dtype(str(given)[6:] if str(given).startswith("torch.") else given)
    except TypeError:
        dtype = np.dtype(object)
    if given is None or dtype.kind not in "fiub" or dtype.itemsize > 8:
        raise TypeError(
            f"dtype must be float16, float32, float64, an integer type or bool, not {given!r}"
        )
    return dtype


def _fill(fill: Any, dtype: np.dtype[Any]) -> Any:
    if not isinstance(fill, (Real, np.bool_)):
        raise TypeError(f"fill must be a number, not {fill!r}")
    if dtype.kind != "f" and math.isnan(fill):
        return False if dtype.kind == "b" else np.array(-1).astype(dtype).item()
    if (kept := fitted(fill, dtype)) is None:
        raise ValueError(f"fill is {fill}, which does not fit {dtype}")
    return kept
