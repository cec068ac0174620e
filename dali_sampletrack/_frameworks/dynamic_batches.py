"""The batches of DALI's dynamic mode, through its public interface alone."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from .dlpack_arrays import Dlpack

MODULE = "nvidia.dali.experimental.dynamic"


class Dynamic(Dlpack):
    takes_any_shapes = True

    def __init__(self, ndd: Any, *, batched: bool = True) -> None:
        self._ndd = ndd
        self._wrap = ndd.as_batch if batched else ndd.as_tensor

    def plain(self, array: Any) -> Any:
        if isinstance(array, self._ndd.Batch) and len(set(map(tuple, array.shape))) > 1:
            raise ValueError("a table takes a DALI batch only if its samples have one shape")
        return self._ndd.as_tensor(array).evaluate()

    def answer_from_host(self, answer: NDArray[Any], like: Any) -> Any:
        return self._wrap(super().answer_from_host(answer, like))

    def answer_from_gpu(self, answer: Any, like: Any) -> Any:
        return self._wrap(answer)

    def from_host(self, array: NDArray[Any], gpu: int | None) -> Any:
        if gpu is None:
            return self._wrap(array)
        with self.on_stream(gpu):
            return self._wrap(super().from_host(array, gpu))

    def from_dlpack(self, tensor: Any, gpu: int) -> Any:
        return self._wrap(super().from_dlpack(tensor, gpu))

    def from_sample(self, sample: Any, gpu: int | None) -> Any:
        return self._ndd.as_tensor(sample)

    def from_samples(self, samples: list[Any]) -> Any:
        return self._wrap(samples)

    def rows_of(self, array: Any, rows: slice | list[int]) -> Any:
        # Batch.select() ignores a slice or a list.
        chosen = range(array.batch_size)[rows] if isinstance(rows, slice) else rows
        return self._wrap([array.select(row) for row in chosen])

    def copy_of(self, array: Any) -> Any:
        return array  # Its operators never write in place.
