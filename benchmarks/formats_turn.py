"""The contenders' turns over one format."""

from __future__ import annotations

import collections
import itertools
import time
from pathlib import Path
from typing import Any

import numpy as np

from .formats_data import CHUNK_ROWS, LINKS, ROWS, files
from .turns import Turn, peak_memory, timed

BATCH_SIZES = {"images": 64, "documents": 256, "rows": 64}


def _dataset(data: Path, kind: str, ending: str, count: int | None) -> Any:
    import dali_sampletrack as st
    from dali_sampletrack._formats.packs import packed_fields

    if ending == "pack":
        return st.Dataset(data / kind / ending, fields=packed_fields(data / kind / ending))
    paths = files(data, kind, ending, count)
    if ending in ("h5", "zarr"):
        return st.Dataset(files=paths, fields=["*:x" if ending == "h5" else "*:"], rows=True)
    return (st.Dataset.from_parquet if ending == "parquet" else st.Dataset.from_huggingface)(paths)


def _loader(dataset: Any, kind: str, sampler: Any = None, **options: Any) -> Any:
    import dali_sampletrack as st

    reader = st.Reader(dataset, batch_size=BATCH_SIZES[kind], seed=0, **options)
    return st.Iterator(reader, pad=dataset.field_names[: kind == "documents"], sampler=sampler)


def ours(data: Path, kind: str, ending: str, links: int | None = None) -> Turn:
    """With more links than usual, it still reads only as many samples."""
    dataset = _dataset(data, kind, ending, links)
    began, loader = time.perf_counter(), _loader(dataset, kind)
    steps = len(loader) * LINKS[kind] // (links or LINKS[kind])
    times = [time.perf_counter() for _ in loader.steps(steps)]
    first, last = steps // 4, 3 * steps // 4
    return Turn(
        (last - first) * BATCH_SIZES[kind] / (times[last] - times[first]),
        steps * BATCH_SIZES[kind] / (times[-1] - began),
        times[0] - began,
        peak_memory(),
    )


def sampled(data: Path, kind: str, ending: str, cache: str | None) -> Turn:
    """One file's samples under a sampler, after another reader has filled the cache."""
    import dali_sampletrack as st

    dataset = _dataset(data, kind, ending, 1)
    collections.deque(_loader(dataset, kind, cache=cache), 0)
    sampler = st.WeightedSampler(np.ones(len(dataset)), epoch_size=1 << 20)
    loader = _loader(dataset, kind, sampler, cache=cache)
    return timed(len(batch["index"]) for batch in loader.steps(10**9))


def by_pyarrow(data: Path, kind: str) -> Turn:
    import pyarrow.parquet as pq

    opened = map(pq.ParquetFile, itertools.cycle(files(data, kind, "parquet")))
    return timed(
        len(file.read_row_group(number, use_threads=False))
        for file in opened
        for number in range(file.num_row_groups)
    )


def by_h5py(data: Path, kind: str) -> Turn:
    import h5py

    array = h5py.File(files(data, kind, "h5")[0])["x"]
    starts = np.random.default_rng().permutation(range(0, ROWS, CHUNK_ROWS)).tolist()
    return timed(len(array[start : start + CHUNK_ROWS]) for start in itertools.cycle(starts))
