"""The Python function at `fn.sampletrack.numpy_reader`.

DALI fills in any argument called `seed` from the pipeline's seed, and the operator cannot tell that
from the user's own. With `Pipeline(seed=12 + rank)` every shard would have its own permutation, so
this function insists on an explicit one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from nvidia.dali.pipeline import do_not_convert

from . import _arguments
from ._arguments import PathLike, Paths

_operator: Any = None

_SEED_MESSAGE = (
    "fn.sampletrack.numpy_reader needs a seed: pass seed=<an integer that is the same on every "
    "shard> to shuffle, or shuffle=False to read in index order. The pipeline's seed is not used, "
    "because it usually differs between ranks."
)


def numpy_reader(
    *,
    file_root: PathLike | None = None,
    files: Paths | None = None,
    file_list: PathLike | None = None,
    file_filter: str | None = None,
    fields: Paths | None = None,
    rows: bool = False,
    seed: int | None = None,
    shuffle: bool | None = None,
    shard_id: int = 0,
    num_shards: int = 1,
    return_index: bool = False,
    return_valid: bool = False,
    pad_last_batch: bool = True,
    drop_last: bool = False,
    on_error: Literal["raise", "mask"] = "raise",
    device: Literal["cpu", "gpu"] = "cpu",
    gds: Literal["auto", "on", "off"] = "auto",
    roi_fields: Sequence[int | str] | int | str | None = None,
    **stock: Any,
) -> Any:
    """Reads NumPy data in a seeded order that gives each sample to one shard in every epoch.

    Args:
        file_root: The folder to search, or that `files`, `file_list` and `fields` are relative to.
        files: The files, in index order.
        file_list: A text file with one name on each line.
        file_filter: The names to find under `file_root`; "*.npy" by default.
        fields: One entry for each output, such as "*_x.npy", "x.npy" or "*.npz:image".
        rows: Each file is a stack, and each of its rows is a sample.
        seed: The order's seed, the same on every shard. Required unless `shuffle=False`.
        shuffle: A new global order in every epoch. On by default.
        shard_id: The shard to read.
        num_shards: The number of shards.
        return_index: Adds an int64 output with each sample's index.
        return_valid: Adds a bool output that is false for padding and masked samples.
        pad_last_batch: If false, the last batch is filled from the next epoch.
        drop_last: Ends the epoch at its last whole global batch.
        on_error: "mask" replaces an unreadable sample by a readable one that is not valid.
        device: Where the outputs go.
        gds: Whether the GPU backend reads through cuFile.
        roi_fields: The entries of `fields`, or their positions, that a region cuts.
        **stock: `name`, the regions, and every other argument of `fn.readers.numpy`.

    Returns:
        One output for each field, then `index` and `valid` where they are asked for.
    """
    if stock.get("shuffle_after_epoch_seed") is not None:
        seed = stock.pop("shuffle_after_epoch_seed")
    flags = [stock.get("shuffle_after_epoch"), stock.get("random_shuffle")]
    said = [flag for flag in flags if flag is not None]
    shuffles = any(said or [True]) if shuffle is None else shuffle
    if seed is None and shuffles:
        raise ValueError(_SEED_MESSAGE)
    entries = _arguments.paths("fields", fields)
    return _operator(
        file_root=_arguments.path("file_root", file_root),
        files=_arguments.paths("files", files),
        file_list=_arguments.path("file_list", file_list),
        file_filter=_arguments.path("file_filter", file_filter),
        fields=entries,
        rows=rows,
        seed=_arguments.natural("seed", 0 if seed is None else seed),
        shuffle=shuffle,
        shard_id=_arguments.natural("shard_id", shard_id, 31),
        num_shards=_arguments.natural("num_shards", num_shards, 31),
        return_index=return_index,
        return_valid=return_valid,
        pad_last_batch=pad_last_batch,
        drop_last=drop_last,
        on_error=on_error,
        device=device,
        gds=gds,
        roi_fields=_field_positions(roi_fields, entries or []),
        **stock,
    )


def _field_positions(chosen: Any, entries: list[str]) -> list[int] | None:
    if chosen is None:
        return None
    positions = []
    for item in [chosen] if isinstance(chosen, (int, str)) else chosen:
        if isinstance(item, str) and item not in entries:
            raise ValueError(f"roi_fields has {item!r}, which is not one of the fields {entries}")
        position = entries.index(item) if isinstance(item, str) else item
        positions.append(_arguments.natural("an entry of roi_fields", position, 31))
    return positions


# DALI would otherwise rewrite this function's `if`s in a pipeline with conditionals.
_FRONT = do_not_convert(numpy_reader)


def is_installed(fn: Any) -> bool:
    return getattr(getattr(fn, "sampletrack", None), "numpy_reader", None) is _FRONT


def install(fn: Any) -> None:
    """Takes the generated function's place. DALI leaves existing names alone when it reloads."""
    global _operator
    _operator = _operator or fn.sampletrack.numpy_reader
    fn.sampletrack.numpy_reader = _FRONT
