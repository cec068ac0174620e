"""Real pipelines take the fast path, and prefetch what is cold. Falling back shows nowhere else."""

import os
import resource
import tempfile
from pathlib import Path

import numpy as np
import pytest
from support.pipelines import python, reader
from support.places import ROOT

import dali_sampletrack as st
from dali_sampletrack._dali.native_reader import reader_of

COUNT, BATCH = 64, 4
STEPS = COUNT // BATCH
# Each run is then made when it is asked for, so the counts are exact.
SYNCHRONOUS = {"exec_async": False, "exec_pipelined": False}


def save(root, layout, size=3072):
    """Writes the data, and returns the reader's arguments."""
    rows = np.random.default_rng(0).integers(0, 256, (COUNT, size), np.uint8)
    if layout == "rows":
        np.save(root / "x.npy", rows)
        return {"file_root": root, "fields": ["x.npy"]}
    if layout == "shards":
        for i, part in enumerate(np.split(rows, 4)):
            np.save(root / f"{i}.npy", part)
        return {"file_root": root, "rows": True}
    if layout == "pack":
        st.pack(({"x": row, "y": row[0]} for row in rows), root / "pack")
        return {"file_root": root / "pack", "fields": ["x.npy", "y.npy"]}
    for i, row in enumerate(rows):
        np.save(root / f"{i:02}_x.npy", row[: size - i] if layout == "varying" else row)
        if layout == "pairs":
            np.save(root / f"{i:02}_y.npy", row[0])
    if layout == "region":
        return {"file_root": root, "roi_start": [size // 2], "roi_shape": [size // 4]}
    return {"file_root": root, "fields": ["*_x.npy", "*_y.npy"] if layout == "pairs" else None}


def open_pipeline(**arguments):
    pipeline = reader(BATCH, SYNCHRONOUS, seed=1, name="reader", **arguments)
    pipeline.build()
    return pipeline


def epoch(pipeline):
    """Reads one, and returns each field's counts so far."""
    for _ in range(STEPS):
        pipeline.run()
    return reader_of(pipeline, "reader").path_counts()


@pytest.mark.parametrize("layout", ["files", "pairs", "rows", "shards", "pack", "varying"])
@pytest.mark.parametrize("size", [3072, 150_000])
def test_whole_samples_take_the_fast_path(tmp_path, layout, size):
    counts = epoch(open_pipeline(**save(tmp_path, layout, size)))
    assert {(field.fast, field.general) for field in counts} == {(STEPS, 0)}


def test_regions_take_the_general_path(tmp_path):
    (counts,) = epoch(open_pipeline(**save(tmp_path, "region")))
    assert (counts.fast, counts.general) == (0, STEPS)


@pytest.mark.parametrize("forbidden", [False, True])
def test_small_cached_rows_are_mapped(tmp_path, forbidden):
    """In a process of its own, since pytest's SIGBUS handler would rule mappings out."""
    save(tmp_path, "rows")
    code = f"""
from support.pipelines import reader
pipeline = reader(4, file_root="{tmp_path}", fields=["x.npy"], dont_use_mmap={forbidden})
for _ in range(16):
    pipeline.run()
print("{tmp_path}/x.npy" in open("/proc/self/maps").read())
"""
    assert python("-c", code).stdout.split() == [str(not forbidden)]


def test_a_rewritten_stack_is_not_kept_mapped(tmp_path):
    save(tmp_path, "shards")
    code = f"""
import os, numpy as np
from support.pipelines import reader
pipeline = reader(4, file_root="{tmp_path}", rows=True, seed=1)
def mapped():
    for _ in range(64):
        pipeline.run()
    return [line for line in open("/proc/self/maps") if "{tmp_path}" in line]
print(len(mapped()))
for i in range(4):
    np.save("{tmp_path}/.new.npy", np.zeros((16, 5), np.uint8))
    os.replace("{tmp_path}/.new.npy", f"{tmp_path}/{{i}}.npy")
print(sum("(deleted)" in line for line in mapped()))
"""
    assert python("-c", code).stdout.split() == ["4", "0"]


def evict(root):
    for path in root.rglob("*.npy"):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@pytest.fixture
def on_disk():
    """In the checkout, since the temporary folder may be in memory."""
    (ROOT / "build").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        np.save(probe := Path(folder, "probe.npy"), np.ones(1 << 16))
        evict(probe.parent)
        blocks = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
        probe.read_bytes()
        if resource.getrusage(resource.RUSAGE_SELF).ru_inblock == blocks:
            pytest.skip("nothing can be cold: the checkout is not on a block device")
        probe.unlink()
        yield Path(folder)


@pytest.mark.parametrize("layout", ["files", "varying", "region", "rows"])
def test_cold_batches_are_prefetched_and_warm_ones_are_not(on_disk, layout):
    """The kernel may read ahead by itself, so a few cold batches can be found warm."""
    pipeline = open_pipeline(**save(on_disk, layout, 150_000))
    evict(on_disk)
    assert epoch(pipeline)[0].prefetched >= STEPS - 3
    # On busy cores a stall looks like slow storage for some batches, so not every epoch counts.
    assert 0 in np.diff([epoch(pipeline)[0].prefetched for _ in range(20)])
