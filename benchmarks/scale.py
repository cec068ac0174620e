"""How start-up, memory, the tables and the epoch boundary grow, at one size and ten times it."""

from __future__ import annotations

import argparse
import io
import itertools
import multiprocessing
import re
import shutil
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import dali_sampletrack as st

from .figures import markdown
from .workloads import THREADS, WORKLOADS

BATCH = 256
REPEATS = 5
#: From each sample's class and the classes' names.
LABELS: dict[str, Callable[[Any, Any], Any]] = {
    "Integers": lambda numbers, _: numbers,
    "Sorted integers, as of a dataset of folders": lambda numbers, _: np.sort(numbers),
    "An array of text": lambda numbers, names: names[numbers],
    "A list of text": lambda numbers, names: names.astype(object)[numbers].tolist(),
}


def _resident_mb(field: str) -> float:
    found = re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024 / 1e6


def _pipeline(reader: str, **arguments: Any) -> Any:
    from nvidia.dali import fn, pipeline_def

    stock = {"shuffle_after_epoch": True, "dont_use_mmap": True}
    graphs = {
        "numpy_reader": lambda: fn.sampletrack.numpy_reader(seed=0, **arguments),
        "readers.numpy": lambda: fn.readers.numpy(**stock, **arguments),
        "file_reader": lambda: tuple(fn.sampletrack.file_reader(shuffle=True, seed=0, **arguments)),
        "reader": lambda: tuple(fn.sampletrack.reader(st.Dataset.from_files(**arguments), seed=0)),
        "readers.file": lambda: tuple(fn.readers.file(**stock, **arguments)),
        "readers.file, unshuffled": lambda: tuple(fn.readers.file(dont_use_mmap=True, **arguments)),
    }
    return pipeline_def(graphs[reader])(batch_size=BATCH, num_threads=THREADS, device_id=None)


def _first_batch(reader: str, arguments: dict[str, Any]) -> tuple[float, float]:
    st.load_plugin()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak, which the imports have set.
    before, start = _resident_mb("VmRSS"), time.perf_counter()
    _pipeline(reader, **arguments).run()[0].as_tensor()
    return time.perf_counter() - start, _resident_mb("VmHWM") - before


def first_batch(reader: str = "numpy_reader", **arguments: Any) -> tuple[float, float]:
    """Median seconds and peak megabytes from defining the pipeline, each in a new process."""
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        runs = [pool.apply(_first_batch, (reader, arguments)) for _ in range(REPEATS)]
    seconds, megabytes = map(statistics.median, zip(*runs, strict=True))
    return seconds, megabytes


def sparse_rows(data: Path, count: int) -> tuple[float, float]:
    path = data / "sparse.npy"
    with path.open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (count, 3072)}
        np.lib.format.write_array_header_1_0(file, header)
        file.truncate(file.tell() + count * 3072)
    try:
        return first_batch(file_root=data, fields=[path.name])
    finally:
        path.unlink()


