"""The samples in each reader's format, written by that reader's own library.

`real/KIND/FORMAT` has copies of one part, for the cold turns. `linked/KIND/FORMAT` has hard links
to those, for the warm turns and the bucket. A part is one shard, of the 64 MB that LitData and
Mosaic recommend.
"""

from __future__ import annotations

import json
import os
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .kinds import CHUNK_ROWS, KINDS, LINKS, ROW_VALUES, Kind, documents_of, label_of, samples

#: These keep a dataset in one file, which therefore has all the copies.
_WHOLE = ("pack", "megatron", "beton")
_ONE_SHARD = 128 << 20


def _records(kind: Kind) -> Iterator[dict[str, Any]]:
    """Tokens are raw bytes too, which spares the readers an array's header for each sample."""
    for number, sample in enumerate(samples(kind.name)):
        labelled = {"label": label_of(number)} if kind.name == "images" else {}
        yield {"data": sample.tobytes(), **labelled}


def _pack(kind: Kind, stem: Path) -> None:
    import dali_sampletrack as st

    part = [
        {**record, "data": sample}
        for record, sample in zip(_records(kind), samples(kind.name), strict=True)
    ]
    st.pack(part * kind.copies, f"{stem}.pack")


def _table(kind: Kind) -> Any:
    import datasets
    import pyarrow as pa

    if kind.name == "images":
        rows = [{**one, "data": {"bytes": one["data"], "path": None}} for one in _records(kind)]
        features = {"data": datasets.Image(decode=False), "label": datasets.ClassLabel(10)}
        return datasets.Dataset.from_list(rows, datasets.Features(features))
    return datasets.Dataset(pa.table({"data": samples(kind.name)}))


def _parquet(kind: Kind, stem: Path) -> None:
    _table(kind).to_parquet(f"{stem}.parquet", batch_size=None if kind.name == "images" else 1000)


def _arrow(kind: Kind, stem: Path) -> None:
    with tempfile.TemporaryDirectory(dir=stem.parent) as saved:
        _table(kind).save_to_disk(saved, num_shards=1)
        next(Path(saved).glob("*.arrow")).rename(f"{stem}.arrow")


def _litdata(kind: Kind, stem: Path) -> None:
    from litdata.streaming import Cache, TokensLoader

    tokens = kind.name == "sequences"
    loader = TokensLoader() if tokens else None
    cache = Cache(str(stem.parent), chunk_bytes=_ONE_SHARD, item_loader=loader)
    for number, record in enumerate(samples(kind.name) if tokens else _records(kind)):
        cache[number] = record
    cache.done()
    cache.merge()
    (chunk,) = stem.parent.glob("*.bin")
    chunk.rename(f"{stem}.litdata")


def _mds(kind: Kind, stem: Path) -> None:
    from .mosaic import streaming

    columns = {"data": "bytes"} | ({"label": "int"} if kind.name == "images" else {})
    options = {"out": str(stem.parent), "columns": columns, "size_limit": _ONE_SHARD}
    with streaming.MDSWriter(**options) as writer:
        for record in _records(kind):
            writer.write(record)
    (shard,) = stem.parent.glob("*.mds")
    shard.rename(f"{stem}.mds")


def _array_record(kind: Kind, stem: Path) -> None:
    """An image's label is its record's last byte."""
    from array_record.python.array_record_module import ArrayRecordWriter

    writer = ArrayRecordWriter(f"{stem}.array_record", "group_size:1,uncompressed")
    for record in _records(kind):
        writer.write(record["data"] + bytes([record["label"]] if "label" in record else []))
    writer.close()


def _tar(kind: Kind, stem: Path) -> None:
    import webdataset

    options = {"encoder": False, "mtime": 0, "format": "USTAR"}
    with webdataset.TarWriter(f"{stem}.tar", **options) as writer:
        for number, record in enumerate(_records(kind)):
            if "label" in record:
                record["label"] = bytes([record["label"]])
            writer.write({"__key__": f"{number:06}", **record})
    indexer = shutil.which("wds2idx") or Path(sys.executable).with_name("wds2idx")
    subprocess.run([indexer, f"{stem}.tar", f"{stem}.idx"], check=True, capture_output=True)


