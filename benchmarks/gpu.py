"""Times device="gpu" beside fn.readers.numpy(device="gpu"). It needs a GPU and cuFile.

    python -m benchmarks.gpu [FOLDER]

FOLDER should be on the storage that you train from. The data takes 2 GB there while it is in use.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from nvidia.dali import fn, pipeline_def

import dali_sampletrack as st

from .gpu_common import Workload, describe_machine, drop_from_cache

DEVICE = "gpu"
STOCK = "fn.readers.numpy"
# More than any reader prefetches, so that none starts its timing with a lead.
UNTIMED_BATCHES = 8


WORKLOADS = (Workload(50_000, 3_072, 256), Workload(6_000, 150_528, 64), Workload(512, 4 << 20, 8))
Reader = Callable[[str], Any]


def ours(device: str = DEVICE, **arguments: Any) -> Reader:
    return lambda root: fn.sampletrack.numpy_reader(
        file_root=root, device=device, seed=0, **arguments
    )


def stock(device: str = DEVICE, **arguments: Any) -> Reader:
    return lambda root: fn.readers.numpy(
        file_root=root, device=device, shuffle_after_epoch=True, **arguments
    )


READERS = {
    STOCK: stock(),
    f"{STOCK}, cached headers": stock(cache_header_information=True),
    f"{STOCK}, CPU then .gpu()": stock("cpu"),
    'sampletrack, gds="auto"': ours(gds="auto"),
    'sampletrack, gds="on"': ours(gds="on"),
    'sampletrack, gds="off"': ours(gds="off"),
    "sampletrack, CPU then .gpu()": ours("cpu"),
}


def run(pipeline: Any, batches: int) -> Any:
    """Returns the last batch, on the host, which shows that the GPU has finished."""
    for _ in range(batches):
        (output,) = pipeline.run()
    return output.as_cpu()


def measure(reader: Reader, workload: Workload, folder: Path, threads: int, cold: bool) -> float:
    """Samples a second over one epoch: the first if `cold`, and otherwise the second."""
    define = pipeline_def(batch_size=workload.batch_size, num_threads=threads, device_id=0)
    pipeline = define(lambda: reader(str(folder)).gpu())()
    steps = workload.count // workload.batch_size
    if cold:
        drop_from_cache(folder)
    else:
        run(pipeline, steps)
    run(pipeline, UNTIMED_BATCHES)
    # It stops before prefetching reaches files that it has already put in the cache.
    timed = steps - 2 * UNTIMED_BATCHES
    start = time.perf_counter()
    last = run(pipeline, timed)
    seconds = time.perf_counter() - start
    for slot in range(workload.batch_size):
        name = last[slot].source_info()
        if not np.array_equal(last[slot], workload.sample(int(Path(name).stem))):
            raise RuntimeError(f"the bytes of {name} are wrong")
    return timed * workload.batch_size / seconds


def compare(workload: Workload, folder: Path, args: argparse.Namespace, cold: bool) -> None:
    rates: dict[str, list[float]] = {name: [] for name in READERS}
    for _ in range(args.rounds):
        for name, reader in READERS.items():
            rates[name].append(measure(reader, workload, folder, args.threads, cold))
    print(
        f"\n{workload.count:,} files of {workload.sample_bytes:,} bytes, batch "
        f"{workload.batch_size}, {args.threads} threads, {'cold' if cold else 'warm'} cache\n\n"
        f"| Reader | Samples/s | Slowest to fastest | GB/s | Against {STOCK} |\n"
        "|---|---|---|---|---|"
    )
    for name, values in rates.items():
        rate = median(values)
        print(
            f"| {name} | {rate:,.0f} | {min(values):,.0f} to {max(values):,.0f} | "
            f"{rate * workload.sample_bytes / 1e9:.2f} | {rate / median(rates[STOCK]):.2f}x |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, help="where to write (default: TMPDIR)")
    parser.add_argument("--threads", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="tiny data, to check that it runs")
    args = parser.parse_args()
    try:
        print(describe_machine(args.folder))
    except RuntimeError as error:
        sys.exit(f"This benchmark needs a GPU: {error}")
    st.load_plugin()
    for workload in [Workload(20, 20_000, 1)] if args.quick else WORKLOADS:
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            workload.write(Path(folder))
            for cold in (True, False):
                compare(workload, Path(folder), args, cold)


if __name__ == "__main__":
    main()
