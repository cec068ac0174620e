"""The public reader for data that needs no DALI operator."""

from __future__ import annotations

import functools
import inspect
import os
from typing import Any, Literal, NoReturn, cast

import numpy as np

from .._base.arguments import natural
from .._base.binding import native
from .._base.mistakes import F, hide_queries, require_known
from .._data.dataset import Dataset, native_of, parts_of
from .._distributed import shards
from .._formats.arrays import ARRAY_ARGUMENTS
from .._frameworks import cupy, on_host, why_no_gpu
from .arguments import Shuffle, reader_arguments, require_dataset
from .source import ReaderSource

_MOST_DEFAULT_THREADS = 8
_LISTS = ("roi_start", "roi_end", "roi_shape", "roi_axes", "fill_value")
_SHUFFLES = ("shuffle", "random_shuffle", "shuffle_after_epoch")
_FLAGS = (*_SHUFFLES, "pad_last_batch", "drop_last", "use_o_direct", "dont_use_mmap")
_ITERATORS_MEMBERS = ("epoch", "set_epoch", "end_epoch", "steps", "state_dict", "load_state_dict")
_ELSEWHERE = {
    **dict.fromkeys(
        ("framework", "pad", "ragged", "sampler", "sharding", "track"), "st.Iterator does"
    ),
    "num_workers": "it reads with threads, and num_threads says how many",
    **dict.fromkeys(("rank", "world_size", "num_replicas"), "pass shard_id and num_shards"),
    **dict.fromkeys(ARRAY_ARGUMENTS, "st.Dataset does"),
}


def _with_known_names(init: F) -> F:
    """It comes before Python's own check, which would only say that `batch_size` is missing."""

    @functools.wraps(init)
    def checked(*arguments: Any, **given: Any) -> None:
        for name in given.keys() & _ELSEWHERE.keys():
            raise TypeError(f"st.Reader has no argument {name}; {_ELSEWHERE[name]}")
        own = [*inspect.signature(init).parameters, *native.reader_argument_names(), "subset"]
        require_known("st.Reader", given, own)
        try:
            init(*arguments, **given)
        except Exception as error:
            hide_queries(error)
            raise

    return cast(F, checked)


class Reader:
    """Reads a dataset as `fn.sampletrack.reader` does, with no pipeline and no DALI.

    Give it to `st.Iterator` in a pipeline's place. It serves one iterator, in the process that
    created it, and cannot be pickled.

    It reads three batches ahead, or up to eight if they are small and in the same epoch. Those hold
    the data as it was then. So if you rewrite the data between epochs, use a new reader and
    iterator with the old one's state.

    On the GPU, batches are CuPy's memory, whichever framework is given them. Each is copied into
    place on that framework's current stream, and the host waits once it is about three steps ahead
    of the stream.

    Args:
        dataset: Any `st.Dataset`. It is not listed again.
        batch_size: The samples in each of this shard's batches.
        num_threads: By default one for each core that the process's affinity and cgroup allow, up
            to 8. With several ranks on a machine, give each its share.
        device: Where the batches go. "gpu" needs CuPy.
        device_id: Which GPU; by default the current one.
        **options: These, like `seed`, `shuffle`, `open_blocks`, `shard_id`, `num_shards` and
            `group`, are the arguments of `fn.sampletrack.reader`. A region is the same for every
            sample. Those that the operator ignores, and DALI's own such as `name`, are errors.
    """

    @_with_known_names
    def __init__(
        self,
        dataset: Dataset,
        *,
        batch_size: int,
        num_threads: int | None = None,
        device: Literal["cpu", "gpu"] = "cpu",
        device_id: int | None = None,
        seed: int | None = None,
        shuffle: Shuffle | None = None,
        open_blocks: int | None = None,
        shard_id: int | None = None,
        num_shards: int | None = None,
        group: Any = None,
        **options: Any,
    ) -> None:
        require_dataset(dataset)
        peers = shards.ranks_of(group)
        shard_id, num_shards = shards.own_shard(shard_id, num_shards, peers)
        if num_threads is None:
            num_threads = min(native.limits()[0], _MOST_DEFAULT_THREADS)
        options.update(seed=seed, shuffle=shuffle, shard_id=shard_id, num_shards=num_shards)
        options["open_blocks"] = open_blocks
        recipe = parts_of(dataset).parts[0].recipe
        arguments = {
            **reader_arguments("st.Reader", recipe, _plain(options), os.fsencode),
            "_token": native_of(dataset).token,
            "batch_size": natural("batch_size", batch_size, 31),
            "num_threads": natural("num_threads", num_threads, 31),
        }
        self._source = ReaderSource(arguments, _gpu_of(device, device_id), peers)
        self._size = len(dataset)
        extras = [
            name for name in ("crop", "index", "valid", "random") if arguments.get(f"return_{name}")
        ]
        self._source.output_names = [*dataset.field_names, *extras]
        self._source.texts = parts_of(dataset).texts()

    def __repr__(self) -> str:
        shard, gpu = self._source.shard, self._source.gpu
        place = "the CPU" if gpu is None else f"GPU {gpu}"
        return (
            f"<st.Reader of {self._size:,} samples: batches of {shard.batch_size}, shard "
            f"{shard.shard_id} of {shard.num_shards}, to {place}>"
        )

    def __iter__(self) -> NoReturn:
        raise TypeError("loop over st.Iterator(reader), which gives its batches")

    def __getattr__(self, name: str) -> NoReturn:
        hint = "; the st.Iterator over it does" * (name in _ITERATORS_MEMBERS)
        raise AttributeError(f"st.Reader has no {name}{hint}")


def source_of(reader: Reader) -> ReaderSource:
    return reader._source  # noqa: SLF001


def _plain(options: dict[str, Any]) -> dict[str, Any]:
    """Takes what DALI would: a number or an array for a list, and a number for a flag."""
    plain = {name: value for name, value in options.items() if value is not None}
    for name, value in plain.items():
        if name.removeprefix("rel_") in _LISTS:
            if callable(getattr(value, "gpu", None)):
                raise TypeError(f"{name} is a DALI node, which needs a pipeline; or use crop=")
            plain[name] = np.ravel(on_host(value)).tolist()
        elif name == "shuffle" and isinstance(value, (str, bytes)):
            continue
        elif name in _FLAGS or name in ("return_crop", "return_index", "return_valid"):
            if isinstance(value, str):
                raise TypeError(f"{name} must be True or False, not {value!r}")
            plain[name] = bool(value)
    return plain


def _gpu_of(device: str, device_id: int | None) -> int | None:
    if device not in ("cpu", "gpu"):
        hint = ", with device_id= to say which" * str(device).startswith("cuda")
        raise ValueError(f'device must be "cpu" or "gpu"{hint}; got {device!r}')
    gpu = None if device_id is None else natural("device_id", device_id, 31)
    if device == "cpu":
        return None
    if reason := why_no_gpu():
        raise RuntimeError(f'st.Reader cannot use device="gpu": {reason}')
    runtime = cupy().cuda.runtime
    if gpu is not None and gpu >= (count := runtime.getDeviceCount()):
        raise ValueError(f"device_id is {gpu}, but this process sees {count} GPU(s)")
    return int(runtime.getDevice()) if gpu is None else gpu
