"""A SampleTable shares its memory with its states and streams its files, and nobody can tell."""

import copy
import io
import pickle
import sys
import threading
import tracemalloc
import zipfile

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as some
from support.interrupting import at_every_point, ctrl_c

import dali_sampletrack as st
from dali_sampletrack._tables.forms import file, pieces
from dali_sampletrack._tables.updates import log


@pytest.fixture(autouse=True, scope="module")
def small_parts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log, "_FEWEST_SLOTS", 6)
        patch.setattr(log, "_PART_BYTES", 1000)
        for module in (file, pieces):
            patch.setattr(module, "PIECE_BYTES", 64)
        yield


def in_mid_epoch():
    table = st.SampleTable(5, 2, dtype="float16", device="cpu")
    table.update([4, 1], [[1, 2], [3, 4]])
    table.commit()
    table.update([3, 9, 0, 1], [[5, 5], [0, 0], [6, 6], [7, 8]], [True, False, True, True])
    return table


ACTIONS = ["update"] * 4 + ["look", "keep", "keep", "save", "commit", "load", "reset", "pickle"]


@given(some.lists(some.sampled_from(ACTIONS), max_size=40), some.integers(0, 99), some.booleans())
def test_states_never_change_and_taking_them_changes_nothing(
    tmp_path_factory, actions, seed, repeats
):
    rng, path = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / "shared.npz"
    table, plain = tables = [st.SampleTable(30, 2, dtype="f2", device="cpu") for _ in range(2)]
    order, kept = np.resize(rng.permutation(30), (40, 5)), []
    for step, action in enumerate([*actions, "commit"]):
        if action == "update":
            index = rng.integers(30, size=5) if repeats else order[actions[:step].count(action)]
            batch = index, rng.random((5, 2)), rng.random(5) < 0.8
            for one in (table, plain):
                one.update(*batch)
        elif action == "look":
            table.state_dict()
        elif action == "keep":
            kept.append((state := table.state_dict(), copy.deepcopy(state)))
            assert state == copy.deepcopy(plain).state_dict()
        elif action == "save":
            table.save(path)
            assert st.SampleTable.load(path).state_dict() == copy.deepcopy(plain).state_dict()
        elif action == "pickle":
            table = tables[0] = pickle.loads(pickle.dumps(table))
        for one in tables:
            if action == "commit":
                one.commit()
            elif action == "reset":
                one.reset([step % 30])
            elif action == "load" and kept:
                one.load_state_dict(kept[seed % len(kept)][one is plain])
    assert table.state_dict() == plain.state_dict()
    assert all(state == as_it_was for state, as_it_was in kept)


@pytest.mark.parametrize("view", [lambda array: array, lambda array: array[1:], torch.from_numpy])
@pytest.mark.parametrize("is_first", [False, True])
def test_the_array_is_the_tables_alone_and_stays_so(view, is_first):
    table = in_mid_epoch()
    array = view(table.array) if is_first else None
    state = table.state_dict()
    array = view(table.array) if array is None else array
    array[-1] = 9
    table.commit()
    assert state == in_mid_epoch().state_dict()
    assert array[-2:].tolist() == table[[3, 4]].tolist() == [[5, 5], [9, 9]]


def test_a_state_cannot_take_the_tables_memory_away():
    state = in_mid_epoch().state_dict()
    with pytest.raises(TypeError, match="deepcopy"):
        state["columns"]["values"].clear()
    copy.deepcopy(state)["columns"]["values"].clear()


@pytest.mark.parametrize("handler", ["ctrl_c", "commit", "update", "state_dict"])
@pytest.mark.parametrize("call", ["state_dict", "update", "load_state_dict"])
@pytest.mark.filterwarnings("ignore:Exception ignored in. <generator")
def test_whenever_a_handler_runs(monkeypatch, call, handler):
    def hold(work):
        """Holds this handler back, as the real one does a signal's."""
        profile = sys.getprofile()
        sys.setprofile(None)
        work()
        sys.setprofile(profile)

    monkeypatch.setattr(log, "hold", hold)
    before = copy.deepcopy(in_mid_epoch().state_dict())

    def trial(disturbed):
        table, states, updates = in_mid_epoch(), [], []
        table.state_dict()
        calls = {
            "ctrl_c": ctrl_c,
            "commit": table.commit,
            "update": lambda: updates.append(table.update([2], [[2, 2]])),
            "state_dict": lambda: states.append((one := table.state_dict(), copy.deepcopy(one))),
            "load_state_dict": lambda: table.load_state_dict(before),
        }
        own = table.state_dict if call == "state_dict" else calls[call]
        disturbed(own, calls[handler])
        table.commit()
        assert table[[0, 1, 3, 4]].tolist() == [[6, 6], [7, 8], [5, 5], [1, 2]]
        assert call == "load_state_dict" or not updates or table[2].tolist() == [2, 2]
        assert all(state == as_it_was for state, as_it_was in states)

    at_every_point(trial)


