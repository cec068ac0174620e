"""From one source's outputs to one dict of arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.batch_source import BatchSource, Output
from .._data.sources import SourceIndex, source_info_of
from .._frameworks import Framework


class BatchMaker:
    def __init__(
        self,
        sources: list[BatchSource],
        output_map: Sequence[str],
        pad: Sequence[str],
        source_index: SourceIndex | None,
        framework: Framework,
        keep_on_host: bool,
    ) -> None:
        """With `keep_on_host`, host arrays stay NumPy's, for the caller to place."""
        if isinstance(pad, bool):
            raise TypeError("pad takes the names of the outputs to pad, not a bool")
        self._names = [output_map] if isinstance(output_map, str) else list(output_map)
        self._pad = [pad] if isinstance(pad, str) else list(pad)
        self._source_index = source_index
        self._framework = framework
        self._keep_on_host = keep_on_host
        keys = [*self._names, *(f"{name}_shape" for name in self._pad)]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(f"the batch would have two entries called {twice[0]!r}")
        if unknown := [name for name in self._pad if name not in self._names]:
            raise ValueError(f"pad names {unknown[0]!r}, which is not in output_map {self._names}")
        for source in sources:
            if (count := source.output_count) != len(self._names):
                raise ValueError(
                    f"the pipeline has {count} output(s), but output_map names {len(self._names)}: "
                    f'{self._names}. "index" and "valid" are added without being named.'
                )
            if source.reorders and not {"index", "valid"} <= set(self._names):
                raise ValueError(
                    "the pipeline reorders samples with fn.permute_batch, so the reader's indices "
                    "would not match. Use return_index=True and return_valid=True, permute those "
                    'too, and name them "index" and "valid" in output_map.'
                )

    def __call__(
        self, source: BatchSource, outputs: Sequence[Output], extras: dict[str, Any]
    ) -> dict[str, Any]:
        copy = source.reuses_memory
        batch = {}
        home = None
        for name, output in zip(self._names, outputs, strict=True):
            gpu = output.device_id() if hasattr(output, "device_id") else None
            home = home if gpu is None else gpu
            if name in self._pad:
                shapes = np.array(output.shape(), np.int64)
                extras[f"{name}_shape"] = shapes
                batch[name] = self._padded(name, output, shapes, gpu, copy)
            else:
                batch[name] = self._dense(name, output, gpu, copy)
        if self._source_index is not None and "index" not in batch:
            named = (output for output in outputs if source_info_of(output[0]))
            extras["index"] = self._source_index.indices(next(named, outputs[0]))
        if "weight" in extras and ("weight" in batch or source.reorders):
            raise ValueError(
                'the sampler\'s weights go under "weight" in the order that was read, so no output '
                "may have that name and the pipeline may not use fn.permute_batch"
            )
        # These go where the data is, so that a lookup in a table stays on the GPU.
        for name, array in extras.items():
            if name not in batch:
                batch[name] = self._from_host(name, array, home)
        return batch

    def _from_host(self, name: str, array: NDArray[Any], gpu: int | None) -> Any:
        self._framework.require_fit(name, array)
        return array if self._keep_on_host else self._framework.from_host(array, gpu)

    def _dense(self, name: str, output: Output, gpu: int | None, copy: bool) -> Any:
        if not output.is_dense_tensor():
            shapes = output.shape()
            if other := next((shape for shape in shapes if shape != shapes[0]), None):
                raise ValueError(
                    f"the samples of {name!r} differ in shape, {shapes[0]} and {other}; pass "
                    f"pad=[{name!r}] to pad them with zeros"
                )
            return self._padded(name, output, np.array(shapes, np.int64), gpu, copy)
        tensor = output.as_tensor()
        if gpu is None:
            array = np.asarray(tensor)
            return self._from_host(name, array.copy() if copy else array, None)
        if copy:
            return self._framework.assemble(tuple(tensor.shape()), [(..., tensor)], gpu, wait=True)
        return self._framework.from_dlpack(tensor, gpu)

    def _padded(self, name: str, output: Output, shapes: Any, gpu: int | None, copy: bool) -> Any:
        shape = (len(shapes), *shapes.max(axis=0).tolist())
        parts: list[tuple[Any, Any]] = [
            ((slot, *map(slice, extents)), output[slot])
            for slot, extents in enumerate(shapes.tolist())
        ]
        if gpu is not None:
            return self._framework.assemble(shape, parts, gpu, wait=copy)
        array = np.zeros(shape, np.asarray(parts[0][1]).dtype)
        for place, tensor in parts:
            array[place] = np.asarray(tensor)
        return self._from_host(name, array, None)
