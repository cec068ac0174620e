"""How loops, break, end_epoch and set_epoch move through the epochs."""

import itertools
import time
from functools import partial

import numpy as np
import pytest
from nvidia.dali import fn
from support.pipelines import build, reader

import dali_sampletrack as st

SIZE = 49


@pytest.fixture(params=[1, 2, 9], ids=lambda depth: f"depth{depth}")
def make(request, numbered):
    def make(track=None, sampler=None, batch_size=7, **arguments):
        options = {"prefetch_queue_depth": request.param}
        pipeline = reader(batch_size, options, file_root=numbered(SIZE), seed=7, **arguments)
        return st.Iterator(pipeline, ["x"], track=track, sampler=sampler)

    return make


def indices(batches):
    batches = list(batches)
    assert all(b["x"][:, 0, 0].tolist() == b["index"].tolist() for b in batches)
    return [i for b in batches for i in b["index"][b["valid"]].tolist()]


def order(epoch, start=0, stop=None):
    return st.order(SIZE, 7, epoch, start, stop).tolist()


def test_one_loop_is_one_epoch_and_iter_alone_does_nothing(make):
    loader = make()
    for epoch in range(3):
        iter(loader), iter(loader)
        assert (loader.epoch, len(loader)) == (epoch, 7)
        loop = iter(loader)
        first = indices(itertools.islice(loop, 2))
        iter(loader)
        assert first + indices(loop) == order(epoch)


def test_a_loop_after_a_break_commits_and_starts_the_next_epoch(make):
    weights = st.SampleWeights(SIZE, init=0)
    loader = make(weights)
    for batch in loader:
        weights.update(batch["index"], np.ones(7))
        break
    assert (loader.epoch, weights.array.sum()) == (0, 0)
    assert indices(loader) == order(1)
    assert np.flatnonzero(weights.array).tolist() == sorted(order(0, stop=7))


@pytest.mark.parametrize("call", ["end_epoch", "state_dict", "set_epoch"])
def test_an_epoch_ends_once_after_its_last_batch(make, call):
    weights = st.SampleWeights(SIZE, init=0, momentum=0.5)
    loader = make(weights)
    for step, batch in enumerate(loader):
        weights.update(batch["index"], np.ones(7))
        for _ in range(2 * (step == 6)):
            getattr(loader, call)(*[1][: call == "set_epoch"])
            assert loader.epoch == 1
    loader.end_epoch()
    assert (step, loader.epoch, set(weights.array.tolist())) == (6, 1, {0.5})
    assert indices(loader) == order(1)


def test_set_epoch_jumps_and_rewinds(make):
    loader = make()
    for epoch in (0, 5, 5, 2):
        loader.set_epoch(epoch)
        assert indices([next(iter(loader))]) == order(epoch, stop=7)
        loader.set_epoch(epoch)
        assert indices(loader) == order(epoch)
    with pytest.raises(ValueError, match="epoch must be"):
        loader.set_epoch(-1)


def test_next_reads_on_and_stops_once(make):
    loader = make()
    assert indices(next(loader) for _ in range(7)) == order(0)
    assert next(loader, None) is None
    assert indices([next(loader)]) == order(1, stop=7)


def test_a_loop_reads_the_last_epochs_weights(make):
    weights = st.SampleWeights(SIZE)
    loader = make([weights], batch_size=8)
    for epoch in range(3):
        for batch in loader:
            expected = batch["index"] + 100 * (epoch - 1) if epoch else 1
            np.testing.assert_array_equal(weights[batch["index"]], expected)
            loss = np.where(batch["valid"], batch["index"] + 100 * epoch, -1)
            weights.update(batch["index"], loss, valid=batch["valid"])


def test_without_padding_len_follows_each_epoch(make):
    loader = make(batch_size=10, pad_last_batch=False)
    stream = []
    for _ in range(10):
        length = len(loader)
        stream += (seen := indices(loader))
        assert len(seen) == 10 * length
    assert stream == [i for epoch in range(10) for i in order(epoch)]


def test_drop_last(make):
    loader = make(batch_size=10, drop_last=True)
    assert (len(loader), indices(loader), indices(loader)) == (
        4,
        order(0, stop=40),
        order(1, stop=40),
    )


