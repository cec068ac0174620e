"""From one source's outputs to one dict of arrays."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.batch_source import BatchSource, Output
from .._data.sources import SourceIndex, positions_in
from .._frameworks import Framework, cupy, is_cupy
from .padding import HostPadder, pad_on_gpu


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
        self._padders: dict[str, HostPadder] = defaultdict(HostPadder)
        keys = [*self._names, *(f"{name}_shape" for name in self._pad)]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(f"the batch would have two entries called {twice[0]!r}")
        if unknown := [name for name in self._pad if name not in self._names]:
            raise ValueError(f"pad names {unknown[0]!r}, which is not in output_map {self._names}")
        for source in sources:
            if (count := source.output_count) != len(self._names):
                raise ValueError(
                    f"the {source.kind} has {count} output(s), but output_map names "
                    f'{len(self._names)}: {self._names}. "index" and "valid" are added without '
                    "being named."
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
            home = home if output.gpu is None else output.gpu
            tensor = output.dense()
            if tensor is None or name in self._pad:
                shapes = output.shapes()
                if name in self._pad:
                    extras[f"{name}_shape"] = shapes
                elif self._framework.takes_any_shapes:
                    batch[name] = self._as_they_are(output, shapes, copy)
                    continue
                else:
                    _require_one_shape(name, shapes, output)
            if tensor is None:
                batch[name] = self._padded(name, output, shapes, copy)
            else:
                batch[name] = self._dense(name, tensor, output.gpu, copy)
        if self._source_index is not None and "index" not in batch:
            named = (names for output in outputs if (names := output.names())[0])
            extras["index"] = positions_in(self._source_index, next(named, [""]))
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

    def _dense(self, name: str, tensor: Any, gpu: int | None, copy: bool) -> Any:
        if gpu is None:
            array = np.asarray(tensor)
            return self._from_host(name, array.copy() if copy else array, None)
        if not copy and not is_cupy(tensor):
            return self._framework.from_dlpack(tensor, gpu)
        # CuPy takes an array that it exports to have been written on its current device's stream.
        with self._framework.on_stream(gpu):
            own = cupy().from_dlpack(tensor).copy() if copy else tensor
            return self._handed_over(own, gpu, wait=copy)

    def _padded(self, name: str, output: Output, shapes: NDArray[np.int64], copy: bool) -> Any:
        pieces = output.pieces()
        if output.gpu is None:
            return self._from_host(name, self._padders[name](pieces, shapes), None)
        with self._framework.on_stream(output.gpu):
            return self._handed_over(pad_on_gpu(pieces, shapes), output.gpu, wait=copy)

    def _as_they_are(self, output: Output, shapes: NDArray[np.int64], copy: bool) -> Any:
        gpu = output.gpu
        with nullcontext() if gpu is None else self._framework.on_stream(gpu):
            pieces = list(map(np.asarray if gpu is None else cupy().from_dlpack, output.pieces()))
            if copy:
                pieces = [piece.copy() for piece in pieces]
            if copy and gpu is not None:
                cupy().cuda.get_current_stream().synchronize()
            if len(pieces) == 1:
                edges = pairwise([0, *shapes.prod(axis=1).cumsum().tolist()])
                pieces = [pieces[0].reshape(-1)[start:end] for start, end in edges]
            both = zip(pieces, shapes.tolist(), strict=True)
            return self._framework.from_samples([piece.reshape(shape) for piece, shape in both])

    def _handed_over(self, array: Any, gpu: int, wait: bool) -> Any:
        """It waits if the memory that `array` is being copied from is about to be reused."""
        if wait:
            cupy().cuda.get_current_stream().synchronize()
        return self._framework.from_dlpack(array, gpu)


def _require_one_shape(name: str, shapes: NDArray[np.int64], output: Output) -> None:
    if not len(others := np.flatnonzero((shapes != shapes[0]).any(axis=1))):
        return
    names, slots = output.names(), (0, others[0])
    first, other = (tuple(shapes[slot].tolist()) for slot in slots)
    which = f" Those two are {names[0]} and {names[others[0]]}." if names[0] else ""
    raise ValueError(
        f"the samples of {name!r} differ in shape, {first} and {other}; pass "
        f"pad=[{name!r}] to pad them with zeros.{which}"
    )
