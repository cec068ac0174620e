"""128³ patches with masks from cold volumes, against DALI's reader followed by its crop."""

from __future__ import annotations

import argparse
import multiprocessing
import os
import time
from pathlib import Path
from typing import Any

import numpy as np

import dali_sampletrack as st

from .figures import Result, markdown, settings_text
from .workloads import THREADS

VOLUMES, BATCH, SIDE, TARGET = 24, 2, 128, 5
FIELDS = ["*_x.npy", "*_y.npy"]
OURS, STOCK = "sampletrack", "fn.readers.numpy, fn.slice"
ENTRANTS: list[tuple[str, dict[str, Any]]] = [
    (OURS, {}),
    (OURS, {"crop_centers": "*_fg.npy", "crop_center_prob": 0.33}),
    (STOCK, {}),
    (STOCK, {"prefetch_queue_depth": 3}),
    (STOCK, {"dont_use_mmap": True}),
    (STOCK, {"dont_use_mmap": True, "use_o_direct": True}),
]


def create(folder: Path) -> None:
    """Each side is 380 to 420. The images are float32 and the masks uint8."""
    if (folder / "complete").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for index in range(VOLUMES):
        shape = rng.integers(380, 421, 3)
        np.save(folder / f"{index:02}_x.npy", rng.random((1, *shape), np.float32))
        np.save(folder / f"{index:02}_y.npy", rng.integers(0, 3, (1, *shape), np.uint8))
        np.save(folder / f"{index:02}_fg.npy", rng.integers(0, shape, (10_000, 3)))
    os.sync()
    (folder / "complete").touch()


def evict(folder: Path) -> None:
    for path in folder.iterdir():
        descriptor = os.open(path, os.O_RDONLY)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(descriptor)


def _graph(folder: Path, name: str, seed: int, settings: dict[str, Any]) -> tuple[Any, ...]:
    from nvidia.dali import fn, math, types

    if name == OURS:
        patches = {"crop": [SIDE] * 3, "return_crop": True, **settings}
        return tuple(
            fn.sampletrack.numpy_reader(file_root=folder, fields=FIELDS, seed=seed, **patches)
        )
    shared = {"file_root": str(folder), "shuffle_after_epoch": True, **settings}
    x, y = (fn.readers.numpy(file_filter=pattern, **shared) for pattern in FIELDS)
    room = x.shape()[1:] - (SIDE - 1)
    start = fn.cast(
        math.floor(fn.random.uniform(range=[0, 0.999], shape=[3]) * room), dtype=types.INT32
    )
    return *(fn.slice(one, start=start, shape=[SIDE] * 3, axes=[1, 2, 3]) for one in (x, y)), start


def _turn(folder: Path, name: str, seed: int, settings: dict[str, Any]) -> float:
    """Patches a second over the first epoch, in which each volume is read once."""
    from nvidia.dali import pipeline_def

    st.load_plugin()
    define = pipeline_def(lambda: _graph(folder, name, seed, settings))
    pipeline = define(batch_size=BATCH, num_threads=THREADS, device_id=None, seed=seed)
    evict(folder)
    began = time.perf_counter()  # DALI's reader starts on its queue as it is built.
    for _ in range(VOLUMES // BATCH):
        x, y, start = pipeline.run()
        patches = [np.asarray(one.as_tensor()) for one in (x, y)]
    rate = VOLUMES / (time.perf_counter() - began)

    for slot in range(BATCH):
        case = Path(x[slot].source_info()).name.removesuffix("_x.npy")
        place = (..., *(slice(first, first + SIDE) for first in start.at(slot)))
        for found, pattern in zip(patches, FIELDS, strict=True):
            stored = np.load(folder / pattern.replace("*", case), mmap_mode="r")
            if not np.array_equal(found[slot], stored[place]):
                raise RuntimeError(f"{name}: the patch of {case} is not the volume's")
    return rate


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("benchmarks/data"), help="needs 8 GB")
    parser.add_argument("--out", type=Path, default=Path("build/bench"))
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    folder = args.data / "patches"
    create(folder)
    entrants = [(name, Result([], settings)) for name, settings in ENTRANTS]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for turn in range(args.rounds):
            for name, result in entrants[:: -1 if turn % 2 else 1]:
                time.sleep(1)  # The last process has to end, or it would keep its pages cached.
                result.rates.append(pool.apply(_turn, (folder, name, turn, result.settings)))

    best = max(result.median for name, result in entrants if name == STOCK)
    report = markdown(
        ["Reader", "Settings", "Patches per second", "Against DALI's best"],
        [
            [name, settings_text(result.settings), str(result), f"{result.median / best:.1f}x"]
            for name, result in entrants
        ],
    )
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "patches.md").write_text(report)
    print(report)
    ratio = min(result.median for name, result in entrants if name == OURS) / best
    if ratio < TARGET:
        print(f"Missed: patches are {ratio:.2f}x {STOCK}, not {TARGET}x")
    return int(ratio < TARGET)


if __name__ == "__main__":
    raise SystemExit(main())
