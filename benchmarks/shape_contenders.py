"""The contenders on real data's shapes. Each is an endless, shuffled stream of lists of outputs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from nvidia.dali import fn

import dali_sampletrack as st

from .contenders import endless, grain_batches, pipeline_of
from .shape_data import STRIDE, WINDOW

Batches = Iterator[Any]
#: What a folder holds, as a dataset.
Opener = Callable[[Path], st.Dataset]


def arrays(folder: Path) -> st.Dataset:
    return st.Dataset(folder)


def pairs(folder: Path) -> st.Dataset:
    return st.Dataset(folder, fields=["*_x.npy", "*_y.npy"])


def photos(folder: Path) -> st.Dataset:
    return st.Dataset.from_files(folder)


def tars(folder: Path) -> st.Dataset:
    return st.Dataset.from_webdataset(sorted(folder.glob("*.tar")), ["jpg", "cls"])


def stack(folder: Path) -> st.Dataset:
    return st.Dataset(folder, fields=["x.npy"])


def archives(folder: Path) -> st.Dataset:
    return st.Dataset(folder, fields=["*.npz:x"])


def windows(folder: Path) -> st.Dataset:
    return st.Dataset(folder / "tokens.bin", dtype="uint16", window=WINDOW, stride=STRIDE)


def _runs(size: int, graph: Callable[[], Any]) -> Batches:
    pipeline = pipeline_of(size, graph)
    while True:
        yield pipeline.run()


def _decoded(outputs: Any) -> Any:
    jpeg, label = outputs
    return fn.resize(fn.decoders.image(jpeg), size=[224, 224]), label, jpeg


def _our_graph(dataset: st.Dataset, **settings: Any) -> Any:
    st.load_plugin()
    # Padding would be counted as samples read, and is cheaper to read than they are.
    outputs = fn.sampletrack.reader(dataset, seed=0, drop_last=True, **settings)
    return tuple(outputs) if isinstance(outputs, list) else outputs


def ours(opener: Opener, folder: Path, size: int) -> Batches:
    return _runs(size, lambda: _our_graph(opener(folder)))


def ours_decoded(folder: Path, size: int) -> Batches:
    return (run[2:] for run in _runs(size, lambda: _decoded(_our_graph(photos(folder)))))


def ours_cached(folder: Path, size: int) -> Batches:
    return _runs(size, lambda: _our_graph(arrays(folder), cache=f"{folder}-cache"))


def ours_padded(folder: Path, size: int) -> Batches:
    pipeline = pipeline_of(size, lambda: _our_graph(stack(folder)))
    return map(Padded, endless(st.Iterator(pipeline, ["x"], pad=["x"])))


def reader(opener: Opener, folder: Path, size: int, pad: bool = False) -> Batches:
    own = st.Reader(opener(folder), batch_size=size, num_threads=2, seed=0, drop_last=True)
    names = ["x", "y"] if opener is pairs else ["x"]
    batches = endless(st.Iterator(own, names, pad=["x"] * pad))
    return map(Padded, batches) if pad else ([batch[name] for name in names] for batch in batches)


class Padded:
    """As a list of one output, whose samples have their own shapes again."""

    def __init__(self, batch: dict[str, Any]) -> None:
        self._batch = batch

    def __iter__(self) -> Iterator[Any]:
        both = zip(self._batch["x"], self._batch["x_shape"], strict=True)
        yield [sample[tuple(map(slice, shape))] for sample, shape in both]


def stock_numpy(filters: list[str], folder: Path, size: int, **settings: Any) -> Batches:
    shared = {"file_root": str(folder), "shuffle_after_epoch": True, **settings}
    return _runs(size, lambda: tuple(fn.readers.numpy(file_filter=f, **shared) for f in filters))


def _stock_files(folder: Path, **settings: Any) -> Any:
    return tuple(fn.readers.file(file_root=str(folder), shuffle_after_epoch=True, **settings))


def stock_file(folder: Path, size: int, **settings: Any) -> Batches:
    return _runs(size, lambda: _stock_files(folder, **settings))


def stock_decoded(folder: Path, size: int, **settings: Any) -> Batches:
    return (run[2:] for run in _runs(size, lambda: _decoded(_stock_files(folder, **settings))))


def stock_webdataset(folder: Path, size: int, **settings: Any) -> Batches:
    """It shuffles only within a buffer."""
    paths, indices = (sorted(map(str, folder.glob(name))) for name in ("*.tar", "*.idx"))
    shared = {"paths": paths, "index_paths": indices, "ext": ["jpg", "cls"], **settings}
    return _runs(size, lambda: tuple(fn.readers.webdataset(random_shuffle=True, **shared)))


def _orders(count: int, size: int) -> Iterator[Any]:
    """One shuffle for all epochs, so that the peers pay for none while they are timed."""
    order = np.random.default_rng(0).permutation(count)
    return itertools.cycle(list(order[: count // size * size].reshape(-1, size)))


def np_load(folder: Path, size: int) -> Batches:
    paths = sorted(map(str, folder.iterdir()))
    return ([[np.load(paths[i])["x"] for i in batch]] for batch in _orders(len(paths), size))


def _mapped(folder: Path) -> Any:
    if (folder / "x.npy").exists():
        return np.asarray(np.load(folder / "x.npy", mmap_mode="r"))
    tokens = np.asarray(np.memmap(folder / "tokens.bin", np.uint16, "r"))
    return np.lib.stride_tricks.sliding_window_view(tokens, WINDOW)[::STRIDE]


def memmap(folder: Path, size: int, take: bool = False) -> Batches:
    rows = _mapped(folder)
    return ([rows.take(batch, 0) if take else rows[batch]] for batch in _orders(len(rows), size))


class _Windows:
    def __init__(self, folder: Path) -> None:
        self._folder, self._rows, self._count = folder, None, len(_mapped(folder))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Any:
        if self._rows is None:  # Only now, since Grain pickles this for its workers.
            self._rows = _mapped(self._folder)
        return self._rows[index]


def grain(folder: Path, size: int, **settings: Any) -> Batches:
    return ([batch] for batch in grain_batches(_Windows(folder), size, **settings))
