"""Any Python object as a dataset, and datasets side by side."""

import collections
import gc
import os
import pickle
import random
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from nvidia.dali import Pipeline, fn
from support.corpora import assert_packs, numbered, stacked
from support.decoded import assert_holds, loader_of, samples_in, write_parquet
from support.media import picture, write_files
from support.pipelines import build
from support.processes import Running, wait_until
from support.ranks import joined, read
from support.ranks import loader_of as pipelines_of

import dali_sampletrack as st

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


class Source:
    def __init__(self, item, size=20):
        self.item, self.size = item, size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.item(index)


Pair = collections.namedtuple("Pair", "x y")


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("item", "fields"),
    [
        (lambda i: i, {"data": lambda i: i}),
        (lambda i: [i] * (i % 3), {"data": lambda i: [i] * (i % 3)}),
        (
            lambda i: (torch.full((2, i), 0.5).T, True),
            {"data": lambda i: np.full((i, 2), 0.5), "label": lambda i: True},
        ),
        (
            lambda i: (np.arange(2 * i).reshape(2, i).T, np.float16(i), i / 3, np.array(-i)),
            {
                "data": lambda i: np.arange(2 * i).reshape(2, i).T,
                "label": float,
                "field_2": lambda i: i / 3,
                "field_3": lambda i: -i,
            },
        ),
        (lambda i: Pair("é" * i, b"\0" * i), {"x": lambda i: "é" * i, "y": bytes}),
        (
            lambda i: (
                np.arange(i, dtype=">i2"),
                {"size": (i, 2), "box": {"xy": [[0.5, i]] * (i % 2)}},
            ),
            {"data": range, "size": lambda i: [i, 2], "box.xy": lambda i: [[0.5, i]] * (i % 2)},
        ),
    ],
)
def test_items(item, fields, workers):
    dataset = st.Dataset.from_python(Source(item), num_workers=workers)
    assert dataset.field_names == list(fields)
    assert_holds(dataset, *([own(i) for i in range(20)] for own in fields.values()))


def test_what_is_in_memory_needs_no_workers(monkeypatch):
    monkeypatch.setattr(os, "fork", None)
    boxes = st.Dataset.from_python([[], [[0, 0, 1, 1]], [[0.5, 0, 1, 1]] * 2])
    assert [(one.shape, one.dtype) for one in boxes] == [((n, 4), "float64") for n in range(3)]
    assert_holds(st.Dataset.from_python(np.eye(3, dtype="f2")), np.eye(3))
    frame = pd.DataFrame({"text": ["b", "a"], "y": [1.5, 2]}, index=[1, 0])
    dataset = pickle.loads(pickle.dumps(st.Dataset.from_python(frame)))
    (batch,) = st.Iterator(st.Reader(dataset, batch_size=2, shuffle=False), ragged=["text"])
    assert batch["text"] == ["b", "a"] and batch["y"].tolist() == [1.5, 2]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_source_may_reuse_its_buffer(workers):
    buffer = np.zeros(40_000, "int32")
    source = Source(lambda i: buffer.fill(i) or buffer)
    dataset = st.Dataset.from_python(source, num_workers=workers)
    assert_holds(dataset, [np.full(40_000, i) for i in range(20)])


