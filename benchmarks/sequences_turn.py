"""Corpora of many documents, and one start over them."""

from __future__ import annotations

import os
import struct
import time
from pathlib import Path

import numpy as np

from .turns import Turn, peak_memory

LENGTH, BATCH_SIZE = 2049, 64


def _write_index(prefix: Path, count: int) -> None:
    """Its .bin is sparse. The lengths are those of web pages: the median is 365, the mean 600."""
    lengths = np.random.default_rng(0).lognormal(5.9, 1, count).astype(np.int32) + 1
    with open(f"{prefix}.bin", "wb") as file:
        file.truncate(2 * int(lengths.sum()))
    with open(f"{prefix}.part", "wb") as file:
        file.write(struct.pack("<9sQBQQ", b"MMIDIDX", 1, 8, count, count + 1))
        file.write(lengths.data)
        file.write((2 * (np.cumsum(lengths) - lengths)).data)
        file.write(np.arange(count + 1).data)
    os.rename(f"{prefix}.part", f"{prefix}.idx")


def create(data: Path, counts: list[int]) -> None:
    data.mkdir(parents=True, exist_ok=True)
    for count in counts:
        if not (data / f"{count}.idx").exists():
            _write_index(data / str(count), count)


def start(data: Path, count: int, split: bool, seed: int | None) -> Turn:
    """The time to the first batch, and the growth of the peak of memory."""
    import dali_sampletrack as st

    st.order(1, 0)  # This loads the library.
    began, before = time.perf_counter(), peak_memory()
    dataset = st.Dataset.from_megatron(data / str(count)).sequences(LENGTH, split=split, seed=seed)
    next(st.Iterator(st.Reader(dataset, batch_size=BATCH_SIZE, seed=0)))
    return Turn(0, first_batch=time.perf_counter() - began, peak_memory=peak_memory() - before)
