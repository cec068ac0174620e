"""From one source's outputs to one dict of arrays."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.mistakes import nearest
from ..._data.batch_source import BatchSource, Output
from ..._data.sources import SourceIndex, positions_in
from ..._frameworks import Framework, cupy, identify, is_cupy
from ..progress import Made
from .padding import Fill, HostPadder, pad_on_gpu

_ZERO = Fill("", 0)


class BatchMaker:
    def __init__(
        self,
        sources: list[BatchSource],
        output_map: Sequence[str] | None,
        pad: Sequence[str] | Mapping[str, float],
        ragged: Sequence[str],
        source_index: SourceIndex | None,
        framework: Framework,
        keep_on_host: bool,
    ) -> None:
        """With `keep_on_host`, host arrays stay NumPy's, for the caller to place."""
        if output_map is None and (output_map := sources[0].output_names) is None:
            raise TypeError(
                f"the pipeline's {sources[0].output_count} output(s) need names, as in "
                'st.Iterator(pipeline, ["x", "y"])'
            )
        self._names = _names("output_map", output_map)
        values = pad if isinstance(pad, Mapping) else dict.fromkeys(_names("pad", pad), 0)
        self._pad = {name: Fill(name, value) for name, value in values.items()}
        self._ragged = _names("ragged", ragged)
        self._reorders = any(source.reorders for source in sources)
        self._source_index = source_index
        self._framework = framework
        self._keep_on_host = keep_on_host
        self._padders: dict[str, HostPadder] = defaultdict(HostPadder)
        keys = [*self._names, *(f"{name}_shape" for name in self._pad)]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(f"the batch would have two entries called {twice[0]!r}")
        for argument, names in (("pad", self._pad), ("ragged", self._ragged)):
            if unknown := [name for name in names if name not in self._names]:
                raise ValueError(
                    f"{argument} names {unknown[0]!r}, which is not in output_map {self._names}"
                    + nearest(unknown[0], self._names)
                )
        if both := [name for name in self._ragged if name in self._pad]:
            raise ValueError(f"{both[0]!r} is in both pad and ragged; choose one")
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

    def leave_padding_to(self, source: BatchSource) -> None:
        """Where it can, a reader lays its samples out padded, which saves copying them again."""
        for position, field in source.bare_fields.items():
            if source.reader and (fill := self._pad.get(self._names[position])):
                # A value that does not fit is an error only once something has to be padded.
                with suppress(ValueError):
                    dtype = np.dtype(source.reader.dtypes()[field])
                    source.reader.pad_with(field, fill.bytes_in(dtype))

    def __call__(
        self, source: BatchSource, outputs: Sequence[Output], extras: dict[str, Any]
    ) -> dict[str, Any]:
        copy = source.reuses_memory
        batch = {}
        home = None
        for position, (name, output) in enumerate(zip(self._names, outputs, strict=True)):
            home = home if output.gpu is None else output.gpu
            if name in self._ragged:
                is_text = position in source.texts
                batch[name] = (
                    self._as_text(output) if is_text else self._as_list(name, output, copy)
                )
                continue
            tensor = output.dense()
            if name in self._pad:
                own = output.own_shapes
                extras[f"{name}_shape"] = output.shapes() if own is None else own
            elif tensor is None and self._framework.takes_any_shapes:
                with self._near(output):
                    samples = _samples(output, output.shapes(), copy)
                    batch[name] = self._framework.from_samples(samples)
                continue
            elif tensor is None:
                _require_one_shape(name, output.shapes(), output)
            if tensor is None:
                batch[name] = self._padded(name, output, output.shapes(), copy)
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

    def without_padding(self, made: Made) -> dict[str, Any]:
        """A shard that has no sample keeps one, since every rank must take the step."""
        if not self._reorders:
            return self.rows_of(made.batch, slice(max(made.dealt, 1)))
        framework, valid = identify(made.batch["valid"])
        return self.rows_of(made.batch, np.flatnonzero(framework.to_host(valid)).tolist() or [0])

    def rows_of(self, batch: dict[str, Any], rows: slice | list[int]) -> dict[str, Any]:
        def of_list(samples: list[Any]) -> list[Any]:
            return samples[rows] if isinstance(rows, slice) else [samples[row] for row in rows]

        return {
            name: of_list(entry) if name in self._ragged else self._framework.rows_of(entry, rows)
            for name, entry in batch.items()
        }

    def copy_of(self, batch: dict[str, Any]) -> dict[str, Any]:
        def one(entry: Any) -> Any:
            if isinstance(entry, str):
                return entry
            return entry.copy() if isinstance(entry, np.ndarray) else self._framework.copy_of(entry)

        return {
            name: list(map(one, entry)) if name in self._ragged else one(entry)
            for name, entry in batch.items()
        }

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
        pieces, fill = output.pieces(), self._pad.get(name, _ZERO)
        if output.gpu is None:
            return self._from_host(name, self._padders[name](pieces, shapes, fill), None)
        with self._framework.on_stream(output.gpu):
            return self._handed_over(pad_on_gpu(pieces, shapes, fill), output.gpu, wait=copy)

    def _as_list(self, name: str, output: Output, copy: bool) -> list[Any]:
        with self._near(output):
            samples = _samples(output, output.shapes(), copy)
            if output.gpu is None:
                for sample in samples:
                    self._framework.require_fit(name, sample)
            return [self._framework.from_sample(sample, output.gpu) for sample in samples]

    def _as_text(self, output: Output) -> list[str]:
        with self._near(output):
            values = (one if output.gpu is None else one.get() for one in output.pieces())
            data = b"".join(one.tobytes() for one in values)
        edges = pairwise([0, *output.shapes()[:, 0].cumsum().tolist()])
        return [data[start:end].decode(errors="surrogateescape") for start, end in edges]

    def _near(self, output: Output) -> AbstractContextManager[None]:
        return nullcontext() if output.gpu is None else self._framework.on_stream(output.gpu)

    def _handed_over(self, array: Any, gpu: int, wait: bool) -> Any:
        """It waits if the memory that `array` is being copied from is about to be reused."""
        if wait:
            cupy().cuda.get_current_stream().synchronize()
        return self._framework.from_dlpack(array, gpu)


