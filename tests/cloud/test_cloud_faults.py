"""A fault of the store is ridden out or raised, and only a fault of one object is masked."""

import contextlib
import itertools
import re
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.cloud.fixtures import on
from support.cloud.reading import (
    AHEAD,
    assert_reads_numbered,
    pipeline_of,
    shorten_time_limit,
    write_numbered,
)
from support.make_cases import npy
from support.pipelines import assert_same, samples
from support.processes import wait_until

import dali_sampletrack as st

COUNT = 24


def as_files(bucket):
    url = bucket.upload(write_numbered("data", COUNT, 500))
    return lambda: st.Dataset(url)


def as_rows(bucket):
    bucket.put("data/x.npy", npy(np.arange(COUNT)[:, None].repeat(500, axis=1)))
    return lambda: st.Dataset(bucket.url("data"), fields=["x.npy"])


@on("s3", "gs")
@pytest.mark.parametrize("upload", [as_files, as_rows])
@pytest.mark.parametrize("fault", ["slow_down", "cut"])
def test_a_tenth_of_the_requests_fail(bucket, upload, fault):
    opened = upload(bucket)
    bucket.inject(**{fault: 0.1}, seed=2)
    pipeline = pipeline_of(opened(), 2)
    expected = [i for epoch in range(8) for i in st.order(COUNT, 7, epoch)]
    assert assert_reads_numbered(pipeline, len(expected)) == expected
    assert any(request.cut or request.status == 503 for request in bucket.requests())


@pytest.mark.parametrize("fault", ["slow_down", "cut", "outage"])
def test_a_listing_is_tried_again(bucket, fault):
    opened = as_files(bucket)
    bucket.inject(**{fault: 1})
    with ThreadPoolExecutor(1) as pool:
        dataset = pool.submit(opened)
        wait_until(lambda: len(bucket.requests("list")) >= 2 or dataset.done())
        bucket.inject()
        assert dataset.result().fingerprint == st.Dataset("data").fingerprint


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("outage", ""), ("stall", ""), ("slow_down", "503|SlowDown"), ("stray", "404")],
    ids=["outage", "stall", "slow_down", "stray"],
)
def test_a_lasting_fault_is_raised_and_never_masked(bucket, monkeypatch, fault, cause):
    shorten_time_limit(bucket, monkeypatch)
    pipeline = pipeline_of(as_files(bucket)(), 8, on_error="mask", return_valid=True)
    pipeline.run()
    bucket.inject(**{fault: 1})
    with pytest.raises(RuntimeError, match=re.escape(bucket.url("data"))) as caught:
        for _ in range(AHEAD):
            assert all(samples(pipeline.run()[-1]))
    assert re.search(cause, str(caught.value))


@pytest.mark.parametrize("fault", ["outage", "stall"])
def test_a_server_that_falls_silent_is_quoted(bucket, monkeypatch, fault):
    shorten_time_limit(bucket, monkeypatch)
    dataset = as_files(bucket)()
    bucket.inject(slow_down=1)
    with ThreadPoolExecutor(1) as pool:
        read = pool.submit(dataset.__getitem__, 20)
        # The first may be libcurl's, which quotes nothing.
        wait_until(lambda: read.done() or sum(r.status == 503 for r in bucket.requests()) > 1)
        bucket.inject(**{fault: 1})
    with pytest.raises(RuntimeError, match="503 SlowDown"):
        read.result()
    with pytest.raises(RuntimeError, match="gave up") as later:
        dataset[21]
    assert "SlowDown" not in str(later.value)


def test_a_dataset_works_again_after_an_outage(bucket, monkeypatch):
    shorten_time_limit(bucket, monkeypatch)
    dataset = as_files(bucket)()
    bucket.inject(outage=True)
    with pytest.raises(RuntimeError, match=re.escape(bucket.url("data"))):
        dataset[20]
    bucket.inject()
    assert_same(dataset[20], np.load("data/00020.npy"))


@on("s3", "gs")
def test_a_deleted_or_damaged_object_is_a_bad_file(bucket):
    write_numbered("data", COUNT)
    bucket.upload("data")
    bucket.put("data/00015.npy", npy(np.full(40, 15))[:-8])
    bucket.put("data/00016.npy", b"")
    dataset = st.Dataset(bucket.url("data"))
    bucket.delete("data/00020.npy")
    batches = list(st.Iterator(pipeline_of(dataset, on_error="mask", return_index=False), ["x"]))
    assert all((batch["x"][:, 0] == batch["index"]).all() for batch in batches)
    valid = {int(i) for batch in batches for i in batch["index"][batch["valid"]]}
    assert set(range(COUNT)) - valid == {15, 16, 20}
    for index in (15, 16, 20):
        with pytest.raises(RuntimeError, match=rf"000{index}\.npy \(sample {index}\)"):
            assert_reads_numbered(pipeline_of(dataset, 1, subset=[index]), 1)


