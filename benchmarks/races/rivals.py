"""The other readers. None decodes, converts or pads what it need not, and none copies twice."""

from __future__ import annotations

import collections
import itertools
import logging
import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..far_storage import BUCKET
from .kinds import CHUNK_ROWS, END, LENGTH
from .stream import Batch, Job, Stream, boto_options, key_of, object_store


def _in_worker() -> bool:
    return multiprocessing.current_process().daemon


def _gathered(values: Sequence[Any], labels: Any = None, lengths: Any = None) -> Batch:
    """One copy at most: none of bytes that are here already, and a worker's into shared memory.

    With `lengths`, which are in bytes, the values are runs of samples.
    """
    labels = None if labels is None else np.asarray(labels)
    if not _in_worker():
        if type(values[0]) is bytes:
            return Batch(values, lengths, labels)
        lengths = [memoryview(one).nbytes for one in values] if lengths is None else lengths
        return Batch(np.frombuffer(b"".join(values), np.uint8), lengths, labels)
    import torch

    parts = [np.frombuffer(one, np.uint8) for one in values]
    sizes = np.fromiter(map(len, parts), np.int64, len(parts))
    # As default_collate does. The public way copies a tensor into shared memory.
    storage = torch.UntypedStorage._new_shared(int(sizes.sum()))  # noqa: SLF001
    shared = torch.empty(0, dtype=torch.uint8).set_(storage)
    np.concatenate(parts, out=shared.numpy())
    return Batch(shared, sizes if lengths is None else lengths, labels)


def _collate(records: Sequence[dict[str, Any]]) -> Batch:
    labels = [one["label"] for one in records] if "label" in records[0] else None
    return _gathered([one["data"] for one in records], labels)


def _as_is(batch: Any) -> Any:
    return batch


def _workers(count: int) -> dict[str, Any]:
    return {"num_workers": count, "persistent_workers": count > 0}


def _epochs(job: Job, loader: Any) -> Iterator[Any]:
    return (batch for _ in job.epochs() for batch in loader)


