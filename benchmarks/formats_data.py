"""The same samples in Parquet, Arrow, HDF5, Zarr and a pack."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

IMAGES, IMAGE_BYTES = 5000, 110_000
DOCUMENTS, GROUP_ROWS = 100_000, 1000
ROWS, ROW_VALUES, CHUNK_ROWS = 8192, 8192, 16
#: Each file is linked this often, so that the data is several times what the open blocks hold.
LINKS = {"images": 16, "documents": 32, "rows": 24}
MOST_LINKS = 320


def files(data: Path, kind: str, ending: str, count: int | None = None) -> list[str]:
    return [str(data / kind / f"{number:03}.{ending}") for number in range(count or LINKS[kind])]


def _images() -> Iterator[dict[str, Any]]:
    random = np.random.default_rng(0)
    for number in range(IMAGES):
        yield {"image": random.bytes(IMAGE_BYTES), "label": number % 10}


def _write_images(folder: Path) -> None:
    import datasets

    import dali_sampletrack as st

    features = {"image": datasets.Image(decode=False), "label": datasets.ClassLabel(10)}
    rows = [{**one, "image": {"bytes": one["image"], "path": None}} for one in _images()]
    _write_both(datasets.Dataset.from_list(rows, datasets.Features(features)), folder, None)
    st.pack(_images(), folder / "pack")


def _write_both(dataset: Any, folder: Path, group_rows: int | None) -> None:
    dataset.to_parquet(folder / "000.parquet", batch_size=group_rows)
    dataset.save_to_disk(folder / "saved", num_shards=1)
    next((folder / "saved").glob("*.arrow")).rename(folder / "000.arrow")


def _write_documents(folder: Path) -> None:
    import datasets
    import pyarrow as pa

    import dali_sampletrack as st

    random = np.random.default_rng(0)
    bounds = np.cumsum([0, *random.integers(300, 901, DOCUMENTS)]).astype(np.int32)
    tokens = (50_000 ** random.random(bounds[-1])).astype(np.int32)  # Zipf's law
    table = pa.table({"tokens": pa.ListArray.from_arrays(bounds, tokens)})
    _write_both(datasets.Dataset(table), folder, GROUP_ROWS)
    st.pack(({"tokens": tokens[a:b]} for a, b in itertools.pairwise(bounds)), folder / "pack")


def _write_rows(folder: Path) -> None:
    import h5py
    import zarr

    import dali_sampletrack as st

    steps = np.random.default_rng(0).standard_normal((ROWS, ROW_VALUES), np.float32)
    values, chunks = steps.cumsum(axis=1).round(1), (CHUNK_ROWS, ROW_VALUES)
    zarr.create_array(folder / "000.zarr", data=values, chunks=chunks)
    with h5py.File(folder / "000.h5", "w") as file:
        file.create_dataset("x", data=values, chunks=chunks, compression="gzip")
    st.pack(({"x": row} for row in values), folder / "pack")


def _write_small_files(folder: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.table({"text": ["some words"] * 2000, "label": np.arange(2000) % 10})
    pq.write_table(table, folder / "000.parquet", row_group_size=100)


def create(data: Path) -> None:
    writers = {
        "images": _write_images,
        "documents": _write_documents,
        "rows": _write_rows,
        "many": _write_small_files,
    }
    for kind, write in writers.items():
        if (done := data / kind / ".done").exists():
            continue
        done.parent.mkdir(parents=True)
        write(done.parent)
        for first in list(done.parent.glob("000.*")):
            for name in files(data, kind, first.suffix[1:], 1000 if kind == "many" else MOST_LINKS)[
                1:
            ]:
                os.symlink(first.name, name) if first.is_dir() else os.link(first, name)
        done.touch()
