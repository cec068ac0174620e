"""Who races in each row, and the settings that each one's trials choose from."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..figures import Settings
from . import limits, ours, rivals
from .stream import Stream

OURS, LIMIT = "ours", "limit"
TITLES = {
    OURS: "Ours",
    "ours-parquet": "Ours, Parquet",
    "ours-arrow": "Ours, Arrow",
    "ours-packed": "Ours, packing",
    "ours-seeded": "Ours, `seed`",
    "ours-fitted": "Ours, fitted",
    "litdata": "LitData",
    "mosaic": "Mosaic",
    "zephon": "Zephon",
    "datasets": "`datasets`",
    "datasets-streaming": "`datasets`, streaming",
    "grain": "Grain",
    "webdataset": "WebDataset",
    "megatron": "Megatron",
    "megatron-positions": "Megatron, positions",
    "tensorstore": "TensorStore",
    "dataloader": "`DataLoader`",
    "dali": "DALI",
    "ffcv": "FFCV",
    LIMIT: "Limit",
}
_TORCH, _MOSAIC = ("torch", "boto3"), (f"{__package__}.mosaic", "streaming")
#: What a contender's processes have imported before their clocks start.
IMPORTS = {
    OURS: ("dali_sampletrack", "pyarrow.parquet", "zarr"),
    "litdata": (*_TORCH, "litdata", "obstore"),
    "mosaic": (*_TORCH, *_MOSAIC),
    "zephon": ("zephon.pipeline", "zephon.work", "litdata", *_MOSAIC, "obstore"),
    "datasets": (*_TORCH, "datasets", "s3fs", "torchdata.stateful_dataloader"),
    "grain": ("grain",),
    "webdataset": (*_TORCH, "webdataset"),
    "megatron": (*_TORCH, "megatron.core.datasets.gpt_dataset"),
    "tensorstore": ("tensorstore",),
    "dataloader": (*_TORCH, "zarr", "obstore"),
    "dali": ("nvidia.dali.fn",),
    "ffcv": ("ffcv.loader", "ffcv.fields.decoders"),
    LIMIT: ("numcodecs",),
}


def library_of(name: str) -> str:
    return name.partition("-")[0]


def is_rival(name: str) -> bool:
    return library_of(name) not in (OURS, LIMIT)


@dataclass(frozen=True)
class Contender:
    name: str
    open: Callable[..., Stream]
    #: How it shuffles, unless a setting says so.
    shuffle: str
    #: The values to try for each of the arguments of `open`, the likeliest first.
    choices: dict[str, list[Any]]

    def shuffle_with(self, settings: Settings) -> str:
        said = (_SHUFFLES.get(value) for value in settings.values())
        return next(filter(None, said), self.shuffle)


_SHUFFLES = {
    "global": "global",
    "blocks": "blocks",
    "py1s": "shards",
    "py1e": "blocks",
    "quasi_random": "blocks",
}


def _one(name: str, open: Callable[..., Stream], shuffle: str, /, **choices: Any) -> Contender:
    listed = {key: one if isinstance(one, list) else [one] for key, one in choices.items()}
    return Contender(name, open, shuffle, listed)


def _ours(kind: str, place: str) -> Iterator[Contender]:
    blocks = {"open_blocks": [64, None]}
    if kind == "rows":
        yield _one(OURS, ours.reader, "blocks", form="zarr", **blocks)
        return
    order = {
        "warm": {"shuffle": ["global", "blocks"]},
        "cold": {"shuffle": ["blocks", "global"], **blocks, "direct": [True, False]},
        "s3": {"shuffle": "blocks", **blocks},
    }[place]
    if kind == "sequences":
        yield _one(OURS, ours.reader, "", form="megatron", **order)
        packings = {"packed": {"split": True}, "seeded": {"seed": 0}, "fitted": {"split": False}}
        shuffle = "global" if place == "warm" else "blocks"
        for name in packings if place == "warm" else ["packed"]:
            packed = partial(ours.reader, **packings[name])
            yield _one(f"ours-{name}", packed, "", form="megatron", shuffle=shuffle)
        return
    batch = ["ragged", "pad"] if kind == "images" else ["pad", "ragged"]
    yield _one(
        OURS, ours.reader, "", form="pack", **order, batch=batch[0] if place == "s3" else batch
    )
    yield _one("ours-parquet", ours.reader, "blocks", form="parquet", batch=batch[0])
    if (kind, place) == ("documents", "warm"):
        yield _one("ours-arrow", ours.reader, "global", form="arrow", batch=batch[0])


def _rivals_on_rows(place: str) -> Iterator[Contender]:
    ahead = {"warm": [16, 4, 64], "cold": [16, 64], "s3": [64, 256]}[place]
    yield _one("tensorstore", rivals.tensorstore, "chunks", form="zarr", ahead=ahead)
    workers = {"warm": [0, 2], "cold": [2, 0, 8], "s3": [8, 4]}[place]
    yield _one("dataloader", rivals.zarr_loader, "chunks", form="zarr", workers=workers)


def _flat(kind: str) -> str:
    return "megatron" if kind == "sequences" else "pack"


def _local_rivals(kind: str, warm: bool) -> Iterator[Contender]:
    workers = [0, 2] if warm else [2, 0, 8]
    further = {"backend": ["process", "thread"]} if warm else {}
    yield _one("litdata", rivals.litdata, "shards", form="litdata", workers=workers, **further)
    algorithm = "py1e" if warm else "py1s"
    yield _one("mosaic", rivals.mosaic, "", form="mds", workers=workers, algorithm=algorithm)
    forms = "mds" if kind == "sequences" else ["litdata", "mds"]
    yield _one("zephon", rivals.zephon, "shards", form=forms, runner=["inline", "threads"])
    yield _one("datasets", rivals.huggingface, "global", form="arrow", workers=workers)
    if kind == "documents" or not warm:
        forms = "parquet" if warm else "arrow" if kind == "sequences" else ["arrow", "parquet"]
        streaming = rivals.huggingface_streaming
        yield _one("datasets-streaming", streaming, "buffer", form=forms, workers=workers)
    further = {"threads": [0, 2] if warm else [16, 0], "workers": [0, 2]}
    yield _one("grain", rivals.grain, "global", form="array_record", **further)
    yield _one("webdataset", rivals.webdataset, "buffer", form="tar", workers=workers)
    if kind == "sequences":
        yield _one("megatron", rivals.megatron, "global", form="megatron", workers=workers)
    if kind == "sequences" and warm:
        positions = partial(rivals.megatron, positions=True)
        yield _one("megatron-positions", positions, "global", form="megatron", workers=workers)
    further = {"workers": workers, "call": ["mmap", "pread"] if warm else ["pread", "mmap"]}
    yield _one("dataloader", rivals.data_loader, "global", form=_flat(kind), **further)
    yield _one("dali", rivals.dali, "buffer", form="tar", call=["mmap", "read"])
    if kind == "images":  # It compiles at each start, so it runs only on what it was made for.
        orders = "random" if warm else ["quasi_random", "random"]
        yield _one("ffcv", rivals.ffcv, "global", form="beton", order=orders, threads=2)


def _remote_rivals(kind: str) -> Iterator[Contender]:
    """Grain's ArrayRecord and FFCV cannot read S3."""
    further = {"ahead": [8, 2, 16], "cache": ["disk", "shm"], "workers": [0, 2, 8]}
    yield _one("litdata", rivals.litdata, "shards", form="litdata", **further)
    yield _one("mosaic", rivals.mosaic, "", form="mds", workers=[2, 8], algorithm="py1s")
    form = "litdata" if kind == "documents" else "mds"
    yield _one("zephon", rivals.zephon, "shards", form=form, runner="inline", ahead=[0, 2])
    streaming = partial(rivals.huggingface_streaming, shards=1)
    form = "arrow" if kind == "sequences" else "parquet"
    yield _one("datasets-streaming", streaming, "buffer", form=form, workers=[0, 2])
    yield _one("webdataset", rivals.webdataset, "buffer", form="tar", workers=[0, 2])
    if kind == "sequences":
        yield _one("megatron", rivals.megatron, "global", form="megatron", workers=32)
    yield _one(
        "dataloader", rivals.data_loader, "global", form=_flat(kind), workers=4, call="boto3"
    )
    if kind == "images":  # It waits for each sample in turn, which is hopeless for smaller ones.
        yield _one("dali", rivals.dali, "buffer", form="tar", call="read", buffer=64)


def _rivals(kind: str, place: str) -> Iterator[Contender]:
    if kind == "rows":
        return _rivals_on_rows(place)
    return _remote_rivals(kind) if place == "s3" else _local_rivals(kind, place == "warm")


def _limit(kind: str, place: str) -> Contender:
    if kind == "rows":
        threads = {"warm": 2, "cold": [8, 2], "s3": [64, 32]}[place]
        return _one(LIMIT, limits.decode, "chunks", form="zarr", threads=threads)
    limit = partial(_one, LIMIT, form=_flat(kind))
    if place == "warm":
        return limit(limits.gather, "global", call=["mmap", "pread"])
    if place == "cold":
        return limit(limits.blocks, "blocks", direct=[True, False], threads=[8, 2])
    return limit(limits.blocks, "blocks", threads=[32, 16], mib=[16, 4])


def contenders(kind: str, place: str) -> list[Contender]:
    return [*_ours(kind, place), *_rivals(kind, place), _limit(kind, place)]
