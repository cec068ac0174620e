"""The peak memory of a table of 10 million by 128 float16, as it is trained, saved and restored."""

from __future__ import annotations

import argparse
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

import dali_sampletrack as st

from . import command
from .figures import markdown

#: In multiples of the table's bytes.
FOR_A_CHECKPOINT, FOR_TRAINING = 2, 3
BATCH_SIZE = 1024


def _status(name: str) -> int:
    found = re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(found[0]) * 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=10_000_000)
    size = parser.parse_args().size
    rng = np.random.default_rng(0)
    values = rng.random((BATCH_SIZE, 128)).astype(np.float16)
    before, lines, misses = _status("VmRSS"), [], []
    table = st.SampleTable(size, 128, dtype="float16", device="cpu")

    @contextmanager
    def measured(what: str, target: int = FOR_A_CHECKPOINT) -> Iterator[None]:
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        start = time.perf_counter()
        yield
        times = (_status("VmHWM") - before) / (size * values[0].nbytes)
        lines.append([what, f"{time.perf_counter() - start:.1f}", f"{times:.2f}x", f"{target}x"])
        misses.extend([f"{what} took {times:.2f}x the table's bytes"] * (times > target))

    def train(tenths: range) -> None:
        first, last = (size * tenth // 10 for tenth in (tenths.start, tenths.stop))
        for step in range(first, last, BATCH_SIZE):
            index = st.order(size, 0, start=step, stop=min(step + BATCH_SIZE, last))
            table.update(index, values[: len(index)])

    with measured("An epoch of updates", FOR_TRAINING):
        train(range(10))
    with measured("Its commit", FOR_TRAINING):
        table.commit()
    with measured("An epoch and a half with repeats, and its commit", FOR_TRAINING):
        for _ in range(3 * size // 2 // BATCH_SIZE):
            table.update(rng.integers(size, size=BATCH_SIZE), values)
        table.commit()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table")
        for when, tenths in {"between epochs": range(0), "90% into an epoch": range(9)}.items():
            train(tenths)
            with measured(f"`torch.save` of `state_dict`, {when}"):
                torch.save(table.state_dict(), path)
            table.commit()
            # The table and what `torch.load` gives are both whole before `load_state_dict` begins.
            with measured(f"`load_state_dict` of `torch.load`, {when}", 1 + FOR_A_CHECKPOINT):
                table.load_state_dict(torch.load(path))
            table.commit()
            train(tenths)
            with measured(f"`save`, {when}"):
                table.save(path)
            table = st.SampleTable(1)
            with measured(f"`load`, {when}"):
                table = st.SampleTable.load(path, device="cpu")
    print(markdown(["Step", "Seconds", "Peak", "Target"], lines))
    return command.verdict(misses)


if __name__ == "__main__":
    raise SystemExit(main())
