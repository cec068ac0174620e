"""Each contender, as an endless shuffled stream of dense batches, and the settings it may use."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .figures import Settings
from .workloads import THREADS, Workload

OURS = "Our pipeline"
READER = "st.Reader"
ITERATOR = "st.Iterator"
TRACKED = "st.Iterator + table"
STOCK = "fn.readers.numpy"
DECODER = "fn.decoders.numpy"
EXTERNAL = "external_source"
MEMMAP = "memmap[batch]"
TAKE = "memmap.take"
TORCH = "DataLoader"
GRAIN = "Grain"
DEEP = "fn.readers.numpy, deeper queue"
LIMIT = "C++ loop"
TUNED_LIMIT = "Tuned C++ loop"
PEERS = (STOCK, DEEP, DECODER, EXTERNAL, MEMMAP, TAKE, TORCH, GRAIN)
#: More batches than `st.Reader` reads ahead, which it does furthest when they are small and warm.
MOST_AHEAD = 36

GRAIN_SETTINGS = [
    {"workers": workers, "threads": threads}
    for workers, threads in [(0, 0), (0, 16), (1, 0), (2, 0)]
]


def settings_to_try(workload: Workload) -> list[tuple[str, Settings]]:
    unmapped = {"dont_use_mmap": True}
    files: list[Settings] = [{}, unmapped]
    # A cold run has one epoch, in which a header cache cannot help but these might.
    when_cold = [{"read_ahead": True}, {**unmapped, "use_o_direct": True}]
    when_warm = [{**one, "cache_header_information": True} for one in files]
    others = when_cold if workload.cold else when_warm
    deeper = [
        {**one, "prefetch_queue_depth": depth}
        for one, depth in ((unmapped, 3), (unmapped, 8), (others[0], 3), (others[1], 3))
    ]
    tried: dict[str, list[Settings]] = {
        STOCK: [*files, *others],
        DEEP: deeper,
        OURS: [{}],
        READER: [{}],
        MEMMAP: [{}] * workload.rows,
        TAKE: [{}] * workload.rows,
        LIMIT: [{}],
        DECODER: [*files, deeper[0]],
        EXTERNAL: [{"no_copy": True}, {"parallel": True}],
        TORCH: [{"num_workers": n} for n in (0, 1, 2, 4, *[8] * workload.cold)],
        GRAIN: GRAIN_SETTINGS,
        TUNED_LIMIT: [{"tuned": True}],
    }
    if workload.key == "small":
        tried |= {ITERATOR: [{}], TRACKED: [{}]}
    return [(name, one) for name, many in tried.items() for one in many]


class Samples:
    """What the Python loaders index: the files, or the rows of a memmap."""

    def __init__(self, workload: Workload, data: Path, mapped: bool = False) -> None:
        self.workload, self.data = workload, data
        self.paths = [str(data / workload.folder / name) for name in workload.names()]
        self.mode: Any = "r" if mapped or workload.region else None
        self.stack: Any = None

    def __len__(self) -> int:
        return self.workload.count

    def __getitem__(self, index: Any) -> Any:
        if not self.workload.rows:
            try:
                sample = np.load(self.paths[index], mmap_mode=self.mode)
            except SystemError:  # Python 3.11's parser, which np.load calls, races between threads.
                return self[index]
            return np.asarray(self.workload.cut(sample))
        if self.stack is None:
            self.stack = np.asarray(np.load(self.workload.stack(self.data), mmap_mode="r"))
        return self.stack[index]

    def __getitems__(self, indices: Any) -> Any:
        return self[indices] if self.workload.rows else np.stack([self[i] for i in indices])


def index_batches(workload: Workload) -> Iterator[Any]:
    size = workload.batch_size
    for epoch in itertools.count():
        order = np.random.default_rng(epoch).permutation(workload.count)
        yield from order[: workload.count // size * size].reshape(-1, size)


def pipeline_of(batch_size: int, graph: Callable[[], Any]) -> Any:
    from nvidia.dali import pipeline_def

    pipeline = pipeline_def(graph)(
        batch_size=batch_size, num_threads=THREADS, device_id=None, py_num_workers=THREADS
    )
    pipeline.build()
    return pipeline


def dense_batches(pipeline: Any) -> Iterator[Any]:
    while True:
        yield np.asarray(pipeline.run()[0].as_tensor())


def _region(workload: Workload, start: str, end: str) -> Settings:
    if not workload.region:
        return {}
    rank = len(workload.shape)
    return {start: [workload.region[0]] * rank, end: [workload.region[1]] * rank}


def endless(loader: Any) -> Iterator[Any]:
    return itertools.chain.from_iterable(itertools.repeat(loader))


def _our_arguments(workload: Workload, data: Path) -> Settings:
    import dali_sampletrack as st

    if workload.rows:
        dataset = st.Dataset(data, fields=[workload.stack(data).name])
    else:
        dataset = st.Dataset(data / workload.folder)
    # Padding would be counted as samples read, and is cheaper to read than they are.
    region = _region(workload, "roi_start", "roi_end")
    return {"dataset": dataset, "seed": 0, "drop_last": True, **region}


def _our_pipeline(workload: Workload, data: Path) -> Any:
    from nvidia.dali import fn

    import dali_sampletrack as st

    st.load_plugin()
    arguments = _our_arguments(workload, data)
    return pipeline_of(workload.batch_size, lambda: fn.sampletrack.reader(**arguments))


def _reader(workload: Workload, data: Path) -> Iterator[Any]:
    import dali_sampletrack as st

    arguments = _our_arguments(workload, data)
    reader = st.Reader(**arguments, batch_size=workload.batch_size, num_threads=THREADS)
    return (batch["x"] for batch in endless(st.Iterator(reader, ["x"])))


def _ours(workload: Workload, data: Path) -> Iterator[Any]:
    return dense_batches(_our_pipeline(workload, data))


def _iterator(workload: Workload, data: Path, tracked: bool = False) -> Iterator[Any]:
    import torch

    import dali_sampletrack as st

    weights = st.SampleWeights(workload.count) if tracked else None
    loader = st.Iterator(_our_pipeline(workload, data), ["x"], framework="torch", track=weights)
    losses = torch.rand(workload.batch_size)
    while True:
        for batch in loader:
            if weights is not None:
                weights[batch["index"]]
                weights.update(batch["index"], losses, valid=batch["valid"])
            yield batch["x"]


def _stock(workload: Workload, data: Path, **settings: Any) -> Iterator[Any]:
    from nvidia.dali import fn

    root = str(data / workload.folder)
    settings |= _region(workload, "roi_start", "roi_end")
    return dense_batches(
        pipeline_of(
            workload.batch_size,
            lambda: fn.readers.numpy(file_root=root, shuffle_after_epoch=True, **settings),
        )
    )


def _decoder(workload: Workload, data: Path, **settings: Any) -> Iterator[Any]:
    from nvidia.dali import fn

    def graph() -> Any:
        root = str(data / workload.folder)
        encoded, _ = fn.readers.file(
            file_root=root, files=workload.names(), shuffle_after_epoch=True, **settings
        )
        sample = fn.decoders.numpy(encoded)
        region = _region(workload, "start", "end")
        return fn.slice(sample, axes=[0, 1, 2], **region) if region else sample

    return dense_batches(pipeline_of(workload.batch_size, graph))


def _memmap(workload: Workload, data: Path, take: bool = False) -> Iterator[Any]:
    rows = np.asarray(np.load(workload.stack(data), mmap_mode="r"))
    epoch = itertools.islice(index_batches(workload), workload.count // workload.batch_size)
    for indices in itertools.cycle(list(epoch)):
        yield rows.take(indices, 0) if take else rows[indices]


def _external(workload: Workload, data: Path, **settings: Any) -> Iterator[Any]:
    from nvidia.dali import fn

    samples = Samples(workload, data, mapped=True)
    batches = list(
        itertools.islice(index_batches(workload), 4 * workload.count // workload.batch_size)
    )

    def source(iteration: int) -> Any:
        indices = batches[iteration % len(batches)]
        if settings.get("parallel"):  # Its workers take a list, and copy it into one block.
            return [samples[index] for index in indices]
        return samples.__getitems__(indices)

    return dense_batches(
        pipeline_of(workload.batch_size, lambda: fn.external_source(source, batch=True, **settings))
    )


def _torch(workload: Workload, data: Path, **settings: Any) -> Iterator[Any]:
    import torch

    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "This DataLoader will create")
    batches = index_batches(workload)
    samples: Any = Samples(workload, data)
    return iter(
        torch.utils.data.DataLoader(
            samples, batch_sampler=batches, collate_fn=torch.from_numpy, **settings
        )
    )


def _grain(workload: Workload, data: Path, **settings: Any) -> Iterator[Any]:
    return grain_batches(Samples(workload, data), workload.batch_size, **settings)


def grain_batches(samples: Any, batch_size: int, workers: int, threads: int) -> Iterator[Any]:
    import grain
    from absl import flags

    flags.FLAGS.mark_as_parsed()
    batches = grain.MapDataset.source(samples).shuffle(seed=0).repeat().batch(batch_size)
    reading = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=threads)
    stream = batches.to_iter_dataset(reading)
    if workers:
        stream = stream.mp_prefetch(grain.MultiprocessingOptions(num_workers=workers))
    return iter(stream)


STREAMS: dict[str, Callable[..., Iterator[Any]]] = {
    OURS: _ours,
    ITERATOR: _iterator,
    TRACKED: lambda workload, data: _iterator(workload, data, tracked=True),
    STOCK: _stock,
    DEEP: _stock,
    DECODER: _decoder,
    READER: _reader,
    EXTERNAL: _external,
    MEMMAP: _memmap,
    TAKE: lambda workload, data: _memmap(workload, data, take=True),
    TORCH: _torch,
    GRAIN: _grain,
}
