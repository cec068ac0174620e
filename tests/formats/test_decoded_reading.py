"""What works on every dataset works on those that are decoded."""

import json
import os
import pickle
import resource
import shutil
import warnings
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pytest
import zarr
from nvidia.dali import fn
from support.blocks import by_blocks, indices_in
from support.decoded import assert_holds, loader_of, samples_in, write_parquet
from support.pipelines import build, bytes_read, python

import dali_sampletrack as st
from dali_sampletrack._cli import main
from dali_sampletrack._formats.columns import parquet
from dali_sampletrack._formats.packs import packed_fields

COUNT = 96
# A few of these rows make a block.
X = np.arange(COUNT, dtype="i8").repeat(4096).reshape(COUNT, -1)
LABELS = np.arange(COUNT) % 3
TABLE = pa.table({"x": list(X), "label": LABELS})


def from_parquet():
    return st.Dataset.from_parquet(write_parquet("data/a.parquet", TABLE, row_group_size=8))


def from_arrow():
    with pa.ipc.new_stream("data/a.arrow", TABLE.schema) as writer:
        writer.write_table(TABLE, max_chunksize=8)
    return st.Dataset.from_huggingface("data/a.arrow")


def from_jsonl():
    Path("data/a.jsonl").write_text("\n".join(map(json.dumps, TABLE.to_pylist())))
    return st.Dataset.from_jsonl("data/a.jsonl")


def from_hdf5():
    with h5py.File("data/a.h5", "w") as file:
        file.create_dataset("x", data=X, chunks=(8, 4096), compression="gzip")
        file["label"] = LABELS
    return st.Dataset("data", fields=["a.h5:x", "a.h5:label"])


def from_zarr():
    zarr.create_array("data/a.zarr", name="x", data=X, chunks=(8, 1024))
    zarr.create_array("data/a.zarr", name="label", data=LABELS, chunks=(50,))
    return st.Dataset("data", fields=["a.zarr:x", "a.zarr:label"])


@pytest.fixture(params=[from_parquet, from_arrow, from_jsonl, from_hdf5, from_zarr])
def dataset(request):
    os.mkdir("data")
    return request.param()


@pytest.fixture
def decodes(monkeypatch):
    """Has an entry for each column of a row group that pyarrow is asked for."""
    calls, real = [], parquet.decoded_column
    monkeypatch.setattr(parquet, "decoded_column", lambda *own: calls.append(1) or real(*own))
    return calls


def assert_numbered(batch):
    assert (batch["x"] == batch["index"][:, None]).all()
    assert (batch["label"] == batch["index"] % 3).all()


def test_a_resume_on_other_ranks(dataset):
    options = {"shuffle": True, "subset": np.arange(5, 90)}
    whole = indices_in(by_blocks(dataset, batch_size=6, **options))
    first = by_blocks(dataset, 2, 3, **options)
    seen = indices_in(first.steps(4))
    second = by_blocks(pickle.loads(pickle.dumps(dataset)), 3, 2, **options)
    second.load_state_dict(first.state_dict())
    steps = list(second)
    assert seen + indices_in(steps) == whole and sorted(whole) == list(range(5, 90))
    for batch in (batch for step in steps[:-1] for batch in step):
        assert_numbered(batch)


def test_a_pipeline_has_the_same_batches_in_another_process(dataset):
    st.load_plugin()
    pipeline = build(lambda: fn.sampletrack.reader(dataset, seed=3), batch_size=7)
    Path("graph").write_bytes(pipeline.serialize())
    batches = list(st.Iterator(pipeline, ["x", "label"]))
    order = np.concatenate([batch["index"] for batch in batches]).tolist()
    assert order == list(samples_in(loader_of(dataset)))
    assert_numbered(batches[0])
    script = """if True:
        import dali_sampletrack as st, nvidia.dali as dali
        st.load_plugin()
        pipeline = dali.Pipeline.deserialize(filename="graph")
        print(pipeline.run()[0].as_array()[:, 0].tolist())"""
    assert json.loads(python("-c", script).stdout) == order[:7]