def _names(argument: str, given: Any) -> list[str]:
    if isinstance(given, str | None):
        return [] if given is None else [given]
    if not isinstance(given, Iterable) or isinstance(given, Mapping):
        raise TypeError(f"{argument} takes the names of the outputs, not a {type(given).__name__}")
    return list(given)


def _samples(output: Output, shapes: NDArray[np.int64], copy: bool) -> list[Any]:
    """As NumPy's arrays, or as CuPy's on its current stream."""
    gpu = output.gpu
    pieces = list(map(np.asarray if gpu is None else cupy().from_dlpack, output.pieces()))
    if copy:
        pieces = [piece.copy() for piece in pieces]
    if copy and gpu is not None:
        cupy().cuda.get_current_stream().synchronize()
    if len(pieces) == 1:
        edges = pairwise([0, *shapes.prod(axis=1).cumsum().tolist()])
        flat = pieces[0].reshape(-1)
        pieces = [flat[start:end] for start, end in edges]
        if shapes.shape[1] == 1:
            return pieces
    return [piece.reshape(shape) for piece, shape in zip(pieces, shapes.tolist(), strict=True)]


def _require_one_shape(name: str, shapes: NDArray[np.int64], output: Output) -> None:
    if not len(others := np.flatnonzero((shapes != shapes[0]).any(axis=1))):
        return
    names, slots = output.names(), (0, others[0])
    first, other = (tuple(shapes[slot].tolist()) for slot in slots)
    which = f" Those two are {names[0]} and {names[others[0]]}." if names[0] else ""
    raise ValueError(
        f"the samples of {name!r} differ in shape, {first} and {other}; pass "
        f"pad=[{name!r}] to pad them, or ragged=[{name!r}] for a list.{which}"
    )