@on("s3", "gs")
@pytest.mark.parametrize("cache", [{}, {"cache": "cache"}], ids=["no cache", "cache"])
def test_rows_of_a_replaced_object_are_never_read_under_the_old_header(bucket, cache):
    old = np.arange(4 * AHEAD * 8, dtype="<i4").reshape(-1, 8)
    new = (-old).astype(">i4")
    bucket.put("data/x.npy", npy(old))

    def opened():
        dataset = st.Dataset(bucket.url("data"), fields=["x.npy"])
        return dataset, pipeline_of(dataset, 100, shuffle=False, **cache)

    def rows(pipeline, batches):
        for _ in range(batches):
            yield from zip(*map(samples, pipeline.run()), strict=True)

    dataset, pipeline = opened()
    assert all((row == old[i]).all() for row, i in rows(pipeline, 1))
    bucket.put("data/x.npy", npy(new))
    for later in (rows(pipeline, len(old) // 100), ((dataset[i], i) for i in [-1])):
        try:
            assert all(row.tolist() in (old[i].tolist(), new[i].tolist()) for row, i in later)
        except RuntimeError as error:
            assert "x.npy" in str(error)
    assert all((row == new[i]).all() for row, i in rows(opened()[1], len(old) // 100))


@pytest.mark.parametrize("cache", [{}, {"cache": "cache"}], ids=["no cache", "cache"])
def test_a_bad_object_costs_its_batch_no_other_request(bucket, cache):
    url = bucket.upload(write_numbered("data", 20, 5000))
    bucket.put("data/00015.npy", npy(np.full(5000, 15))[:-8])
    pipeline = pipeline_of(st.Dataset(url), 20, on_error="mask", shuffle=False, **cache)
    bucket.clear_log()
    assert_reads_numbered(pipeline, 60)
    bucket.settle()
    counts = Counter(request.key for request in bucket.reads())
    batches = counts["data/00015.npy"] / 4  # Each tries it four times.
    assert counts["data/00012.npy"] <= max(batches, 1)


def test_a_failing_listing_keeps_its_time_limit_while_reads_succeed(bucket, monkeypatch):
    shorten_time_limit(bucket, monkeypatch)
    opened = as_files(bucket)
    dataset = opened()
    bucket.inject(slow_down=1, kinds=["list"])
    with ThreadPoolExecutor(1) as pool:
        listing = pool.submit(opened)
        while not listing.done():
            assert dataset[20][0] == 20
    with pytest.raises(RuntimeError, match="gave up"):
        listing.result()


def test_a_cut_read_is_not_finished_from_another_version(bucket):
    versions, done = [npy(np.full(20_000, value)) for value in (1, 2)], threading.Event()
    bucket.put("data/a.npy", versions[0])

    def replace_for_ever():
        for content in itertools.cycle(versions):
            if done.wait(0.03):
                return
            bucket.put("data/a.npy", content)

    dataset, seen = st.Dataset(bucket.url("data")), []
    bucket.inject(cut=0.4, kinds=["get"])
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(replace_for_ever)
        try:
            for _ in range(15):
                with contextlib.suppress(RuntimeError):
                    seen.append(set(dataset[0].tolist()))
        finally:
            done.set()
    writer.result()
    assert all(values in ({1}, {2}) for values in seen)
    bucket.inject()
    bucket.put("data/a.npy", npy(np.full(7, 3)))
    assert st.Dataset(bucket.url("data"))[0].tolist() == [3] * 7


def test_a_state_that_is_saved_in_an_outage_says_what_it_lacks(bucket, monkeypatch):
    shorten_time_limit(bucket, monkeypatch)
    loader = st.Iterator(st.Reader(as_rows(bucket)(), batch_size=4, seed=1))
    next(loader)
    bucket.inject(slow_down=1)
    with pytest.warns(UserWarning, match="will not notice changed samples.*SlowDown"):
        state = loader.state_dict()
    bucket.inject()
    resumed = st.Iterator(st.Reader(as_rows(bucket)(), batch_size=4, seed=1))
    resumed.load_state_dict(state)
    assert [i for batch in resumed for i in batch["index"]] == st.order(COUNT, 1)[4:].tolist()