def test_samplers_and_mixtures(dataset):
    other = st.Dataset.concat([dataset, dataset])
    mixed = st.Iterator(
        st.Reader(other, batch_size=8, seed=1), sampler=st.MixtureSampler(other, [3, 1])
    )
    indices = np.concatenate([batch["index"] for batch in mixed.steps(8)])
    assert len(set(indices)) == 64 and abs((indices < COUNT).sum() - 48) <= 2
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        sampler = st.BalancedSampler(LABELS)
        for batch in st.Iterator(st.Reader(dataset, batch_size=8, seed=1), sampler=sampler):
            assert_numbered(batch)


def test_the_commands(dataset, capsys):
    (path,) = Path("data").iterdir()
    fields = ["--fields", "x", "label"]
    assert main(["check", str(path), *fields]) == 0
    said = capsys.readouterr().out
    assert "int64, shape (4096,)" in said and dataset.fingerprint in said
    assert main(["pack", str(path), "out", *fields]) == 0
    st.pack(dataset, "again")
    for folder in ("out", "again"):
        assert_holds(st.Dataset(folder, fields=packed_fields(folder)), X, LABELS)
    weights = st.SampleWeights(COUNT)
    loader = st.Iterator(st.Reader(dataset, batch_size=32, seed=1), track=weights)
    for batch in loader:
        weights.update(batch["index"], batch["index"].astype("f4"))
    weights.save("weights.npz")
    assert main(["report", "weights.npz", "--data", str(path), *fields]) == 0
    assert ":x[95]" in Path("weights-report.csv").read_text().splitlines()[1]


def test_a_cache_that_is_full_or_deleted(dataset):
    assert_holds(dataset, X, LABELS, cache="small", cache_limit="600K")
    loader = st.Iterator(st.Reader(dataset, batch_size=8, seed=1, cache="cache"))
    for _ in range(2):
        for batch in loader:
            assert_numbered(batch)
    for path in Path("cache").rglob("data*"):
        os.truncate(path, 0)
    assert sum(assert_numbered(batch) is None for batch in loader) == 12
    shutil.rmtree("cache")


def test_a_cache_keeps_blocks_decoded(decodes):
    dataset = from_parquet()
    assert_holds(dataset, X, LABELS, cache="cache")
    decodes.clear()
    again = st.Dataset.from_parquet("data/a.parquet")
    loader = loader_of(again, cache="cache", shuffle="global", subset=[3, 50])
    before = bytes_read()
    assert [row[0][0] for _, row in sorted(samples_in(loader).items())] == [3, 50]
    assert not decodes and bytes_read() - before < X[:8].nbytes
    write_parquet("data/a.parquet", TABLE[::-1], row_group_size=8)
    assert_holds(st.Dataset.from_parquet("data/a.parquet"), X[::-1], LABELS[::-1], cache="cache")


@pytest.mark.parametrize("values", [1 << 12, 1 << 14])
def test_a_cache_on_the_disk_is_not_read_page_by_page(values):
    rows = np.arange(COUNT).repeat(values).reshape(COUNT, -1)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", data=rows, chunks=(8, values), compression="gzip")
    dataset = st.Dataset(".", fields=["a.h5:x"])
    assert_holds(dataset, rows, cache="cache")
    for path in Path("cache").rglob("data*"):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_majflt
    assert_holds(dataset, rows, cache="cache")
    assert resource.getrusage(resource.RUSAGE_SELF).ru_majflt - before < rows.nbytes / 4096 / 2


def test_a_rank_decodes_only_its_own_blocks(decodes):
    dataset = st.Dataset.from_parquet(write_parquet("a.parquet", TABLE, row_group_size=8), "x")
    loader = loader_of(dataset, 4, open_blocks=4, shard_id=1, num_shards=4)
    decodes.clear()
    assert len(samples_in(loader)) == 24
    assert len(decodes) <= 4  # Its three, and the one in which its lane starts and ends.


