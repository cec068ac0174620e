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
    LIMIT: ("numcodecs", "obstore"),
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
    blocks = {"open_blocks": [None, 64]}
    if kind == "rows":
        yield _one(OURS, ours.reader, "blocks", form="zarr", **blocks)
        return
    order = {
        "warm": {"shuffle": ["global", "blocks"]},
        "cold": {"shuffle": ["blocks", "global"], **blocks},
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
    yield _one(OURS, ours.reader, "", form="pack", **order, batch=batch)
    yield _one("ours-parquet", ours.reader, "blocks", form="parquet", batch=batch[0])
    if (kind, place) == ("documents", "warm"):
        yield _one("ours-arrow", ours.reader, "global", form="arrow", batch=batch[0])


def _rivals(kind: str, place: str) -> Iterator[Contender]:
    remote, warm = place == "s3", place == "warm"
    workers = [0, 2] if warm else [2, 0, 8]
    if kind == "rows":
        ahead = {"warm": [16, 4], "cold": [16, 64], "s3": [64, 256]}[place]
        yield _one("tensorstore", rivals.tensorstore, "chunks", form="zarr", ahead=ahead)
        some = [8, 16] if remote else workers
        yield _one("dataloader", rivals.zarr_loader, "chunks", form="zarr", workers=some)
        return
    further = {"ahead": [2, 8]} if remote else {"backend": ["process", "thread"]} if warm else {}
    yield _one("litdata", rivals.litdata, "shards", form="litdata", workers=workers, **further)
    algorithm = "py1e" if warm else "py1s"
    yield _one("mosaic", rivals.mosaic, "", form="mds", workers=workers, algorithm=algorithm)
    forms = "mds" if kind == "sequences" else ["litdata", "mds"]
    further = {"ahead": [0, 4]} if remote else {}
    zephon = partial(_one, "zephon", rivals.zephon, "shards", form=forms)
    yield zephon(runner=["inline", "threads"], **further)
    yield _one("webdataset", rivals.webdataset, "buffer", form="tar", workers=workers)
    flat = "megatron" if kind == "sequences" else "pack"
    loader = partial(_one, "dataloader", rivals.data_loader, "global", form=flat)
    streaming = partial(_one, "datasets-streaming", rivals.huggingface_streaming, "buffer")
    if kind == "sequences":
        megatron = (rivals.megatron, "global")
        yield _one("megatron", *megatron, form=flat, workers=[32] if remote else workers)
        if warm:
            yield _one("megatron-positions", *megatron, form=flat, workers=workers, positions=True)
    if remote:
        form = "arrow" if kind == "sequences" else "parquet"
        yield streaming(form=form, workers=[2, 8], shards=1)
        yield loader(workers=[2, 4], call="boto3")
        if kind == "images":  # It waits for each sample, so a batch of the others takes seconds.
            yield _one("dali", rivals.dali, "buffer", form="tar", mmap=False, buffer=64)
        return
    if (kind, place) == ("documents", "warm"):
        yield streaming(form="parquet", workers=workers)
    yield loader(workers=workers, call=["mmap", "pread"])
    yield _one("datasets", rivals.huggingface, "global", form="arrow", workers=workers)
    threads = [0, 2] if warm else [16, 2]
    yield _one(
        "grain", rivals.grain, "global", form="array_record", threads=threads, workers=[0, 2]
    )
    yield _one("dali", rivals.dali, "buffer", form="tar", mmap=[True, False])
    if kind == "images":  # It compiles for seconds at each start, so it runs only in its own field.
        orders = "random" if warm else ["quasi_random", "random"]
        yield _one("ffcv", rivals.ffcv, "global", form="beton", order=orders, threads=2)


def _limit(kind: str, place: str) -> Contender:
    if kind == "rows":
        threads = {"warm": 2, "cold": [8, 2], "s3": [64, 32]}[place]
        return _one(LIMIT, limits.decode, "chunks", form="zarr", threads=threads)
    limit = partial(_one, LIMIT, form="megatron" if kind == "sequences" else "pack")
    if place == "warm":
        return limit(limits.gather, "global", call=["mmap", "pread"])
    if place == "cold":
        return limit(limits.blocks, "blocks", threads=[8, 2], direct=[False, True])
    return limit(limits.blocks, "blocks", threads=[32, 16], mib=[4, 16])


def contenders(kind: str, place: str) -> list[Contender]:
    return [*_ours(kind, place), *_rivals(kind, place), _limit(kind, place)]
