"""What a dataset gains from being a pack: the names and labels of what it was packed from."""

from __future__ import annotations

import io
import os
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from .._base.binding import native
from .pack_names import CLASS_NAMES, SAMPLE_NAMES, StoredNames
from .spec import DatasetSpec

_LABEL_FIELD = "label.npy"


def sample_names(spec: DatasetSpec, dataset: native.Dataset) -> StoredNames | None:
    stored = _names(spec, dataset, SAMPLE_NAMES)
    if stored is not None and len(stored) != dataset.size:
        raise RuntimeError(
            f"{spec.file_root}/{SAMPLE_NAMES}: it has {len(stored)} names for {dataset.size} "
            "samples; the pack can be read without it"
        )
    return stored


def classes(spec: DatasetSpec, dataset: native.Dataset) -> list[str] | None:
    stored = _names(spec, dataset, CLASS_NAMES)
    return None if stored is None else [stored[number] for number in range(len(stored))]


def labels(spec: DatasetSpec, dataset: native.Dataset) -> NDArray[np.int64] | None:
    """The field that labels are packed into, if it holds one integer for each sample."""
    if _LABEL_FIELD not in _own_fields(spec):
        return None
    if (contents := dataset.read_file(_LABEL_FIELD.encode())) is None:
        return None
    values: NDArray[np.int64] = np.load(io.BytesIO(contents))
    is_stack = dataset.read_file(b"label.shapes.npy") is None
    fits = is_stack and values.dtype.kind in "iu" and values.size == dataset.size
    return values.astype(np.int64).ravel() if fits else None


def _names(spec: DatasetSpec, dataset: native.Dataset, file: str) -> StoredNames | None:
    return StoredNames.read(dataset, spec.file_root or "", file) if _own_fields(spec) else None


def _own_fields(spec: DatasetSpec) -> list[str]:
    """The pack's fields, if the dataset's samples are the pack's."""
    if spec.file_root is not None and spec.fields and not spec.window:
        with suppress(RuntimeError):  # A damaged manifest does not stop named fields being read.
            own = native.packed_fields(os.fsencode(spec.file_root)) or []
            return own if spec.fields[0].removeprefix("./") in own else []
    return []