def _order(job: Job, count: int, size: int) -> Iterator[Any]:
    """Batches of `size` out of `count`. Its state is the number of samples taken."""
    first, skipped = divmod((job.state or 0) // job.batch_size, count // size)
    orders = (np.random.default_rng(first + epoch).permutation(count) for epoch in job.epochs())
    batches = (order[: count // size * size].reshape(-1, size) for order in orders)
    return itertools.islice(itertools.chain.from_iterable(batches), skipped, None)


def _by_indices(read: Callable[[Any], Any], order: Iterator[Any], workers: int) -> Iterator[Any]:
    from torch.utils.data import DataLoader

    source: Any = type("Source", (), {"__getitem__": staticmethod(read)})()
    return iter(DataLoader(source, None, sampler=order, collate_fn=_as_is, num_workers=workers))


def litdata(
    job: Job, form: str, workers: int, backend: str = "process", ahead: int = 2, cache: str = "disk"
) -> Stream:
    """`ahead` is in shards."""
    import litdata

    # It has no setting for an endpoint without TLS.
    litdata.streaming.downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True  # noqa: SLF001
    tokens = job.kind == "sequences"
    folder = job.scratch if cache == "disk" else "/dev/shm/litdata"
    remote = {
        "cache_dir": str(folder),
        "storage_options": boto_options(),
        "max_pre_download": ahead,
    }
    dataset = litdata.StreamingDataset(
        job.folder(form),
        item_loader=litdata.TokensLoader(block_size=LENGTH) if tokens else None,
        shuffle=True,
        drop_last=True,
        max_cache_size="50GB",
        **(remote if job.remote else {}),
    )
    loader = litdata.StreamingDataLoader(
        dataset,
        batch_size=job.batch_size,
        collate_fn=(lambda rows: {"batch": _gathered(rows)}) if tokens else _collate,
        backend=backend,
        **_workers(workers),
    )
    if job.state is not None:
        loader.load_state_dict(job.state)
    batches = (one["batch"] if tokens else one for one in _epochs(job, loader))
    return Stream(batches, lambda _: loader.state_dict())


def mosaic(job: Job, form: str, workers: int, algorithm: str) -> Stream:
    from torch.utils.data import DataLoader

    from .mosaic import streaming

    dataset = streaming.StreamingDataset(
        remote=job.folder(form) if job.remote else None,
        local=str(job.scratch) if job.remote else job.folder(form),
        batch_size=job.batch_size,
        predownload=job.spec.part if job.remote else None,
        shuffle=True,
        shuffle_algo=algorithm,
        num_canonical_nodes=1,  # By default, py1s needs 64 shards for its first batch.
    )
    # Or forked workers would share the connection that fetched the index.
    dataset.streams[0]._downloader.clean_up()  # noqa: SLF001
    if job.state is not None:
        dataset.load_state_dict(job.state)
    options = {"collate_fn": _collate, "drop_last": True, **_workers(workers)}
    loader = DataLoader(dataset, job.batch_size, **options)
    return Stream(_epochs(job, loader), lambda taken: dataset.state_dict(taken, False))


def zephon(job: Job, form: str, runner: str, ahead: int = 0) -> Stream:
    """`ahead` is in shards."""
    from zephon import Pipeline
    from zephon.io import Dataset
    from zephon.work import StaticMixtureWorkSource

    source = StaticMixtureWorkSource(
        [Dataset.from_path("data", job.folder(form))],
        {"data": 1.0},
        chunk_size=4096,
        shuffle_within_shard=True,
        stop_after_passes=1000 if job.place == "warm" else 1,
    )
    pipeline = Pipeline(source).fetch(max_batch=job.batch_size)
    if ahead:
        pipeline = pipeline.prefetch(buffer_size=ahead * job.spec.part)
    cached = {"cache": {"enabled": job.remote, "root": str(job.scratch)}}
    pipeline = pipeline.batch(job.batch_size).options(runner=runner, io_options=cached)
    if job.state is not None:
        pipeline.restore(job.state)
    batches = (_collate([record.payload for record in one.records]) for one in pipeline)
    return Stream(batches, lambda _: pipeline.checkpoint())


def _from_arrow(table: Any) -> Batch:
    """A table of `datasets` is views of its files, until this copies them."""
    column, labels = table["data"].combine_chunks(), None
    if "label" in table.column_names:
        column, labels = column.field("bytes"), table["label"].to_numpy()
        bounds = np.frombuffer(column.buffers()[1], np.int32)[column.offset :][: len(column) + 1]
        values = np.frombuffer(column.buffers()[2], np.uint8)[bounds[0] : bounds[-1]]
    else:
        bounds, values = np.asarray(column.offsets), np.asarray(column.flatten())
    if _in_worker():
        return _gathered([values], labels, np.diff(bounds) * values.itemsize)
    return Batch(values, np.diff(bounds), labels)


def huggingface(job: Job, form: str, workers: int) -> Stream:
    import datasets

    parts = [datasets.Dataset.from_file(path) for path in job.paths(form)]
    dataset = datasets.concatenate_datasets(parts).with_format("arrow")
    order = _order(job, len(dataset), job.batch_size)
    return Stream(_by_indices(lambda at: _from_arrow(dataset[at.tolist()]), order, workers), _as_is)


def huggingface_streaming(job: Job, form: str, workers: int, shards: int = 10) -> Stream:
    """`shards` feed the buffer at once."""
    import datasets
    from torch.utils.data import IterableDataset
    from torchdata.stateful_dataloader import StatefulDataLoader

    logging.getLogger("asyncio").disabled = True  # Workers report their parent's sessions.
    s3 = boto_options()
    remote = {"key": s3.pop("aws_access_key_id"), "secret": s3.pop("aws_secret_access_key")}
    dataset = datasets.load_dataset(
        form,
        data_files=f"{job.folder(form)}/*.{form}",
        split="train",
        streaming=True,
        storage_options={**remote, "client_kwargs": s3} if job.remote else None,
    )
    dataset = dataset.shuffle(seed=0, max_buffer_input_shards=shards).with_format("arrow")

    class Batches(IterableDataset):
        state_dict, load_state_dict = dataset.state_dict, dataset.load_state_dict

        def __iter__(self) -> Iterator[Batch]:
            return map(_from_arrow, dataset.iter(job.batch_size, drop_last_batch=True))

    loader = StatefulDataLoader(Batches(), None, collate_fn=_as_is, **_workers(workers))
    if job.state is not None:
        loader.load_state_dict(job.state)
    return Stream(_epochs(job, loader), lambda _: loader.state_dict())


def _from_records(labelled: bool, joined: bool, records: Sequence[bytes]) -> Batch:
    """Grain's workers hand arrays over in shared memory, and pickle anything else."""
    labels = [one[-1] for one in records] if labelled else None
    values = [memoryview(one)[:-1] for one in records] if labelled else records
    if not joined:
        return Batch(values, None, labels)
    return Batch(np.frombuffer(b"".join(values), np.uint8), np.array([*map(len, values)]), labels)


def grain(job: Job, form: str, threads: int, workers: int) -> Stream:
    import grain

    options = {"index_storage_option": "in_memory"}
    source = grain.sources.ArrayRecordDataSource(job.paths(form), options)
    shuffled = grain.MapDataset.source(source).shuffle(seed=0)
    collate = partial(_from_records, job.kind == "images", workers > 0)
    batches = shuffled.repeat(None if job.place == "warm" else 1).batch(
        job.batch_size, drop_remainder=True, batch_fn=collate
    )
    dataset = batches.to_iter_dataset(grain.ReadOptions(threads, prefetch_buffer_size=threads))
    iterator = iter(dataset.mp_prefetch(grain.MultiprocessingOptions(workers)))
    if job.state is not None:
        iterator.set_state(job.state)
    return Stream(iterator, lambda _: iterator.get_state())


def _from_members(members: Sequence[dict[str, bytes]]) -> Batch:
    labels = [one["label"][0] for one in members] if "label" in members[0] else None
    return _gathered([one["data"] for one in members], labels)


def webdataset(job: Job, form: str, workers: int) -> Stream:
    """It reads a bucket through curl."""
    import webdataset
    from torch.utils.data import DataLoader

    urls = [url.replace("s3:/", boto_options()["endpoint_url"]) for url in job.paths(form)]
    dataset = webdataset.WebDataset(urls, shardshuffle=len(urls), seed=0).shuffle(1000)
    options = {"collate_fn": _from_members, "drop_last": True, **_workers(workers)}
    return Stream(_epochs(job, DataLoader(dataset, job.batch_size, **options)))


def megatron(job: Job, form: str, workers: int, positions: bool = False) -> Stream:
    """It reads one corpus, and builds no attention mask. `positions` restart with each document."""
    import torch
    from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
    from megatron.core.datasets.indexed_dataset import IndexedDataset
    from megatron.core.datasets.object_storage_utils import ObjectStorageConfig
    from megatron.core.datasets.utils import Split

    config = GPTDatasetConfig(
        random_seed=0,
        sequence_length=LENGTH - 1,
        path_to_cache=str(job.data / "kept/megatron"),
        tokenizer=SimpleNamespace(eod=END, eos=END, vocab_size=50_000, unique_identifiers={}),
        reset_position_ids=positions,
        reset_attention_mask=False,
        eod_mask_loss=False,
        create_attention_mask=False,
    )
    config.mock = False
    prefix = f"{job.folder(form)}/000"
    # It shuffles documents, so the rest of a larger chunk would be fetched in vain.
    remote = ObjectStorageConfig(str(job.scratch), 16 << 10) if job.remote else None
    documents = IndexedDataset(prefix, mmap=not job.remote, object_storage_config=remote)
    every = np.arange(len(documents), dtype=np.int32)
    dataset = GPTDataset(documents, prefix, every, None, Split.train, config)
    wanted = ["tokens", "position_ids"] if positions else ["tokens"]

    def read(indices: Any) -> Any:
        items = [dataset[index] for index in indices]
        return torch.utils.data.default_collate([[one[name] for name in wanted] for one in items])

    # A worker's requests go one by one, so from a bucket the workers share each batch.
    size = 2 if job.remote else job.batch_size
    steps = np.arange(job.state or 0, len(dataset) - size, size)
    order = (range(at, at + size) for _ in job.epochs() for at in steps)
    pieces = (one[0] for one in _by_indices(read, order, workers))
    if job.remote:
        pieces = map(torch.cat, zip(*[pieces] * (job.batch_size // size), strict=False))
    return Stream(map(Batch, pieces), _as_is)


def tensorstore(job: Job, form: str, ahead: int) -> Stream:
    """Whole chunks in a shuffled order, `ahead` at a time. Their rows stay together."""
    import tensorstore

    def store(path: str) -> dict[str, Any]:
        if not job.remote:
            return {"driver": "file", "path": f"{path}/"}
        s3 = boto_options()
        place = {"bucket": BUCKET, "path": f"{key_of(path)}/", "endpoint": s3["endpoint_url"]}
        keys = {"aws_credentials": {"type": "environment"}, "aws_region": s3["region_name"]}
        return {"driver": "s3", **place, **keys}

    limits = {name: {"limit": ahead} for name in ("s3_request_concurrency", "file_io_concurrency")}
    options = {"read": True, "context": tensorstore.Context(limits)}
    specs = [{"driver": "zarr3", "kvstore": store(path)} for path in job.paths(form)]
    arrays = [one.result() for one in [tensorstore.open(spec, **options) for spec in specs]]

    def read(chunk: int) -> Any:
        array, row = divmod(chunk * CHUNK_ROWS, job.spec.part)
        return arrays[array][row : row + CHUNK_ROWS].read()

    order = _order(job, job.epoch // CHUNK_ROWS, job.batch_size // CHUNK_ROWS)
    asked = ([read(chunk) for chunk in chunks.tolist()] for chunks in order)

    def batches() -> Iterator[Batch]:
        waiting = collections.deque(itertools.islice(asked, ahead * CHUNK_ROWS // job.batch_size))
        while waiting:
            yield Batch([row for chunk in waiting.popleft() for row in chunk.result()])
            waiting.extend(itertools.islice(asked, 1))

    return Stream(batches(), _as_is)


def spans(folder: Path) -> tuple[Path, Any]:
    """The file of a pack or a token corpus, and each sample's offset and size in it."""
    if (tokens := folder / "000.bin").exists():
        starts = np.arange(0, tokens.stat().st_size, 2 * LENGTH)
        return tokens, np.stack([starts, np.full_like(starts, 2 * LENGTH)], axis=1)
    values = np.load(path := folder / "000.pack/data.npy", mmap_mode="r")
    sizes = np.load(path.with_name("data.shapes.npy"))[:, 0] * values.itemsize
    return path, np.stack([values.offset + np.cumsum(sizes) - sizes, sizes], axis=1)


def data_loader(job: Job, form: str, workers: int, call: str) -> Stream:
    """Over flat files and an index in memory: by `mmap`, by `pread`, or by `boto3` in threads."""
    first, places = spans(job.local(form))
    paths = job.paths(form, "bin" if form == "megatron" else "pack/data.npy")
    labels = np.load(first.with_name("label.npy")) if job.kind == "images" else None
    maps = [np.asarray(np.memmap(path, mode="r")) for path in paths if call == "mmap"]
    files = [os.open(path, os.O_RDONLY) for path in paths if call == "pread"]

    @cache
    def client() -> tuple[Any, ThreadPoolExecutor]:  # Each worker makes its own.
        import boto3
        from botocore.config import Config

        config = Config(max_pool_connections=32)
        return boto3.client("s3", config=config, **boto_options()), ThreadPoolExecutor(32)

    def get(file: int, start: int, size: int) -> bytes:
        where = {"Key": key_of(paths[file]), "Range": f"bytes={start}-{start + size - 1}"}
        return client()[0].get_object(Bucket=BUCKET, **where)["Body"].read()

    def read(indices: Any) -> Batch:
        numbers, rows = np.divmod(indices, len(places))
        wanted = numbers.tolist(), *places[rows].T.tolist()
        if call == "mmap":
            values = [maps[n][at : at + size] for n, at, size in zip(*wanted, strict=True)]
        elif call == "pread":
            values = [os.pread(files[n], size, at) for n, at, size in zip(*wanted, strict=True)]
        else:
            values = list(client()[1].map(get, *wanted))
        return _gathered(values, None if labels is None else labels[rows])

    return Stream(_by_indices(read, _order(job, job.epoch, job.batch_size), workers), _as_is)


def zarr_loader(job: Job, form: str, workers: int) -> Stream:
    """A DataLoader over zarr, by whole chunks. A batch's are of one array, and read at once."""
    import zarr

    paths, chunks = job.paths(form), job.spec.part // CHUNK_ROWS
    size = job.batch_size // CHUNK_ROWS
    groups = np.random.default_rng(0).permutation(chunks).reshape(-1, size)

    @cache
    def array(number: int) -> Any:
        path = paths[number]
        store = zarr.storage.ObjectStore(object_store(key_of(path))) if job.remote else path
        return zarr.open_array(store, mode="r", zarr_format=3)

    def read(indices: Any) -> Batch:
        number, group = divmod(int(indices[0]), len(groups))
        rows = (np.sort(groups[group])[:, None] * CHUNK_ROWS + np.arange(CHUNK_ROWS)).ravel()
        values = array(number).oindex[rows]
        return _gathered(list(values)) if _in_worker() else Batch(values)

    return Stream(_by_indices(read, _order(job, job.epoch // job.batch_size, 1), workers), _as_is)


def dali(job: Job, form: str, call: str, buffer: int = 1024) -> Stream:
    """fn.readers.webdataset, which was faster than fn.readers.file. `call` is mmap or read."""
    from nvidia.dali import Pipeline, fn

    labelled = job.kind == "images"
    options = {"enable_checkpointing": True, "checkpoint": job.state}
    with Pipeline(job.batch_size, 2, device_id=None, seed=0, **options) as pipeline:
        outputs = fn.readers.webdataset(
            paths=job.paths(form),
            index_paths=sorted(map(str, job.local(form).glob("*.idx"))),
            ext=["data", "label"] if labelled else ["data"],
            random_shuffle=True,
            initial_fill=buffer,
            dont_use_mmap=call == "read",
            prefetch_queue_depth=4,
        )
        pipeline.set_outputs(*outputs if labelled else [outputs])
    runs = (pipeline.run() for _ in itertools.count())
    batches = (Batch(run[0], None, run[1] if labelled else None) for run in runs)
    return Stream(batches, lambda _: pipeline.checkpoint())


def ffcv(job: Job, form: str, order: str, threads: int) -> Stream:
    """It reads one file. Its quasi-random order goes with its own cache of pages."""
    from ffcv.fields.decoders import BytesDecoder, IntDecoder
    from ffcv.loader import Loader, OrderOption

    loader = Loader(
        job.paths(form)[0],
        job.batch_size,
        num_workers=threads,
        os_cache=order == "random",
        order=OrderOption[order.upper()],
        seed=0,
        pipelines={"data": [BytesDecoder()], "size": [IntDecoder()], "label": [IntDecoder()]},
    )
    return Stream(Batch(data, sizes[:, 0], labels) for data, sizes, labels in _epochs(job, loader))
