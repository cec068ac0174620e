"""How the model treats each sample over the epochs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.mistakes import spell_checked
from ..forms.state import Layout
from ..table import Table
from ..updates import kernels
from ..updates.staging import Measures
from . import steps
from .inputs import flat_integers, per_sample, require_real, squeezed
from .summed import SummedKind

_SHOWN = ("label", "predicted", "margin", "confidence", "variability", "forgetting", "epochs")
_REDUCE = "For multi-label or segmentation outputs, see docs/weights.md#other-outputs"


class DynamicsKind(SummedKind):
    name = "Dynamics"
    layout = Layout(
        kind=name,
        columns={
            "margin": ("<f4", math.nan),
            "confidence": ("<f4", math.nan),
            "variability": ("<f4", math.nan),
            "forgetting": ("<i4", 0),
            "epochs": ("<i4", 0),
            "label": ("<i4", -1),
            "predicted": ("<i4", -1),
            "sightings": ("<i8", 0),
            "learned": ("?", False),
        },
        sums=("count", "margin", "probability", "correct"),
        # Class numbers plus one. The largest is the same however the sightings fall on the ranks.
        maxima=("label", "predicted"),
    )

    def flatten(self, shape: tuple[int, ...], batch: dict[str, Any]) -> list[Any]:
        logits = batch["logits"]
        require_real("logits", logits)
        if logits.ndim == 0 or squeezed(logits.shape[:-1]) != squeezed(shape):
            raise ValueError(
                f"logits has shape {logits.shape}, but index has shape {shape}: there must be one "
                f"row of class scores for each sample. {_REDUCE}"
            )
        classes = logits.shape[-1]
        if classes < 2:
            raise ValueError(
                f"logits has shape {logits.shape}, but a margin needs at least two classes; for a "
                "binary model with one logit z, pass the two columns (0, z)"
            )
        if batch["labels"].shape == logits.shape:
            raise ValueError(
                f"labels has shape {logits.shape}, like logits, but there must be one entry for "
                f"each sample: its class. {_REDUCE}"
            )
        labels = flat_integers("labels", per_sample("labels", batch["labels"], shape))
        return [labels, logits.reshape(labels.size, classes)]

    def measure(self, arrays: list[Any], valid: NDArray[np.bool_] | None) -> Measures:
        labels = arrays[0].astype(np.int64, copy=False)
        logits = arrays[1].astype(np.float32, copy=False)
        classes = logits.shape[1]
        _check_labels(labels if valid is None else labels[valid], classes)
        is_label = labels.reshape(-1, 1) == np.arange(classes)
        lowest = np.float32(-np.inf)
        with np.errstate(all="ignore"):
            own = np.where(is_label, logits, lowest).max(axis=1)
            other = np.where(is_label, lowest, logits).max(axis=1)
            top = np.maximum(own, other)
            probability = np.exp(own - top) / np.exp(logits - top.reshape(-1, 1)).sum(axis=1)
            margin = own - other
        predicted = logits.argmax(axis=1)
        rows = [margin, probability, predicted == labels, labels + 1, predicted + 1]
        finite = np.isfinite(margin) & np.isfinite(probability)
        return [row.astype(np.float64) for row in rows], finite

    def stage_on_gpu(self, rows: Any, index: Any, arrays: list[Any], valid: Any) -> None:
        kernels.stage_dynamics(rows, index, valid, *arrays)

    def seen(self, columns: dict[str, Any]) -> Any:
        return columns["epochs"] > 0

    def for_frame(self, columns: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        return {name: columns[name] for name in _SHOWN}

    def fold(self, xp: Any, columns: dict[str, Any], staged: dict[str, Any]) -> None:
        count = staged["count"]
        seen = count > 0
        # What was measured against another label says nothing of this one.
        goes_on = columns["label"] == staged["label"] - 1
        before = columns["epochs"].astype(np.float64) * goes_on
        seen_before = columns["sightings"] * goes_on

        def old(name: str) -> Any:
            return xp.where(before > 0, columns[name].astype(np.float64), 0.0)

        sightings = seen_before + count
        margin = (old("margin") * seen_before + staged["margin"]) / xp.maximum(sightings, 1.0)
        # Welford's update, which keeps a small spread accurate beside a mean close to 1.
        probability = staged["probability"] / xp.maximum(count, 1.0)
        surprise = probability - old("confidence")
        confidence = old("confidence") + surprise / (before + 1)
        spread = old("variability")
        squares = spread * spread * before + surprise * surprise * before / (before + 1)
        learned = 2 * staged["correct"] > count

        new = {
            "margin": margin,
            "confidence": confidence,
            "variability": xp.sqrt(squares / (before + 1)),
            "forgetting": (columns["forgetting"] + (columns["learned"] & ~learned)) * goes_on,
            "epochs": before + 1,
            "label": staged["label"] - 1,
            "predicted": staged["predicted"] - 1,
            "sightings": sightings,
            "learned": learned,
        }
        for name, values in new.items():
            xp.copyto(columns[name], values.astype(columns[name].dtype), where=seen)


class Dynamics(Table):
    """Training statistics for each of `size` samples, in 85 bytes each for any number of epochs.

    Each commit closes an epoch, and a sample whose label has changed starts again. Each property
    returns a copy of the committed values, in CuPy or read-only NumPy, so read it outside a loop.
    `Table` has the arguments and the other members.

    If an epoch shows a sample several times, its probability is their mean, it is right if more
    than half of them were, and `label` and `predicted` are the highest class numbers among them.
    None of that depends on which rank saw what.
    """

    _kind_type = DynamicsKind

    @spell_checked
    def update(self, index: Any, logits: Any, labels: Any, valid: Any = None) -> None:
        """Stages a batch's `logits` (batch, classes) and class `labels`, where `valid` is true.

        A masked class may have the logit `-inf`, as long as the margin is finite.
        """
        steps.update(
            self._contents, {"index": index, "logits": logits, "labels": labels, "valid": valid}
        )

    @property
    def margin(self) -> Any:
        """The area under the margin: the mean of the label's logit less the largest other one.

        The mean is over every sighting, as in the `aum` package.
        """
        return self._copy("margin")

    @property
    def confidence(self) -> Any:
        """The mean over epochs of the label's softmax probability."""
        return self._copy("confidence")

    @property
    def variability(self) -> Any:
        """The population standard deviation over epochs of the label's softmax probability."""
        return self._copy("variability")

    @property
    def forgetting(self) -> Any:
        """How often the sample was classified rightly in one epoch and wrongly in its next."""
        return self._copy("forgetting")

    @property
    def epochs(self) -> Any:
        """How many committed epochs saw the sample. Where none did, the means are NaN."""
        return self._copy("epochs")

    @property
    def label(self) -> Any:
        """The label in the last epoch that saw the sample, or -1."""
        return self._copy("label")

    @property
    def predicted(self) -> Any:
        """The class with the largest logit in the last epoch that saw the sample, or -1."""
        return self._copy("predicted")

    def _copy(self, name: str) -> Any:
        return self._contents.derived(lambda columns: columns[name].copy())


def _check_labels(labels: NDArray[np.int64], classes: int) -> None:
    bad = (labels < 0) | (labels >= classes)
    if bad.any():
        raise IndexError(
            f"label {labels[bad][0]} is out of range for logits of {classes} classes; pass "
            "valid=False for samples that have no label"
        )