@pytest.mark.parametrize("workers", [0, 2])
def test_an_exception_names_the_sample_and_keeps_its_traceback(workers, warned):
    def item(index):
        return (
            {6: np.float64(2.5), 7: (1, 2), 8: [1], 9: None}[index]
            if 5 < index < 10
            else 1 // (index != 3)
        )

    dataset = st.Dataset.from_python(Source(item), num_workers=workers)
    frames = (
        r'(?s)Source\[3\] \(sample 3\).*ZeroDivisionError.*\n +File ".*test_python.py".* in item'
    )
    with pytest.raises(RuntimeError, match=frames):
        list(loader_of(dataset, subset=range(5)))
    causes = {6: "float64", 7: r"the fields \['data', 'label'\]", 8: r"shape \(1,\)", 9: "None"}
    for index, cause in causes.items():
        with pytest.raises(RuntimeError, match=rf"Source\[{index}\].*{cause}"):
            dataset[index]
    assert sorted(samples_in(loader_of(dataset, on_error="mask"))) == [
        0,
        1,
        2,
        4,
        5,
        *range(10, 20),
    ]
    assert "Source[" in warned()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (iter([1]), "__len__ and __getitem__"),
        ({"a": [1]}, "Dataset.zip"),
        ([], "the list is empty"),
        ([[np.ones(2), np.arange(2)]], "its arrays differ in dtype"),
        ([["a", "b"]], r"list\[0\]: its data is \['a', 'b'\]"),
        (Source(lambda i: {}[i]), r"Source\[0\]: its source raised KeyError"),
    ],
)
def test_what_is_no_source(source, cause):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=cause):
        st.Dataset.from_python(source)


def test_no_value_is_changed_or_masked_to_fit_a_type():
    assert_holds(
        st.Dataset.from_python([2**62 + 1, 2**63 + 1]), np.array([2**62 + 1, 2**63 + 1], "u8")
    )
    for items in ([np.float16(1), 1e6], ["a", [104, 105]]):
        with pytest.raises(RuntimeError, match=r"list\[1\].*in the first items"):
            st.Dataset.from_python(items)[1]
    boxes = st.Dataset.from_python(Source(lambda i: [0, i / 2 if i else 0]), num_workers=1)
    with pytest.raises(RuntimeError, match=r'Source\[\d+\].*np.asarray\(value, "float64"\)'):
        list(loader_of(boxes, on_error="mask"))


def draws(index):
    return np.array([index, random.random(), np.random.rand(), torch.rand(1).item()])


def test_randomness_goes_by_position_on_any_ranks_and_workers():
    def run(ranks, workers, state=None):
        dataset = st.Dataset.from_python(Source(draws), num_workers=workers)
        loader = pipelines_of(dataset, ranks=ranks, sampler=lambda ctx: [4] * 12)
        if state:
            loader.load_state_dict(state)
        return loader

    before = random.getstate(), torch.get_rng_state()
    first = run(1, 1)
    start, state, rest = read(first.steps(1), "x"), first.state_dict(), read(first.steps(3), "x")
    assert np.array_equal(read(run(3, 2, state).steps(3), "x"), rest)
    assert len(np.unique(np.concatenate([start, rest])[:, 1:])) == 24 * 3
    assert before[0] == random.getstate() and torch.equal(before[1], torch.get_rng_state())


def test_its_own_generators_and_open_files_are_not_shared(tmp_path):
    np.arange(500).tofile(tmp_path / "rows")

    def item(index):
        file.seek(8 * index)
        os.sched_yield()
        own, (old, python, tensors) = source.parts["new"], source.parts["others"]
        draws = own.random(), old.rand(), python.random(), torch.rand(1, generator=tensors).item()
        return np.array([*np.frombuffer(file.read(8), "i8"), *draws])

    source = Source(item, 500)
    others = [np.random.RandomState(0), random.Random(0), torch.Generator()]
    source.parts = {"new": np.random.default_rng(0), "others": others}
    with open(tmp_path / "rows", "rb", buffering=0) as file:
        one, two = (st.Dataset.from_python(source, num_workers=count) for count in (1, 2))
    found, alone = (
        np.concatenate([b["data"] for b in loader_of(own, 20, shuffle=False)]) for own in (two, one)
    )
    assert found[:, 0].tolist() == [*range(500)] and len(np.unique(found[:, 1:])) == 2000
    assert np.array_equal(alone, found)


def test_an_empty_tensor_tells_no_type():
    boxes = Source(lambda i: torch.tensor([[1, 2]] * i), 3)
    assert [one.shape for one in st.Dataset.from_python(boxes)] == [(0, 2), (1, 2), (2, 2)]


