"""The peak memory of a table of 10 million by 128 float16, over two epochs, a save and a state."""

from __future__ import annotations

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

import dali_sampletrack as st

from . import command
from .figures import markdown

TARGET = 3
BATCH_SIZE = 1024


def _peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=10_000_000)
    size = parser.parse_args().size
    rng = np.random.default_rng(0)
    values = rng.random((BATCH_SIZE, 128)).astype(np.float16)
    before, lines, start = _peak(), [], time.perf_counter()
    table = st.SampleTable(size, 128, dtype="float16", device="cpu")

    def note(what: str) -> float:
        nonlocal start
        times = (_peak() - before) / table.array.nbytes
        lines.append([what, f"{time.perf_counter() - start:.1f}", f"{times:.2f}x"])
        start = time.perf_counter()
        return float(times)

    for step in range(0, size, BATCH_SIZE):
        index = st.order(size, 0, start=step, stop=min(step + BATCH_SIZE, size))
        table.update(index, values[: len(index)])
    note("An epoch of updates")
    table.commit()
    note("Its commit")
    for _ in range(3 * size // 2 // BATCH_SIZE):
        table.update(rng.integers(size, size=BATCH_SIZE), values)
    table.commit()
    note("An epoch and a half with repeats, and its commit")
    with tempfile.TemporaryDirectory() as folder:
        table.save(Path(folder, "table.npz"))
    note("`save`")
    table.state_dict()
    times = note("`state_dict`")
    print(markdown(["Step", "Seconds", f"Peak so far (target: {TARGET}x)"], lines))
    return command.verdict([f"the table took {times:.2f}x its own bytes"] * (times > TARGET))


if __name__ == "__main__":
    raise SystemExit(main())