@pytest.mark.parametrize("commits", [False, True])
def test_a_file_is_of_one_moment_though_a_handler_runs_in_mid_write(tmp_path, monkeypatch, commits):
    table, write, moments = in_mid_epoch(), file._write_array, [in_mid_epoch().state_dict()]

    def disturbed(archive, name, array):
        if name == "staged_values.npy" and len(moments) == 1:
            for _ in range(5):  # The log is compacted.
                table.update([2, 3], np.ones((2, 2)))
            if commits:
                table.commit()
            moments.append(table.state_dict())
        write(archive, name, array)

    monkeypatch.setattr(file, "_write_array", disturbed)
    table.save(tmp_path / "t.npz")
    assert st.SampleTable.load(tmp_path / "t.npz").state_dict() == moments[commits]


def test_a_file_is_what_numpy_would_write(tmp_path):
    in_mid_epoch().save(tmp_path / "t.npz")
    with np.load(tmp_path / "t.npz") as arrays:
        np.savez(stream := io.BytesIO(), **arrays)
    assert (tmp_path / "t.npz").read_bytes() == stream.getvalue()


def test_a_copy_that_another_thread_makes_during_state_dict_is_whole(monkeypatch):
    table, index = st.SampleTable(50, 2, device="cpu"), np.arange(40)[::-1]
    table.update(index, np.c_[index, index], index % 3 > 0)
    getstate, copies = log.Page.__getstate__, []
    copying, taken = threading.Event(), threading.Event()

    def paused(page):
        copying.set()
        taken.wait()
        return getstate(page)

    monkeypatch.setattr(log.Page, "__getstate__", paused)
    thread = threading.Thread(target=lambda: copies.append(copy.deepcopy(table)))
    thread.start()
    copying.wait()
    order = table._contents.staging.page.index.tolist()
    table.state_dict()
    has_moved = table._contents.staging.page.index.tolist() != order
    taken.set()
    thread.join()
    copies[0].commit()
    assert not has_moved
    assert copies[0][index[index % 3 > 0]][:, 0].tolist() == index[index % 3 > 0].tolist()


def test_a_file_that_claims_more_than_it_can_hold_is_refused_at_once(tmp_path):
    st.SampleTable(5).save(path := tmp_path / "t.npz")
    with zipfile.ZipFile(path, "a") as archive:
        archive.getinfo("values.npy").file_size = 1 << 40
        archive.comment = b"so that it is written"
    with pytest.raises(ValueError, match=r"t\.npz: .*values\.npy claims more bytes"):
        st.SampleTable.load(path)


def test_damage_late_in_a_long_array_is_found(tmp_path):
    st.SampleTable(5000, fill=1).save(path := tmp_path / "t.npz")
    data = bytearray(path.read_bytes())
    data[data.rindex(np.float32(1).tobytes())] ^= 1
    path.write_bytes(data)
    with pytest.raises(ValueError, match=r"t\.npz: it is damaged.*CRC"):
        st.SampleTable.load(path)


def test_checkpoints_make_no_copy_of_the_values(tmp_path, monkeypatch):
    for module in (file, pieces):
        monkeypatch.setattr(module, "PIECE_BYTES", 1 << 14)
    tracemalloc.start()
    try:
        table = st.SampleTable(100, 10_000, device="cpu")
        for index in np.random.default_rng(0).permutation(100)[:90].reshape(2, -1):
            table.update(index, np.ones((45, 10_000)))
            for checkpoint in (table.state_dict, lambda: table.save(tmp_path / "t.npz")):
                tracemalloc.reset_peak()
                before = tracemalloc.get_traced_memory()[0]
                checkpoint()
                assert tracemalloc.get_traced_memory()[1] - before < 1_000_000
    finally:
        tracemalloc.stop()
