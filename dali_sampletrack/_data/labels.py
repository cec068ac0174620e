"""From `labels` and `columns`, as users give them, to the members of a `DatasetSpec`."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

Labels = Literal["folder"] | Sequence[str] | ArrayLike
Columns = Sequence[str] | Sequence[int]


def label_members(labels: Any, columns: Any) -> dict[str, Any]:
    if columns is not None:
        if labels is not None:
            raise ValueError("give labels or columns, not both")
        return {"labels_from": "table", **_columns(columns)}
    if labels is None:
        return {}
    if isinstance(labels, str):
        if labels != "folder":
            raise ValueError(
                f'labels must be "folder" or one label for each file, not {labels!r}; for labels '
                "in a file, pass file_list= and columns="
            )
        return {"labels_from": "folder"}
    return {"labels_from": "given", **_values(labels)}


def _columns(columns: Any) -> dict[str, Any]:
    given = (
        []
        if isinstance(columns, (str, set, frozenset))
        else list(np.ravel(np.array(columns, object)))
    )
    if len(given) == 2 and all(isinstance(one, str) for one in given):
        return {"columns": [str(one) for one in given]}
    if len(given) == 2 and all(
        isinstance(one, numbers.Integral) and abs(int(one)) < 1 << 31 for one in given
    ):
        return {"column_positions": [int(one) for one in given]}
    raise TypeError(
        "columns must be two headings or two positions, for the names and then the label; "
        f"got {columns!r}"
    )


def _values(labels: Any) -> dict[str, Any]:
    if isinstance(labels, (Mapping, set, frozenset, bytes)):
        raise TypeError(f"labels must be in the order of files, so not a {type(labels).__name__}")
    if hasattr(labels, "to_numpy"):  # A frame would otherwise give its headings.
        labels = labels.to_numpy()
    plain = labels.tolist() if hasattr(labels, "tolist") else labels
    try:
        values: list[Any] = [plain] if isinstance(plain, numbers.Real) else list(plain)
    except TypeError:
        raise TypeError(f"labels must be a list or an array, not {labels!r}") from None
    if set(map(type, values)) == {int} and max(map(abs, values)) < 1 << 63:
        return {"labels": values}
    values = [_single(value) for value in values]
    are_text = any(isinstance(value, str) for value in values)
    for position, value in enumerate(values):
        if not (isinstance(value, str) if are_text else _is_class_number(value)):
            raise ValueError(
                f"labels[{position}] is {value!r:.60}; labels must all be class numbers, or all be "
                "text"
            )
    return {"label_texts": values} if are_text else {"labels": [int(value) for value in values]}


def _single(value: Any) -> Any:
    plain = value.tolist() if hasattr(value, "tolist") else value
    return plain[0] if isinstance(plain, list) and len(plain) == 1 else plain  # Of a column.


def _is_class_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and abs(value) < 1 << 63 and value == int(value)
