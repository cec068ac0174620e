"""One weight per sample, read during an epoch and rewritten at its end."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.mistakes import spell_checked
from ..contents import Device
from ..forms.state import Layout
from ..table import Table
from ..updates import kernels
from ..updates.staging import Measures
from . import steps
from .inputs import per_sample
from .summed import SummedKind

_FLOAT32_MAX = float(np.finfo(np.float32).max)


class WeightsKind(SummedKind):
    name = "SampleWeights"
    layout = Layout(
        kind=name,
        columns={"weights": ("<f4", 0), "seen": ("?", False)},
        sums=("count", "sum"),
    )

    def __init__(self, init: Any, momentum: Any, clip: Any) -> None:
        self._init = _number("init", init)
        if not abs(self._init) <= _FLOAT32_MAX:
            raise ValueError(f"init must be a finite float32 number, not {init}")
        self._momentum = _number("momentum", momentum)
        if not 0 <= self._momentum <= 1:
            raise ValueError(f"momentum must be between 0 and 1, not {momentum}")
        self._low, self._high = _bounds(clip)

    def initial(self, column: str) -> float:
        return self._init if column == "weights" else super().initial(column)

    def flatten(self, shape: tuple[int, ...], batch: dict[str, Any]) -> list[Any]:
        return [per_sample("values", batch["values"], shape)]

    def measure(self, arrays: list[Any], valid: NDArray[np.bool_] | None) -> Measures:
        values = arrays[0].astype(np.float64)
        return [values], np.abs(values) <= _FLOAT32_MAX

    def stage_on_gpu(self, rows: Any, index: Any, arrays: list[Any], valid: Any) -> None:
        kernels.stage_weights(rows, index, valid, *arrays)

    def fold(self, xp: Any, columns: dict[str, Any], staged: dict[str, Any]) -> None:
        seen = staged["count"] > 0
        new = staged["sum"] / xp.maximum(staged["count"], 1.0)
        if self._momentum:
            old = columns["weights"].astype(np.float64)
            new = self._momentum * old + (1 - self._momentum) * new
        new = xp.minimum(xp.maximum(new, self._low), self._high)
        xp.copyto(columns["weights"], new.astype(np.float32), where=seen)
        columns["seen"] |= seen

    def seen(self, columns: dict[str, Any]) -> Any:
        return columns["seen"].copy()

    def for_frame(self, columns: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        return {"weight": columns["weights"]}

    def settings(self) -> dict[str, float]:
        bounds = {"clip_low": self._low, "clip_high": self._high}
        finite = {name: bound for name, bound in bounds.items() if math.isfinite(bound)}
        return {"init": self._init, "momentum": self._momentum, **finite}

    @classmethod
    def arguments(cls, settings: Mapping[str, float]) -> dict[str, Any]:
        others = dict(settings)
        clip = others.pop("clip_low", None), others.pop("clip_high", None)
        return {**others, "clip": clip}


class SampleWeights(Table):
    """A float32 weight for each of `size` samples, in 21 bytes each.

    `weights[index]` reads the committed values and `update` stages new ones, at a cost that does
    not depend on `size`. `commit` sets every sample that was seen to `momentum * old + (1 -
    momentum) * mean`, clipped. `Table` has the other arguments and members.

    Args:
        init: The weight of a sample until it is first committed.
        momentum: The share of the old weight that a commit keeps, from 0 to 1.
        clip: `(low, high)` bounds for committed weights. Either may be None.
    """

    _kind_type = WeightsKind

    @spell_checked
    def __init__(
        self,
        size: int,
        *,
        init: float = 1.0,
        momentum: float = 0.0,
        clip: tuple[float | None, float | None] | None = None,
        device: Device = "auto",
        distributed: bool = True,
    ) -> None:
        self._start(WeightsKind(init, momentum, clip), size, device, distributed)

    @property
    def array(self) -> Any:
        """The committed weights themselves: a CuPy array on a GPU, and a NumPy array without.

        It stays the same array across commits and restores. If you write to it, write the same on
        every rank.
        """
        return self._lent("weights")

    def __getitem__(self, index: Any) -> Any:
        """Returns committed weights, in the shape, framework and device of `index`."""
        return steps.look_up(self._contents, "weights", kernels.look_up_weights, index)

    @spell_checked
    def update(self, index: Any, values: Any, valid: Any = None) -> None:
        """Stages one value per entry of `index`, except where `valid` is false.

        A sample that is given several values before the next commit gets their mean.
        """
        steps.update(self._contents, {"index": index, "values": values, "valid": valid})


def _number(name: str, value: Any) -> float:
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    return float(value)


def _bounds(clip: Any) -> tuple[float, float]:
    try:
        low, high = (None, None) if clip is None else clip
    except (TypeError, ValueError):
        raise TypeError(f"clip must be a pair (low, high), not {clip!r}") from None
    low = -math.inf if low is None else _number("clip's lower bound", low)
    high = math.inf if high is None else _number("clip's upper bound", high)
    if not (low <= high and low <= _FLOAT32_MAX and high >= -_FLOAT32_MAX):
        raise ValueError(f"clip must be (low, high) with finite weights between them, not {clip}")
    return low, high