def test_a_sampler_gives_orders_of_any_length_with_weights(make):
    orders = [[3, 3, 48], list(range(40)) * 2, [5]]
    contexts = []

    def sampler(ctx):
        contexts.append((ctx.epoch, ctx.size, ctx.global_batch_size))
        return orders[ctx.epoch], np.arange(1.0, len(orders[ctx.epoch]) + 1)

    loader = make(sampler=sampler)
    for expected in orders:
        assert len(loader) == -(-len(expected) // 7)
        batches = list(loader)
        assert indices(batches) == expected
        weights = np.concatenate([b["weight"][b["valid"]] for b in batches])
        assert weights.tolist() == list(range(1, len(expected) + 1))
    assert contexts == [(epoch, SIZE, 7) for epoch in range(3)]


def test_committed_weights_govern_the_very_next_batch(make):
    weights = st.SampleWeights(SIZE)
    loader = make(weights, st.WeightedSampler(weights))
    for epoch in range(4):
        seen = indices(loader if epoch % 2 else itertools.islice(loader, 2))
        assert epoch == 0 or set(seen) == {epoch - 1}
        weights.update(np.arange(SIZE), np.arange(SIZE) == epoch)
        loader.end_epoch() if epoch % 2 == 0 else weights.commit()


def test_a_sampler_shorter_than_the_shards_pads_them(numbered):
    shards = [reader(2, file_root=numbered(10), seed=0, shard_id=i, num_shards=3) for i in range(3)]
    (batches,) = st.Iterator(shards, ["x"], sampler=lambda ctx: [4, 9])
    assert indices(batches) == [4, 9]
    assert (batches[0]["index"].tolist(), batches[0]["valid"].tolist()) == ([9], [False])


@pytest.mark.parametrize(
    ("drawn", "message"), [([], "empty"), ([49], "49"), (([1], [-1.0]), "negative")]
)
def test_a_bad_order_is_an_error(make, drawn, message):
    with pytest.raises(ValueError, match=message):
        next(make(sampler=lambda ctx: drawn))


@pytest.mark.parametrize("sampler", [None, st.WeightedSampler(np.ones(SIZE))])
@pytest.mark.parametrize(
    "options", [{}, {"exec_dynamic": False}, {"prefetch_queue_depth": 4}], ids=str
)
def test_augmentations_repeat_whatever_the_timing(numbered, sampler, options):
    def graph():
        x = fn.sampletrack.numpy_reader(file_root=numbered(SIZE), seed=7)
        return x + fn.random.uniform(range=[0, 1])

    def run(pause):
        loader = st.Iterator(build(graph, 7, seed=3, **options), ["x"], sampler=sampler)
        seen = []
        for action in ("break", "save", "rewind", "restore", "break"):
            seen += [batch["x"] for batch in itertools.islice(loader, 3)]
            time.sleep(pause)
            if action == "save":
                state = loader.state_dict()
            elif action == "rewind":
                loader.set_epoch(0)
            elif action == "restore":
                loader.load_state_dict(state)
        return np.array(seen)

    first = run(0)
    np.testing.assert_array_equal(first, run(0.02))
    assert len(np.unique(first % 1)) > 80  # Only the restore repeats any.


@pytest.mark.parametrize("other", ["another reader", "an external source"])
def test_a_seek_is_refused_where_another_source_would_fall_behind(numbered, other):
    def graph():
        x = fn.sampletrack.numpy_reader(file_root=numbered(SIZE), shuffle=False)
        if other == "another reader":
            return x, fn.readers.numpy(file_root=str(numbered(SIZE)))
        return x, fn.external_source(
            lambda info: np.full((2, 3), info.idx_in_epoch % SIZE), batch=False
        )

    loader = st.Iterator(build(graph, 7), ["x", "y"])
    for epoch in range(2):
        loader.set_epoch(epoch)
        assert all((batch["x"] == batch["y"]).all() for batch in loader)
    next(loader)
    for seek in (loader.end_epoch, lambda: loader.set_epoch(2), lambda: list(loader)):
        with pytest.raises(RuntimeError, match="out of step"):
            seek()
    assert next(loader)["y"][0, 0, 0] == 7
    with pytest.raises(RuntimeError, match="a sampler needs a seek"):
        st.Iterator(build(graph, 7), ["x", "y"], sampler=lambda ctx: [0])


@pytest.mark.parametrize("reach", ["tracked", "member", "closure", "lookup"])
def test_an_order_drawn_for_len_is_drawn_again_after_a_commit(make, reach):
    weights = st.SampleWeights(SIZE)
    sampler = {
        "closure": lambda ctx: np.flatnonzero(weights.array).repeat(8)[:SIZE],
        "lookup": lambda ctx: np.flatnonzero(weights[np.arange(SIZE)]).repeat(8)[:SIZE],
    }.get(reach, st.WeightedSampler(weights))
    loader = make(weights if reach == "tracked" else None, sampler)
    assert len(loader) == 7
    weights.update(np.arange(SIZE), np.arange(SIZE) == 3)
    weights.commit()
    assert set(indices([next(loader)])) == {3}
    st.SampleWeights(SIZE).commit()
    assert loader.state_dict()["drawn"] == []  # The sampler never read that one.
    weights.update(np.arange(SIZE), np.ones(SIZE))
    weights.commit()
    state = loader.state_dict()
    for _ in range(2):  # The order can no longer be drawn, so the state holds it.
        resumed = make(weights if reach == "tracked" else None, sampler)
        resumed.load_state_dict(state)
        state = resumed.state_dict()
    assert indices(resumed) == indices(loader.steps(len(loader) - 1)) != []


@pytest.mark.parametrize("reach", ["member", "closure", "partial"])
def test_a_samplers_table_is_tracked_without_being_listed(make, reach):
    def job():
        weights = st.SampleWeights(SIZE)
        sampler = {
            "member": st.WeightedSampler(weights),
            "closure": lambda ctx: st.WeightedSampler(weights)(ctx) if ctx.epoch else range(SIZE),
            "partial": partial(lambda table, ctx: st.WeightedSampler(table)(ctx), weights),
        }
        return make(sampler=sampler[reach]), weights

    first, weights = job()
    next(first)
    weights.update(np.arange(SIZE), np.arange(SIZE) == 3)
    resumed, _ = job()
    resumed.load_state_dict(first.state_dict())
    for loader in (first, resumed):
        list(loader.steps(6))
        assert set(indices(loader)) == {3}


def test_a_table_that_a_sampler_hides_must_be_listed(make):
    hidden = {"weights": st.SampleWeights(SIZE)}
    loader = make(sampler=lambda ctx: np.argsort(hidden["weights"].array))
    for batch in loader:
        hidden["weights"].update(batch["index"], np.zeros(7))
    with pytest.raises(ValueError, match=r"have not been committed.*track="):
        next(loader)


def test_a_rewind_without_padding_repeats_nothing(make):
    loader = make(batch_size=10, pad_last_batch=False)
    first = indices(loader)
    next(loader)
    loader.set_epoch(1)
    assert first + indices(loader) == order(0) + order(1) + order(2, stop=2)