def _mixture_run(folder: Path, windows: int) -> tuple[float, float, float, float]:
    from nvidia.dali import fn, pipeline_def

    st.load_plugin()
    Path("/proc/self/clear_refs").write_text("5")
    before, start = _resident_mb("VmRSS"), time.perf_counter()
    tokens = {"dtype": "uint16", "window": 1025, "stride": 1024}
    both = st.Dataset.concat([st.Dataset(folder / name, **tokens) for name in ("web", "code")])
    assert len(both) == windows
    define = pipeline_def(lambda: fn.sampletrack.reader(both, seed=0))
    pipeline = define(batch_size=BATCH, num_threads=THREADS, device_id=None)
    loader = st.Iterator(pipeline, ["x"], sampler=st.MixtureSampler(both, [0.7, 0.3]))
    next(loader)
    seconds, megabytes = time.perf_counter() - start, _resident_mb("VmHWM") - before

    waits: dict[bool, list[float]] = {True: [], False: []}
    state = loader.state_dict()
    for epoch in range(10):
        near_the_end = (windows // BATCH - 20) * BATCH
        loader.load_state_dict({**state, "epoch": epoch, "position": near_the_end})
        steps = loader.steps(30)
        next(steps)  # It seeks.
        while len(steps):
            time.sleep(0.01)  # A training step, during which the reader gets ahead.
            was = loader.epoch
            wait = _median_microseconds(next, [steps])
            waits[loader.epoch != was].append(wait)
    return seconds, megabytes, statistics.median(waits[False]), statistics.median(waits[True])


def mixture(data: Path, windows: int) -> tuple[float, ...]:
    """Seconds and megabytes to the first batch; microseconds waited in an epoch and at its end."""
    folder = data / "corpora"
    try:
        for name, files in [("web", 80), ("code", 20)]:
            (folder / name).mkdir(parents=True, exist_ok=True)
            for number in range(files):
                with (folder / name / f"{number:02}.bin").open("wb") as file:
                    file.truncate(2 * (windows // 100 * 1024 + 1))
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            runs = [pool.apply(_mixture_run, (folder, windows)) for _ in range(REPEATS)]
    finally:
        shutil.rmtree(folder)
    return tuple(map(statistics.median, zip(*runs, strict=True)))


def _labelled_run(path: Path, kind: str, classes: int, shuffle: str) -> tuple[float, float]:
    dataset = st.Dataset(path.parent, fields=[path.name])
    numbers = np.random.default_rng(0).integers(classes, size=len(dataset))
    labels = LABELS[kind](numbers, np.array([f"n{number:08}" for number in range(classes)]))
    Path("/proc/self/clear_refs").write_text("5")
    before, start = _resident_mb("VmRSS"), time.perf_counter()
    sampler = st.MixtureSampler(labels)
    reader = st.Reader(dataset, batch_size=BATCH, num_threads=THREADS, seed=0, shuffle=shuffle)
    next(st.Iterator(reader, ["x"], sampler=sampler))
    return time.perf_counter() - start, _resident_mb("VmHWM") - before


def labelled_mixtures(data: Path, size: int = 10**7) -> dict[str, list[tuple[float, float]]]:
    """Seconds and megabytes from the sampler to the first batch, with 2 and 1,000 classes."""
    path = data / "labelled.npy"
    np.lib.format.open_memmap(path, "w+", np.uint8, (size, 64))
    cases = {kind: (kind, "global") for kind in LABELS}
    cases["Integers, in the block order"] = "Integers", "blocks"

    def median(kind: str, shuffle: str, classes: int) -> tuple[float, float]:
        runs = [pool.apply(_labelled_run, (path, kind, classes, shuffle)) for _ in range(REPEATS)]
        seconds, megabytes = map(statistics.median, zip(*runs, strict=True))
        return seconds, megabytes

    try:
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            return {title: [median(*case, n) for n in (2, 1000)] for title, case in cases.items()}
    finally:
        path.unlink()


def many_files(data: Path, count: int, extension: str = "npy") -> str:
    """A thousand files to a folder. They are hard links, which list and open like any file."""
    root = data / f"files-{count}"
    if not (root / "complete").exists():
        np.save(contents := io.BytesIO(), np.zeros(3072, np.uint8))
        for index in range(count):
            path = root / f"{index // 1000:04d}" / f"{index:07d}.{extension}"
            if index % 1000 == 0:
                path.parent.mkdir(parents=True, exist_ok=True)
                (first := path).write_bytes(contents.getvalue())
            elif not path.exists():
                path.hardlink_to(first)
        (root / "complete").touch()
    return str(root)


def image_starts(data: Path) -> dict[str, list[tuple[float, float]]]:
    """With as many files as ImageNet has, by reader: from the folders, and from a list."""
    root = many_files(data, 1_280_000, "JPEG")
    listing = Path(root, "list.txt")
    listing.write_text(
        "".join(f"{i // 1000:04d}/{i:07d}.JPEG {i // 1000}\n" for i in range(1_280_000))
    )
    return {
        reader: [first_batch(reader, file_root=root), first_batch(reader, file_list=str(listing))]
        for reader in ("file_reader", "reader", "readers.file", "readers.file, unshuffled")
    }


def list_starts(data: Path) -> list[float]:
    """Median seconds to open `image_starts`' list, and a CSV file of it that names the classes."""
    root = Path(many_files(data, 1_280_000, "JPEG"))
    rows = (line.replace(" ", ",n") for line in (root / "list.txt").read_text().splitlines(True))
    (root / "list.csv").write_text("file,label\n" + "".join(rows))
    return [
        _median_microseconds(lambda path: st.Dataset.from_files(file_list=path), [path] * REPEATS)
        / 1e6
        for path in (root / "list.txt", root / "list.csv")
    ]


def _median_microseconds(action: Callable[[Any], Any], items: Any) -> float:
    times = []
    for item in items:
        start = time.perf_counter()
        action(item)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def table_step(size: int) -> float:
    """A lookup and an update with PyTorch tensors, at fresh random indices every step."""
    import torch

    weights = st.SampleWeights(size, device="cpu")
    weights.commit()  # Touches the table's memory, as its first epoch does.
    losses, valid = torch.rand(BATCH), torch.ones(BATCH, dtype=torch.bool)

    def step(index: Any) -> None:
        weights[index]
        weights.update(index, losses, valid=valid)

    return _median_microseconds(step, torch.randint(size, (20_000, BATCH)))


def boundary(data: Path, count: int) -> tuple[float, float, float]:
    """Microseconds waited for a batch in mid-epoch, across a boundary, and for a commit alone."""
    st.load_plugin()
    small = WORKLOADS["small"]
    small.create(data)
    weights = st.SampleWeights(count, device="cpu")
    pipeline = _pipeline("numpy_reader", file_root=data / small.folder, files=small.names()[:count])
    loader = st.Iterator(pipeline, ["x"], track=weights)
    losses = np.ones(BATCH, np.float32)
    waits: dict[bool, list[float]] = {True: [], False: []}
    commits = []
    commit = weights.commit

    def timed_commit() -> None:
        commits.append(_median_microseconds(lambda _: commit(), [None]))

    weights.commit = timed_commit
    asked = time.perf_counter()
    for _ in range(12):
        for step, batch in enumerate(loader):
            waits[step == 0].append((time.perf_counter() - asked) * 1e6)
            weights.update(batch["index"], losses[: len(batch["index"])])
            time.sleep(0.002)  # A training step, during which the reader gets ahead.
            asked = time.perf_counter()
    return (
        statistics.median(waits[False]),
        statistics.median(waits[True][1:]),
        statistics.median(commits),
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("benchmarks/data"))
    parser.add_argument("--out", type=Path, default=Path("build/bench"))
    args = parser.parse_args()
    for folder in (args.data, args.out):
        folder.mkdir(parents=True, exist_ok=True)

    rows = [sparse_rows(args.data, count) for count in (10**8, 10**9)]
    mixtures = [mixture(args.data, count) for count in (10**8, 10**9)]
    labelled = labelled_mixtures(args.data)
    roots = [many_files(args.data, count) for count in (10**5, 10**6)]
    ours, stock = (
        [first_batch(reader, file_root=root) for root in roots]
        for reader in ("numpy_reader", "readers.numpy")
    )
    images = image_starts(args.data)
    plain, table = list_starts(args.data)
    steps = [table_step(size) for size in (10**5, 10**6, 10**7, 10**8)]
    boundaries = [boundary(args.data, count) for count in (5_000, 50_000)]

    def starts(runs: list[tuple[float, float]]) -> list[str]:
        return [f"{seconds * 1e3:,.0f} ms, {megabytes:,.0f} MB" for seconds, megabytes in runs]

    def micro(values: Any) -> list[str]:
        return [f"{value:,.0f} µs" for value in values]

    inside, across, commits = zip(*boundaries, strict=True)
    report = markdown(
        ["Measure", "Size", "At that size", "At ten times it"],
        [
            ["First batch, rows of a sparse file", "100 million", *starts(rows)],
            [
                "First batch, a mixture of windows",
                "100 million",
                *starts([run[:2] for run in mixtures]),
            ],
            ["Its wait within an epoch", "100 million", *micro(run[2] for run in mixtures)],
            ["Its wait across a boundary", "100 million", *micro(run[3] for run in mixtures)],
            ["First batch, files", "100,000", *starts(ours)],
            ["The same with fn.readers.numpy", "100,000", *starts(stock)],
            ["Table lookup and update", "100,000", *micro(steps[:2])],
            ["Table lookup and update", "10 million", *micro(steps[2:])],
            ["Wait for a batch within an epoch", "5,000", *micro(inside)],
            ["Wait for a batch across a boundary", "5,000", *micro(across)],
            ["The commit's part of that wait", "5,000", *micro(commits)],
        ],
    )
    report += "\n" + markdown(
        ["First batch of 1.28 million files", "From folders", "From a list"],
        [[reader, *starts(runs)] for reader, runs in images.items()],
    )
    report += "\n" + markdown(
        ["First batch of a mixture by 10 million labels", "2 classes", "1,000 classes"],
        [[title, *starts(runs)] for title, runs in labelled.items()],
    )
    report += f"\nOpening that list takes {plain:.2f} s, and a CSV file {table:.2f} s.\n"
    (args.out / "scale.md").write_text(report)
    print(report)
    goals = {
        "a billion rows start within 1 s and 100 MB": rows[1][0] < 1 and rows[1][1] < 100,
        "a mixture of a billion windows does too": mixtures[1][0] < 1 and mixtures[1][1] < 100,
        "its boundary costs under two more waits": mixtures[1][3] < 3 * mixtures[1][2],
        "a mixture by 10 million labels starts within 0.5 s and 200 MB": all(
            seconds < 0.5 and megabytes < 200
            for runs in labelled.values()
            for seconds, megabytes in runs
        ),
        "a million files start faster than with the stock reader": ours[1][0] < stock[1][0],
        "a million files take less memory than with the stock reader": ours[1][1] < stock[1][1],
        "1.28 million images take no more time or memory than with the stock reader": all(
            np.all(np.array(images[reader]) <= images[other])
            for reader in ("file_reader", "reader")
            for other in ("readers.file", "readers.file, unshuffled")
        ),
        "their list opens in 0.3 s, and a CSV file in 2 s": plain < 0.3 and table < 2,
        # Larger tables miss the CPU's cache more often; work that grew with them would be 10x.
        "a table step costs under 1.5x at ten times the size": all(
            larger < 1.5 * smaller for smaller, larger in itertools.pairwise(steps)
        ),
        "a boundary costs the commit and under two more waits": all(
            wait - commit < 3 * usual for usual, wait, commit in boundaries
        ),
    }
    for goal in (goal for goal, met in goals.items() if not met):
        print("Missed:", goal)
    return int(not all(goals.values()))


if __name__ == "__main__":
    raise SystemExit(main())
