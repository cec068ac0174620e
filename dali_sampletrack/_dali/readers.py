"""The readers as users call them, in `fn.sampletrack`."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Sequence
from typing import Any, Literal

from nvidia.dali import backend
from nvidia.dali.pipeline import Pipeline, do_not_convert

from .._base.arguments import PathLike, Paths
from .._base.mistakes import require_known
from .._data.dataset import Dataset, native_of, parts_of
from .._data.stored import Stored
from .._distributed import current, shards
from .._formats.array_types import RowShape
from .._formats.arrays import ARRAY_ARGUMENTS, Arrays
from .._formats.files import EncodedFiles
from .._lists.arguments import Columns, Labels
from .._reader.arguments import Shuffle, reader_arguments, require_dataset, shuffles
from . import fork
from .arguments import data_arguments, escaped, require_pairs, with_stock_defaults
from .native_reader import peers_by_pipeline

_BESIDE_THE_SCHEMA = ("name", "device", "preserve", "bytes_per_sample_hint", "subset", "group")

# The functions that DALI generated, by name.
_operators: dict[str, Any] = {}

# A dataset must live until its pipeline is built, or the reader would have to list it again.
_datasets: weakref.WeakKeyDictionary[Any, list[Dataset]] = weakref.WeakKeyDictionary()


def reader(
    dataset: Dataset,
    *,
    seed: int | None = None,
    shuffle: Shuffle | None = None,
    open_blocks: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    group: Any = None,
    **options: Any,
) -> Any:
    """Reads any `st.Dataset` in a seeded order that gives each sample to one shard in every epoch.

    Args:
        dataset: It is not listed again, unless the pipeline is serialized for another process. That
            one refuses it if its fingerprint has changed.
        seed: The order's seed, from 0 to 2⁶³ - 1 and the same on every shard. It is required unless
            `shuffle=False`, and is never taken from the pipeline.
        shuffle: "global", "blocks" or False. By default, or with True, it is "blocks" for
            compressed data and "global" for any other.
        open_blocks: How many blocks the whole job then reads from at a time, from 1 to 65,536. By
            default it is the number of blocks, rounded down to a power of two, but from 64 to 512,
            and no more than fit 2 GiB when decoded.
        shard_id: The shard to read; by default this process's rank in the running job.
        num_shards: The number of shards; by default the job's size. More shards than samples is an
            error.
        group: The data-parallel process group or one-dimensional mesh, which gives those two.

    Keyword Args:
        subset: The samples to read, as distinct indices or a boolean mask. An epoch is
            `subset[st.order(len(subset), seed, epoch)]`, and no other sample is ever delivered.
            Every shard and every resume needs the same indices in the same order. Consecutive ones
            are kept as one run, so a `range` takes no memory.
        pad_last_batch: True pads the last batch, and False fills it from the next epoch. By default
            the iterator chooses.
        drop_last: Ends the epoch at its last whole global batch.
        on_error: "raise", or "mask" to put a readable sample, marked not valid, in a bad one's
            place. That is another sample of the batch, which keeps its own region; or else one from
            elsewhere in the epoch's order, with the lost one's region, padded to fit. It is the
            same in every run, and 1,000 failed tries are an error. A warning names a file once for
            each cause, up to 20 for one cause and 100 in all. The rest are counted, and the count
            is given as it reaches 1, 10, 100 and so on.
        device: "cpu" or "gpu": where the outputs go.
        gds: "auto", "on" or "off": whether reads to the GPU go through cuFile.
        cache: A local folder that keeps what is read, for the machine's ranks and later runs. It is
            created if need be. `~` is expanded, and `$NAME` is not.
        cache_limit: The most that the whole cache may hold: bytes, or text such as "200G" or
            "1.5T", in powers of 1,024.
        crop: The shape of a patch to cut at a random place, which is uniform over those where it
            fits. On an axis that is too short it starts at 0, and its end is padded. A sample whose
            fields differ on those axes is a bad one. It cannot go with a region's start, end or
            shape.
        crop_centers: Where each sample's points are, written and paired like an entry of `fields`,
            such as `"*_fg.npy"`, `"*.npz:fg"`, or "fg.npy" with a row for each sample. Each has the
            shape `(n, len(crop))`, in a NumPy file. One point is chosen uniformly and rounded down,
            and the patch starts `crop // 2` before it and is moved inside the sample. No points
            give a uniform patch, and a point outside makes a bad sample. They are no output and no
            part of the fingerprint. If the dataset's pattern would match them too, give it `files`;
            only `numpy_reader` leaves them out by itself.
        crop_center_prob: The chance that a patch is centred on a point; 1 by default.
        roi_start: With `roi_end`, `roi_shape`, `rel_roi_start`, `rel_roi_end`, `rel_roi_shape` and
            `out_of_bounds_policy`, a region to read, as in `fn.readers.numpy`. They may be inputs
            for each sample, but the reader then cannot read ahead, as it can with `crop`. Parts of
            a file that are less than 4 KiB apart share one read. Files of up to 32 KiB and deflated
            members are read whole. A complex array's axes are its own, without the last axis of 2.
        roi_axes: The axes to cut: by default all for a region, and the last ones for `crop`.
        roi_fields: The entries of `fields` to cut, or their positions; by default all but labels.
        fill_value: The value outside the array, 0 by default; or a list with one for each field, or
            for each that is cut. It is a float32, and is clamped to the field's dtype with a
            warning. NaN gives 0 in an integer type.
        return_crop: Adds an int64 output with each patch's start.
        return_index: Adds an int64 output with each sample's index. `st.Iterator` does not need it.
        return_valid: Adds a bool output that is false for padding and for masked samples.
            `st.Iterator` does not need it.
        return_random: Adds an output with so many float32 in [0, 1) for each sample, which depend
            only on the seed, the epoch and its position.
        independent: Says that its samples need not pair with those of the pipeline's other readers.
        use_o_direct: Reads past the page cache. It is an error where the file system refuses.
            In the block order, the open blocks are then held in memory, as a bucket's are.
        dont_use_mmap: Never maps a file into memory, and so installs no `SIGBUS` handler.
        prefetch_queue_depth: The batches to read ahead. At least 2 are, and more from slow storage.

    Returns:
        One output for each field; then any of the patch's start, `index`, `valid` and the randoms.
    """
    require_dataset(dataset)
    if group is None:
        shard_id, num_shards = shards.own_shard(shard_id, num_shards, None)
    options.update(
        seed=seed, shuffle=shuffle, shard_id=shard_id, num_shards=num_shards, group=group
    )
    options["open_blocks"] = open_blocks
    prefers_blocks = any(part.catalog.prefers_blocks for part in parts_of(dataset).parts)
    arguments = _arguments(reader, parts_of(dataset).stored(), options, prefers_blocks)
    if (pipeline := Pipeline.current()) is not None:
        _datasets.setdefault(pipeline, []).append(dataset)
    own = native_of(dataset)
    return _call("_reader", {**arguments, "_token": own.token, "_fingerprint": own.fingerprint})


def file_reader(
    *,
    file_root: PathLike | None = None,
    files: Paths | None = None,
    labels: Labels | None = None,
    file_list: PathLike | None = None,
    columns: Columns | None = None,
    classes: Sequence[str] | None = None,
    encoding: str | None = None,
    file_filters: Paths | None = None,
    dir_filters: Paths | None = None,
    case_sensitive_filter: bool = False,
    **options: Any,
) -> Any:
    """Takes the place of `fn.readers.file`, with the same files, labels and outputs.

    It takes the arguments of `st.Dataset.from_files` and those of `reader`, but reads one shard by
    default. A folder in which DALI's reader would take hidden files, or miss nested ones, is an
    error.

    Like DALI's, it shuffles only when it is told to. `shuffle_after_epoch=True` or
    `random_shuffle=True` with no seed uses seed 0 on any number of shards, and the second warns
    that every run is then alike. A `seed` with no flag is an error, since DALI's reader would not
    shuffle: add `shuffle=True` or `shuffle=False`.
    """
    data = {name: value for name, value in locals().items() if name != "options"}
    recipe = EncodedFiles.of(like_dali=True, **data)
    return _call("_reader", _arguments(file_reader, Stored([recipe]), with_stock_defaults(options)))


def numpy_reader(
    *,
    file_root: PathLike | None = None,
    files: Paths | None = None,
    file_list: PathLike | None = None,
    file_filter: str | None = None,
    fields: Paths | None = None,
    rows: bool = False,
    window: int | None = None,
    stride: int | None = None,
    dtype: Any = None,
    row_shape: RowShape = (),
    labels: Labels | None = None,
    columns: Columns | None = None,
    classes: Sequence[str] | None = None,
    encoding: str | None = None,
    decode_cf: bool | Sequence[bool] = True,
    seed: int | None = None,
    shuffle: Shuffle | None = None,
    open_blocks: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    subset: Any = None,
    return_index: bool = False,
    return_valid: bool = False,
    return_random: int = 0,
    pad_last_batch: bool | None = None,
    drop_last: bool = False,
    on_error: Literal["raise", "mask"] = "raise",
    device: Literal["cpu", "gpu"] = "cpu",
    gds: Literal["auto", "on", "off"] = "auto",
    roi_fields: Sequence[int | str] | int | str | None = None,
    crop: Sequence[int] | int | None = None,
    crop_centers: str | None = None,
    crop_center_prob: float = 1.0,
    return_crop: bool = False,
    cache: PathLike | None = None,
    cache_limit: int | str | None = None,
    **stock: Any,
) -> Any:
    """Takes the place of `fn.readers.numpy`, and accepts all of its arguments.

    It takes the arguments of `st.Dataset` and those of `reader`, but reads one shard by default.

    It is also the class `ops.sampletrack.NumpyReader`, which uses seed 0 if it has none, and warns
    if it then shuffles. A checkpoint that was saved under a seed of DALI's choosing is refused
    under seed 0. The error gives that seed: pass it, and the run resumes.

    Keyword Args:
        shuffle_after_epoch: Sets `shuffle`. DALI's reader ignores `seed=12 + rank` beside it, and
            this one would follow it. So with a seed on several shards it is an error, unless an
            iterator can compare their seeds.
        shuffle_after_epoch_seed: Sets `seed`, and wins if both are given.
        random_shuffle: Sets `shuffle`. With several shards it is an error, because it usually comes
            with a seed for each rank.
        stick_to_shard: Ignored: a shard always takes the same positions of the order.
        initial_fill: Ignored: the shuffle needs no buffer.
        cache_header_information: Ignored: a header comes in the same read as its data.
        lazy_init: Ignored: files are listed when the pipeline is built.
        read_ahead: Ignored, like `register_buffers`, `tensor_init_bytes` and `skip_cached_images`:
            the reader manages its own reads and buffers.
        name: Handled by DALI, like `preserve` and `bytes_per_sample_hint`.
    """
    given = {**locals(), **stock}
    del given["stock"]
    data = {name: given.pop(name) for name in ARRAY_ARGUMENTS}
    recipe = Arrays.of(crop_centers=crop_centers, **data)
    return _call(
        "numpy_reader",
        _arguments(numpy_reader, Stored([recipe]), given, recipe.may_prefer_blocks()),
    )


def _arguments(
    function: Any, data: Stored, given: dict[str, Any], prefers_blocks: bool = False
) -> dict[str, Any]:
    name = f"fn.sampletrack.{function.__name__}"
    known = {*inspect.signature(function).parameters, *ARRAY_ARGUMENTS, *_BESIDE_THE_SCHEMA}
    schema = backend.GetSchema("sampletrack__NumpyReader")  # type: ignore[attr-defined]
    known.update(schema.GetArgumentNames())
    require_known(name, (one for one in given if not one.startswith("_")), known)
    if peers := shards.ranks_of(given.pop("group", None)):
        shard = shards.own_shard(given.get("shard_id"), given.get("num_shards"), peers)
        given["shard_id"], given["num_shards"] = shard
        if (pipeline := Pipeline.current()) is not None:
            peers_by_pipeline[pipeline] = peers
    arguments = reader_arguments(name, data.recipes[0], given, escaped)
    arguments.update(data_arguments(data, is_new=function is not reader))
    require_pairs(data, arguments, prefers_blocks)
    count, seed = arguments.get("num_shards") or 1, arguments["seed"]
    job = current.process_group() if count > 1 and shuffles(arguments) else None
    if job and job.first(seed, f"reader {arguments.get('file_root')} {count} {peers}") != seed:
        # So spelt, it raises when it is run, unless an iterator has compared the seeds by then.
        arguments.update(shuffle=None, random_shuffle=None, shuffle_after_epoch=True)
    return arguments


def _call(operator: str, arguments: dict[str, Any]) -> Any:
    fork.guard(Pipeline.current())
    return _operators[operator](**arguments)


# DALI would otherwise rewrite these functions' `if`s in a pipeline with conditionals.
_UNCONVERTED = {one.__name__: do_not_convert(one) for one in (reader, file_reader, numpy_reader)}


def is_installed(fn: Any) -> bool:
    installed = getattr(getattr(fn, "sampletrack", None), "numpy_reader", None)
    return installed is _UNCONVERTED["numpy_reader"]


def install(fn: Any) -> None:
    """Takes the generated names' places. DALI leaves existing names alone when it reloads."""
    for name in ("numpy_reader", "_reader"):
        _operators.setdefault(name, getattr(fn.sampletrack, name))
    for name, function in _UNCONVERTED.items():
        setattr(fn.sampletrack, name, function)