def _megatron(kind: Kind, stem: Path) -> None:
    tokens = np.concatenate(samples(kind.name))
    lengths = np.tile([len(one) for one in documents_of(tokens)[:-1]], kind.copies)
    np.tile(tokens, kind.copies).tofile(f"{stem}.bin")
    with open(f"{stem}.idx", "wb") as file:
        file.write(struct.pack("<9sQBQQ", b"MMIDIDX", 1, 8, len(lengths), len(lengths) + 1))
        file.write(lengths.astype(np.int32).data)
        file.write((2 * (np.cumsum(lengths) - lengths)).data)
        file.write(np.arange(len(lengths) + 1).data)


def _beton(kind: Kind, stem: Path) -> None:
    from ffcv.fields import BytesField, IntField
    from ffcv.writer import DatasetWriter

    part = [(one, len(one), label_of(number)) for number, one in enumerate(samples(kind.name))]
    fields = {"data": BytesField(), "size": IntField(), "label": IntField()}
    DatasetWriter(f"{stem}.beton", fields, num_workers=1).from_indexed_dataset(part * kind.copies)


def _zarr(kind: Kind, stem: Path) -> None:
    import zarr

    values = np.stack(samples(kind.name))
    zarr.create_array(f"{stem}.zarr", data=values, chunks=(CHUNK_ROWS, ROW_VALUES))


_WRITERS: dict[str, Callable[[Kind, Path], None]] = {
    "pack": _pack,
    "parquet": _parquet,
    "arrow": _arrow,
    "litdata": _litdata,
    "mds": _mds,
    "array_record": _array_record,
    "tar": _tar,
    "megatron": _megatron,
    "beton": _beton,
    "zarr": _zarr,
}


def file_count(kind: Kind, form: str, linked: bool) -> int:
    return (1 if form in _WHOLE else kind.copies) * (LINKS if linked else 1)


def _repeat(source: Path, target: Path, copy: Callable[[Any, Any], Any]) -> None:
    (partial(shutil.copytree, copy_function=copy) if source.is_dir() else copy)(source, target)


def _repeat_index(source: Path, folder: Path, count: int) -> None:
    """LitData and Mosaic list their shards."""
    index = json.loads(source.read_text())
    if "chunks" in index:
        chunk = index["chunks"][0]
        index["chunks"] = [{**chunk, "filename": f"chunk-0-{n}.bin"} for n in range(count)]
        for number in range(count):  # It reads a chunk's number from its name.
            (folder / f"{number:03}.litdata").rename(folder / f"chunk-0-{number}.bin")
    else:
        shard = index["shards"][0]
        files = [{**shard["raw_data"], "basename": f"{n:03}.mds"} for n in range(count)]
        index["shards"] = [{**shard, "raw_data": file} for file in files]
    (folder / "index.json").write_text(json.dumps(index))


def _marker(data: Path, kind: str, form: str) -> Path:
    return data / "real" / kind / f"{form}.done"


def exists(data: Path, kind: str, form: str) -> bool:
    return _marker(data, kind, form).exists()


def create(data: Path, name: str, form: str) -> None:
    kind = KINDS[name]
    real, linked = (data / place / name / form for place in ("real", "linked"))
    for folder in (real, linked):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    _WRITERS[form](kind, real / "000")
    copies, links = (file_count(kind, form, is_linked) for is_linked in (False, True))
    for first in list(real.glob("000.*")):
        for number in range(1, copies):
            _repeat(first, first.with_stem(f"{number:03}"), shutil.copyfile)
        for number in range(links):
            copy = first.with_stem(f"{number % copies:03}")
            _repeat(copy, linked / f"{number:03}{first.suffix}", os.link)
    if (index := real / "index.json").exists():
        _repeat_index(index, linked, links)
        _repeat_index(index, real, copies)
    os.sync()  # Only clean pages can be dropped.
    _marker(data, name, form).touch()


def files(data: Path, kind: str, form: str) -> list[Path]:
    return sorted(path for path in (data / "real" / kind / form).rglob("*") if path.is_file())


def evict(paths: list[Path]) -> None:
    """Drops the files' contents from the page cache. Their inodes stay cached."""
    for path in paths:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
