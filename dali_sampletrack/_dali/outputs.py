"""A DALI TensorList as one of a batch's outputs."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.binding import native
from .._data.batch_source import Output
from .._data.sources import source_info_of


class ListOutput(Output):
    __slots__ = ("_list", "_table", "gpu", "own_shapes")

    def __init__(self, tensor_list: Any) -> None:
        self._list, self.own_shapes = tensor_list, None
        self._table: tuple[NDArray[np.int64], int] | None = None
        self.gpu = tensor_list.device_id() if hasattr(tensor_list, "device_id") else None

    def dense(self) -> Any:
        return self._list.as_tensor() if self._list.is_dense_tensor() else None

    def shapes(self) -> NDArray[np.int64]:
        return self._measured()[0]

    def _measured(self) -> tuple[NDArray[np.int64], int]:
        self._table = self._table or native.shape_table(self._list.shape())
        return self._table

    def pieces(self) -> list[Any]:
        shapes, values = self._measured()
        try:
            return [self._list.as_reshaped_tensor([values])]
        except RuntimeError:  # They do not lie end to end, which DALI has no other way to ask.
            return [self._list[slot] for slot in range(len(shapes))]

    def names(self) -> list[str]:
        return [source_info_of(self._list[slot]) for slot in range(len(self._list))]
