"""The rendezvous, with a thread for each rank, on each of PyTorch's local stores."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch.distributed as dist

from dali_sampletrack._distributed import current, process_group
from dali_sampletrack._distributed.rendezvous import Rendezvous, name_ranks
from dali_sampletrack._distributed.torch_group import TorchStore


@pytest.fixture(params=["hash", "file"])
def backing(request, tmp_path):
    return dist.HashStore() if request.param == "hash" else dist.FileStore(str(tmp_path / "store"))


class Slow:
    """Delays every operation at random, which widens the windows for races."""

    def __init__(self, store, seed):
        self._store = store
        self._random = random.Random(seed)

    def __getattr__(self, name):
        time.sleep(self._random.choice([0, 0, 0.001, 0.004]))
        return getattr(self._store, name)


def meet(store, rank, size, seconds=60.0, purpose="test", delay=0.0):
    time.sleep(delay)
    try:
        return Rendezvous(store, rank, size, purpose, seconds).meet(rank * 10)
    except TimeoutError as error:
        return str(error)


def together(function, ranks):
    with ThreadPoolExecutor(len(ranks)) as pool:
        return list(pool.map(function, ranks))


def test_a_meeting_leaves_no_key(backing):
    before = backing.num_keys()
    for _ in range(5):
        assert (
            together(lambda rank: meet(TorchStore(backing), rank, 3), range(3)) == [[0, 10, 20]] * 3
        )
    assert backing.num_keys() == before


@pytest.mark.parametrize("absent", range(3))
def test_the_absent_rank_is_named_and_the_next_meeting_works(backing, absent):
    store, before = TorchStore(backing), backing.num_keys()
    present = [rank for rank in range(3) if rank != absent]
    for message in together(lambda rank: meet(store, rank, 3, seconds=0.5), present):
        assert message.startswith("test: ")
        assert f"waiting for rank {absent} (" in message
        assert "SAMPLETRACK_TIMEOUT" in message
    assert together(lambda rank: meet(store, rank, 3), range(3)) == [[0, 10, 20]] * 3
    assert backing.num_keys() == before


def test_other_purposes_do_not_meet(backing):
    store = TorchStore(backing)
    found = together(lambda rank: meet(store, rank, 2, 0.05, purpose="ab"[rank]), range(2))
    assert [message[:9] for message in found] == ["a: rank 0", "b: rank 1"]


@pytest.mark.parametrize("late", range(2))
@pytest.mark.parametrize("decided", [False, True])
def test_keys_of_a_killed_job_are_ignored(backing, late, decided):
    store = TorchStore(backing)
    store.set("sampletrack/test/token", "old")
    store.set("sampletrack/test/answer-1", json.dumps({"token": "old", "value": "stale"}))
    if decided:
        store.set("sampletrack/test/outcome-old", json.dumps({"values": ["stale", "stale"]}))
    found = together(lambda rank: meet(store, rank, 2, delay=0.05 * (rank == late)), range(2))
    assert found == [[0, 10]] * 2


def test_ranks_always_agree_on_whether_they_met():
    """The limit rises after a timeout and falls after a meeting, so it stays where the two race."""
    backing, rng = dist.HashStore(), random.Random(0)
    limit, outcomes = 0.02, []
    while min(outcomes.count(True), outcomes.count(False)) < 35:
        assert 1e-6 < limit < 10, "the outcome does not follow the time limit"
        plans = [
            (Slow(TorchStore(backing), rng.random()), rank, 3, limit, "test", rng.uniform(0, 0.03))
            for rank in range(3)
        ]
        found = together(lambda plan: meet(*plan), plans)
        met = found == [[0, 10, 20]] * 3
        assert met or all(isinstance(message, str) for message in found)
        outcomes.append(met)
        limit *= 1 / 1.5 if met else 1.5
    assert backing.num_keys() == 0


def test_a_single_process_has_no_job():
    assert current.process_group() is None


@pytest.mark.parametrize("text", ["soon", "0", "-1", "nan"])
def test_a_bad_time_limit_is_named(monkeypatch, text):
    monkeypatch.setenv("SAMPLETRACK_TIMEOUT", text)
    with pytest.raises(ValueError, match=f"SAMPLETRACK_TIMEOUT .* not '{text}'"):
        process_group._time_limit(1.0)


def test_a_long_list_of_ranks_is_shortened():
    assert name_ranks(range(1, 1000)).endswith("15, 16 and 983 more")