def test_blocks_that_do_not_fit_are_dropped_and_warned_of(decodes, monkeypatch):
    monkeypatch.setenv("SAMPLETRACK_DECODED_LIMIT", "600K")
    dataset = st.Dataset.from_parquet(write_parquet("a.parquet", TABLE, row_group_size=8), "x")
    with pytest.warns(UserWarning, match=r"a.parquet:x is read out of its blocks' order.*cache="):
        found = samples_in(loader_of(dataset, 2, shuffle="global"))
    assert all(row[0][0] == index for index, row in found.items()) and len(decodes) > 24


@pytest.mark.parametrize(("chunk_rows", "lanes"), [(1, 512), (16, 128), (100, 16), (4096, 1)])
def test_the_open_blocks_fit_2_gib(chunk_rows, lanes):
    zarr.create_array("a.zarr", shape=(8192, 1 << 20), chunks=(chunk_rows, 1 << 20), dtype="u1")
    with pytest.warns(UserWarning, match="no chunk"):
        reader = st.Reader(
            st.Dataset(".", fields=["a.zarr"]), batch_size=1, seed=0, shuffle="blocks"
        )
    assert reader._source.reader.checkpoint().blocks.startswith(f"{lanes}-")


def test_a_mixture_holds_no_more_decoded_blocks_than_are_open():
    dataset = st.Dataset.from_parquet(write_parquet("a.parquet", TABLE, row_group_size=8))
    mixture = st.MixtureSampler(np.arange(COUNT) // 24, [1] * 4)
    (batch,) = loader_of(dataset, 24, mixture, open_blocks=4).steps(1)
    assert len(set(batch["index"] // 8)) <= 2 * 4  # A lane's first block may be nearly used up.


def test_the_usual_order_is_pinned():
    order = list(samples_in(loader_of(from_parquet(), open_blocks=3)))
    assert order[:6] == [71, 21, 38, 57, 22, 39]


def test_two_readers_that_would_not_pair():
    st.load_plugin()
    os.mkdir("data")
    from_hdf5()

    def graph(**options):
        read = fn.sampletrack.numpy_reader
        return tuple(
            read(file_root="data", fields=[f"a.h5:{one}"], seed=1, name=one, **options)
            for one in ("x", "label")
        )

    with pytest.raises(ValueError, match='shuffle="global"'):
        build(graph)
    pipeline = build(lambda: graph(shuffle="global"), batch_size=8)
    for batch in st.Iterator(pipeline, ["x", "label"], reader_name="x"):
        assert_numbered(batch)


@pytest.mark.parametrize("ending", ["", "os.fork() or print(dataset[50][1], end='')", "sys.exit()"])
def test_a_program_ends_or_forks_while_blocks_are_being_decoded(ending):
    from_parquet()
    script = f"""if True:
        import os, sys, dali_sampletrack as st
        dataset = st.Dataset.from_parquet("data")
        loader = st.Iterator(st.Reader(dataset, batch_size=2, seed=0))
        next(loader), dataset[0]
        {ending}"""
    done = python("-W", "ignore", "-c", script)
    assert (done.stdout, done.stderr) == ("2" * ("fork" in ending), "")


def test_a_decoder_may_be_the_one_to_collect_a_running_pipeline():
    from_parquet()
    script = """if True:
        import gc, threading, dali_sampletrack as st
        from nvidia.dali import fn, pipeline_def
        from dali_sampletrack._formats.columns import parquet
        st.load_plugin()
        gc.disable()
        is_garbage, is_collected = threading.Event(), threading.Event()
        real = parquet.decoded_column
        def decoded_column(*arguments):
            is_garbage.wait()
            gc.collect()
            is_collected.set()
            return real(*arguments)
        parquet.decoded_column = decoded_column
        dataset = st.Dataset.from_parquet("data")
        graph = pipeline_def(lambda: tuple(fn.sampletrack.reader(dataset, seed=0)))
        pipeline = graph(batch_size=2, num_threads=1, device_id=None)
        pipeline.schedule_run()
        pipeline.cycle = pipeline
        del pipeline
        is_garbage.set()
        is_collected.wait()
        print(dataset[50][1])"""
    assert python("-c", script).stdout == "2\n"