def test_a_state_tells_other_data_but_not_a_generator_of_its_own():
    def loader(shift):
        source = Source(lambda i: (np.full(2, i + shift), np.random.default_rng().random(3)))
        return loader_of(st.Dataset.from_python(source, num_workers=1))

    state = loader(0).state_dict()
    loader(0).load_state_dict(state)
    with pytest.raises(ValueError, match="contents have changed"):
        loader(1).load_state_dict(state)


def test_each_sample_is_made_once_for_all_its_fields(few_ahead):
    calls = collections.Counter()
    dataset = st.Dataset.from_python(
        Source(lambda i: calls.update([i]) or (i, i, i)), num_workers=0
    )
    calls.clear()
    assert len(dataset[3]) == 3 and calls == {3: 1}
    list(loader_of(dataset, batch_size=5, sampler=lambda ctx: range(20)))
    assert calls == {index: 1 + (index == 3) for index in range(20)}


def test_a_dead_worker_is_an_error_even_when_masking():
    source = Source(lambda i: os.kill(os.getpid(), signal.SIGKILL) if i == 11 else i)
    with pytest.raises(RuntimeError, match="a worker of from_python died"):
        list(loader_of(st.Dataset.from_python(source, num_workers=2), on_error="mask"))


def test_a_death_is_seen_though_a_child_of_the_worker_lives():
    reading, writing = os.pipe()

    def item(index):
        if index and os.fork():
            os._exit(3)
        elif index:
            os.read(reading, 1)
            os._exit(0)
        return 0

    with pytest.raises(RuntimeError, match="died, with the exit code 3"):
        st.Dataset.from_python(Source(item), num_workers=2)[1]
    os.write(writing, b"?")


@pytest.mark.parametrize("daemon", [False, True])
def test_a_process_of_multiprocessing_has_workers_and_ends(daemon):
    Path("child.py").write_text(f"""if True:
        import multiprocessing, os, dali_sampletrack as st
        class Source:
            def __len__(self): return 8
            def __getitem__(self, index): return os.getppid()
        def run():
            run.dataset = st.Dataset.from_python(Source(), num_workers=1)
            assert run.dataset[1] == os.getpid()
        child = multiprocessing.get_context("fork").Process(target=run, daemon={daemon})
        child.start(), child.join()
        assert child.exitcode == 0""")
    with Running([["plain", "child.py"]]) as job:
        wait_until(lambda: job.processes[0].poll() is not None)
        assert job.processes[0].returncode == 0


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().split()[2] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_program(ending):
    Path("stuck.py").write_text("""if True:
        import os, threading, dali_sampletrack as st
        class Source:
            def __len__(self): return 8
            def __getitem__(self, index):
                if index:
                    open(f"worker {os.getpid()}", "w").close()
                    threading.Event().wait()
                return 0
        dataset = st.Dataset.from_python(Source(), num_workers=2)
        next(st.Iterator(st.Reader(dataset, batch_size=8, seed=0)))""")
    with Running([["plain", "stuck.py"]]) as job:
        wait_until(lambda: len(list(Path().glob("worker *"))) == 2)
        job.processes[0].send_signal(ending)
        wait_until(lambda: job.processes[0].poll() is not None)
        wait_until(lambda: not any(is_running(one.name[7:]) for one in Path().glob("worker *")))


