"""Our reader, through the public API and with two threads."""

from __future__ import annotations

from typing import Any

from .kinds import LENGTH
from .stream import Batch, Job, Stream


def _dataset(job: Job, form: str, **packing: Any) -> Any:
    import dali_sampletrack as st

    if form == "pack":
        fields = ["data.npy", "label.npy"] if job.kind == "images" else ["data.npy"]
        return st.Dataset.concat(st.Dataset(path, fields=fields) for path in job.paths(form))
    if form == "parquet":
        return st.Dataset.from_parquet(job.folder(form))
    if form == "arrow":
        return st.Dataset.from_huggingface(job.paths(form))
    if form == "zarr":
        return st.Dataset(job.folder(form), fields=["*.zarr:"], rows=True)
    if packing:
        return st.Dataset.from_megatron(job.folder(form)).sequences(LENGTH, **packing)
    return st.Dataset(job.folder(form), file_filter="*.bin", dtype="uint16", window=LENGTH)


def reader(
    job: Job,
    form: str,
    shuffle: str | bool = True,
    open_blocks: int | None = None,
    batch: str = "dense",
    direct: bool = False,
    **packing: Any,
) -> Stream:
    """`batch` is the iterator's argument for samples that differ in length: pad or ragged."""
    import dali_sampletrack as st

    dataset = _dataset(job, form, **packing)
    order = {"shuffle": shuffle, "open_blocks": None if shuffle == "global" else open_blocks}
    shared = {"batch_size": job.batch_size, "num_threads": 2, "seed": 0, "drop_last": True}
    name = dataset.field_names[0]
    joining = {} if batch == "dense" else {batch: [name]}
    loader = st.Iterator(st.Reader(dataset, **shared, **order, use_o_direct=direct), **joining)
    if job.state is not None:
        loader.load_state_dict(job.state)
    batches = (
        Batch(one[name], one[f"{name}_shape"][:, 0] if batch == "pad" else None, one.get("label"))
        for _ in job.epochs()
        for one in loader
    )
    return Stream(batches, lambda _: loader.state_dict())
