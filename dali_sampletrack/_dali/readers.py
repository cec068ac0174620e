"""The operator as users call it: `fn.sampletrack.numpy_reader` and its `ops` class.

DALI fills in any argument called `seed` from the pipeline's seed, and the operator cannot tell that
from the user's own. Every reader, and with `Pipeline(seed=12 + rank)` every shard, would have its
own permutation. So the function insists on an explicit seed, and the class supplies a fixed one.
"""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from nvidia.dali.pipeline import Pipeline, do_not_convert

from .._base.arguments import PathLike, Paths, natural
from .._base.binding import native
from .._data.spec import DatasetSpec
from . import fork

_operator: Any = None

_FIXED_SEED = 0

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
        rows: Each file holds many samples, which are its rows.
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
    order = {**stock, "seed": seed, "shuffle": shuffle}
    if stock.get("shuffle_after_epoch_seed") is not None:
        seed = stock.pop("shuffle_after_epoch_seed")
    if seed is None and _shuffles(order):
        raise ValueError(_SEED_MESSAGE)
    num_shards = natural("num_shards", num_shards, 31)
    _warn_of_a_seed_for_each_rank(order, num_shards)
    dataset = DatasetSpec.of(
        file_root=file_root,
        files=files,
        file_list=file_list,
        file_filter=file_filter,
        fields=fields,
        rows=rows,
    )
    fork.guard(Pipeline.current())
    return _operator(
        **dataset.arguments(_escaped),
        seed=natural("seed", 0 if seed is None else seed),
        shuffle=shuffle,
        shard_id=natural("shard_id", shard_id, 31),
        num_shards=num_shards,
        return_index=return_index,
        return_valid=return_valid,
        pad_last_batch=pad_last_batch,
        drop_last=drop_last,
        on_error=on_error,
        device=device,
        gds=gds,
        roi_fields=_field_positions(roi_fields, dataset.fields or []),
        **stock,
    )


def _shuffles(arguments: Mapping[str, Any]) -> bool:
    flags = map(arguments.get, ("shuffle", "shuffle_after_epoch", "random_shuffle"))
    return native.shuffles(*(None if flag is None else bool(flag) for flag in flags))


def _warn_of_a_seed_for_each_rank(arguments: Mapping[str, Any], num_shards: int) -> None:
    own_spelling = (arguments.get(name) for name in ("shuffle", "shuffle_after_epoch_seed"))
    stock = arguments.get("shuffle_after_epoch") and all(one is None for one in own_spelling)
    if stock and num_shards > 1:
        warnings.warn(
            "with shuffle_after_epoch=True, DALI's reader ignores seed, and this one follows it: "
            "if the shards' seeds differ (seed=12 + rank), samples are repeated and missed. Give "
            "every shard the same seed, and write shuffle=True for shuffle_after_epoch=True.",
            stacklevel=3,
        )


def _with_plain_names(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the arguments with each that names files as the text that the operator takes."""
    return {**arguments, **DatasetSpec.among(arguments).arguments(_escaped)}


def _escaped(name: str) -> str:
    """DALI passes only UTF-8. Any other byte goes as a NUL, which no name holds, and two digits."""
    if name.isascii() and "\0" not in name:
        return name
    text = os.fsencode(name).decode(errors="surrogateescape")
    return re.sub("[\0\udc80-\udcff]", lambda found: f"\0{ord(found[0]) & 0xFF:02x}", text)


def _field_positions(chosen: Any, entries: list[str]) -> list[int] | None:
    if chosen is None:
        return None
    positions = []
    for item in [chosen] if isinstance(chosen, (int, str)) else chosen:
        if isinstance(item, str) and item not in entries:
            raise ValueError(f"roi_fields has {item!r}, which is not one of the fields {entries}")
        position = entries.index(item) if isinstance(item, str) else item
        positions.append(natural("an entry of roi_fields", position, 31))
    return positions


# DALI would otherwise rewrite this function's `if`s in a pipeline with conditionals.
_UNCONVERTED = do_not_convert(numpy_reader)


def is_installed(fn: Any) -> bool:
    return getattr(getattr(fn, "sampletrack", None), "numpy_reader", None) is _UNCONVERTED


def _guarded(generated: Any) -> Any:
    class NumpyReader(generated):  # type: ignore[misc]
        __doc__ = generated.__doc__

        @do_not_convert  # type: ignore[untyped-decorator]
        def __init__(self, **arguments: Any) -> None:
            if arguments.get("seed") == -1:  # DALI's way to leave it out
                del arguments["seed"]
            super().__init__(**_with_plain_names(arguments))

        @do_not_convert  # type: ignore[untyped-decorator]
        def __call__(self, *inputs: Any, **arguments: Any) -> Any:
            given = {**arguments, **self._init_args}
            seeds = given.get("seed"), given.get("shuffle_after_epoch_seed")
            if any(seed not in (None, -1) for seed in seeds):
                _warn_of_a_seed_for_each_rank(given, given.get("num_shards") or 1)
            else:
                arguments["seed"] = _FIXED_SEED
                if _shuffles(given):
                    warnings.warn(
                        f"ops.sampletrack.NumpyReader has no seed, so it uses seed={_FIXED_SEED}, "
                        "which keeps readers paired and shards apart but shuffles every run alike; "
                        "pass a seed that is the same on every reader and shard",
                        stacklevel=2,
                    )
            fork.guard(Pipeline.current())
            return super().__call__(*inputs, **_with_plain_names(arguments))

    NumpyReader.__module__ = generated.__module__
    NumpyReader.__qualname__ = generated.__name__
    return NumpyReader


def install(fn: Any, ops: Any) -> None:
    """Takes the generated names' places. DALI leaves existing names alone when it reloads."""
    global _operator
    _operator = _operator or fn.sampletrack.numpy_reader
    ops.sampletrack.NumpyReader = _guarded(ops.sampletrack.NumpyReader)
    fn.sampletrack.numpy_reader = _UNCONVERTED
