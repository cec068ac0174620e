"""A state or a table is refused by other data of the same names and shape."""

import shutil

import numpy as np
import pytest
from support.media import write_files

import dali_sampletrack as st
from dali_sampletrack._cli import main
from dali_sampletrack._data import sketch
from dali_sampletrack._data.dataset import native_of

SIZE = 500


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(x, y=None, folder="data"):
    shutil.rmtree(folder, ignore_errors=True)
    labels = np.arange(len(x)) % 10 if y is None else y
    st.pack(({"x": one, "y": label} for one, label in zip(x, labels, strict=True)), folder)
    return st.Dataset(folder, fields=["x.npy", "y.npy"])


def loader_of(dataset, track=None):
    return st.Iterator(st.Reader(dataset, batch_size=4, seed=7), ["x", "y"], pad="x", track=track)


def parts(order):
    return st.Dataset.concat([rows(np.arange(3.0) + 9 * i, folder=f"part{i}") for i in order])


def classes(*names):
    shutil.rmtree("train", ignore_errors=True)
    write_files("train", {f"{i}.jpg": bytes([i]) for i in range(8)})
    files = [f"{i}.jpg" for i in range(8)]
    return st.Dataset.from_files("train", files=files, labels=[*names] * 4)


X, LARGE = np.arange(float(SIZE)), np.random.default_rng(0).random((9, 3, 200, 200))
TWENTY = np.arange(SIZE) % 20
PADDED = np.pad(X[:9, None], [(0, 0), (0, 9000)])
CHANGES = {
    "mostly padding": (lambda: rows(PADDED), lambda: rows(PADDED[::-1]), "contents"),
    "two of 20 classes": (
        lambda: rows(X, TWENTY),
        lambda: rows(X, TWENTY ^ (TWENTY < 2)),
        "labels",
    ),
    "reshuffled": (lambda: rows(X), lambda: rows(X[st.order(SIZE, 1)]), "contents"),
    "large samples": (lambda: rows(LARGE), lambda: rows(LARGE[::-1]), "contents"),
    "two of many parts swapped": (
        lambda: parts(range(90)),
        lambda: parts([*range(40), 41, 40, *range(42, 90)]),
        "contents",
    ),
    "renumbered": (lambda: rows(X), lambda: rows(X, (np.arange(SIZE) + 1) % 10), "labels"),
    "renamed": (lambda: classes("ant", "bee"), lambda: classes("cat", "dog"), "class names"),
}


@pytest.mark.parametrize(("before", "after", "what"), CHANGES.values(), ids=CHANGES)
def test_it_is_refused_unless_the_user_says_otherwise(before, after, what):
    dataset = before()
    table = st.SampleWeights(len(dataset))
    bare, state = loader_of(dataset).state_dict(), loader_of(dataset, table).state_dict()
    table.save("table.npz")
    other = after()
    assert other.fingerprint == dataset.fingerprint

    def new():
        return st.SampleWeights(len(other))

    def into_a_tracked_table(strict):
        loader_of(other, tracked := new())
        tracked.load_state_dict(state["tables"][0], strict=strict)

    for load in [
        lambda strict: loader_of(other).load_state_dict(bare, strict=strict),
        lambda strict: loader_of(other, new()).load_state_dict(state, strict=strict),
        lambda strict: loader_of(other, st.SampleWeights.load("table.npz", strict=strict)),
        into_a_tracked_table,
    ]:
        with pytest.raises(ValueError, match=f"{what} have changed.*strict=False"):
            load(True)
        load(False)


def test_strict_false_is_needed_once_and_never_accepts_another_size_or_seed():
    state = loader_of(rows(X), st.SampleWeights(SIZE)).state_dict()
    resumed = loader_of(other := rows(X + 1), st.SampleWeights(SIZE))
    resumed.load_state_dict(state, strict=False)
    loader_of(other, st.SampleWeights(SIZE)).load_state_dict(resumed.state_dict())
    for change, message in [({"size": 9}, "another dataset"), ({"seed": 8}, "seed=8")]:
        with pytest.raises(ValueError, match=message):
            resumed.load_state_dict({**state, **change}, strict=False)


def test_names_are_not_given_to_other_rows(capsys):
    loader_of(rows(X), table := st.SampleWeights(SIZE))
    table.save("table.npz")
    other = rows(X[::-1])
    with pytest.raises(ValueError, match="so the names may be wrong"):
        table.to_frame(other)
    assert main(["report", "table.npz", "--data", "data"]) == 2
    assert "--no-strict" in capsys.readouterr().err
    assert main(["report", "table.npz", "--data", "data", "--no-strict"]) == 0


def test_a_move_a_corrected_label_and_a_repaired_file_are_accepted():
    state = loader_of(rows(X)).state_dict()
    corrected = np.where(np.arange(SIZE) == 0, 5, np.arange(SIZE) % 10)
    loader_of(rows(X, corrected, "moved")).load_state_dict(state)

    write_files("files", {"0.npy": b""})
    for i in range(1, 4):
        np.save(f"files/{i}.npy", [i])
    files = {"files": [f"{i}.npy" for i in range(4)], "labels": [0] * 4}
    state = loader_of(st.Dataset("files", **files)).state_dict()
    np.save("files/0.npy", [0])
    loader_of(st.Dataset("files", **files)).load_state_dict(state)


def test_the_sketch_is_pinned():
    def of(dataset):
        return sketch.take(native_of(dataset).probe)

    assert of(rows(np.arange(2 * 3 * 9000, dtype="<i4").reshape(2, 3, 9000))) == (
        '{"classes":null,"labels":[1],'
        '"samples":[[0,1869420547,370483264],[1,3534784236,1762393740]]}'
    )
    assert of(classes("ant", "bee")).startswith(
        '{"classes":863352405914921605,"labels":[1],"samples":[[0,2397421962,3053482664],'
    )