def test_ctrl_c_ends_a_pipeline_whose_worker_is_stuck():
    Path("stuck.py").write_text("""if True:
        import os, threading, dali_sampletrack as st
        from nvidia.dali import fn
        from support.pipelines import build
        class Source:
            def __len__(self): return 2
            def __getitem__(self, index):
                if index:
                    open(f"worker {os.getpid()}", "w").close()
                    threading.Event().wait()
                return 0
        st.load_plugin()
        dataset = st.Dataset.from_python(Source(), num_workers=1)
        next(st.Iterator(build(lambda: fn.sampletrack.reader(dataset, seed=0), 2), ["x"]))""")
    with Running([["plain", "stuck.py"]]) as job:
        wait_until(lambda: any(Path().glob("worker *")))
        os.kill(int(next(Path().glob("worker *")).name[7:]), signal.SIGINT)
        job.processes[0].send_signal(signal.SIGINT)
        wait_until(lambda: job.processes[0].poll() is not None)


def test_workers_go_with_their_dataset():
    dataset = st.Dataset.from_python(Source(lambda i: os.getpid()), num_workers=1)
    worker = int(dataset[0])
    assert is_running(worker)
    del dataset
    wait_until(lambda: not is_running(worker))


def test_a_tokeniser_gives_sequences_whose_index_is_never_stale(own_indexes):
    for lengths in ([3, 9, 0, 4], [9, 3, 4, 0]):
        documents = numbered(lengths)
        dataset = st.Dataset.from_python(Source(documents.__getitem__, 4)).sequences(5, seed=1)
        assert_packs(stacked(dataset), documents, name="data")


def test_a_serialized_pipeline_says_that_it_lacks_the_source():
    text = build(
        lambda: fn.sampletrack.reader(st.Dataset.from_python([1, 2]), seed=0), 2
    ).serialize()
    gc.collect()
    with pytest.raises(Exception, match="cannot take its source"):
        Pipeline.deserialize(text, device_id=None).build()


def test_zip():
    images = [picture(i) for i in range(12)]
    photos = st.Dataset.from_files(
        write_files("p", {f"{'ab'[i // 6]}/{i:02}.jpg": one for i, one in enumerate(images)})
    )
    write_parquet("a.parquet", pa.table({"text": [f"é{i}" for i in range(12)]}), row_group_size=5)
    np.save("a.npy", np.arange(5)), np.save("b.npy", np.arange(5, 12))
    rows = st.Dataset.concat([st.Dataset(".", fields=[name]) for name in ("a.npy", "b.npy")])
    boxes = st.Dataset.from_python([{"boxes": [[i, 0.5]] * i} for i in range(12)])
    dataset = st.Dataset.zip([rows, photos, st.Dataset.from_parquet("a.parquet"), boxes])
    assert dataset.field_names == ["a", "data", "label", "text", "boxes"]
    labels, texts = [[i // 6] for i in range(12)], [f"é{i}" for i in range(12)]
    for own in (dataset, pickle.loads(pickle.dumps(dataset))):
        assert_holds(
            own, range(12), images, labels, texts, [[[i, 0.5]] * i for i in range(12)], cache="c"
        )
    assert (dataset.classes, dataset.labels.tolist()) == (["a", "b"], [0] * 6 + [1] * 6)
    assert dataset.source_info(5) == "b.npy[0]" and dataset.index_of("b/07.jpg") == 7
    assert next(loader_of(dataset, shuffle=False))["text"] == texts[:7]
    assert (
        joined([next(loader_of(st.Dataset.zip([rows, rows]), 12))]).tolist()
        == st.order(12, 3).tolist()
    )

    os.remove("p/a/03.jpg")
    with pytest.raises(RuntimeError, match=r"a/03.jpg \(sample 3\)"):
        dataset[3]
    with pytest.raises(ValueError, match=r"one length, and there are 12 in .*, 2 in"):
        st.Dataset.zip([rows, st.Dataset.from_python([1, 2])])


def test_zipped_classes_are_numbered_together():
    def of(name):
        photos = st.Dataset.from_files(write_files(name, [f"{name}/1.jpg"]))
        return st.Dataset.zip([st.Dataset.from_python([0.5]), photos])

    both = st.Dataset.concat([of("dog"), of("cat")])
    assert both.classes == ["cat", "dog"] and [one[2].item() for one in both] == [1, 0]
