"""Looking at a batch costs no place, and ends no loop in silence."""

import itertools
import sys

import numpy as np
import pytest
from nvidia.dali import fn
from support.pipelines import build

import dali_sampletrack as st
from dali_sampletrack._iterator import caller

SIZE = 49


@pytest.fixture(params=["reader", "pipeline", "sampler"])
def make(request, numbered):
    dataset = st.Dataset(numbered(SIZE))

    def graph():
        return fn.sampletrack.reader(dataset, seed=7) + fn.random.uniform(range=[0, 1])

    def make(track=None):
        is_reader = request.param == "reader"
        source = st.Reader(dataset, batch_size=7, seed=7) if is_reader else build(graph, 7, seed=1)
        sampler = (lambda ctx: st.order(SIZE, 7, ctx.epoch)) if request.param == "sampler" else None
        return st.Iterator(source, ["x"], track=track, sampler=sampler)

    return make


def values(batches):
    return [value for batch in batches for value in batch["x"][:, 0, 0].tolist()]


def peek(loader):
    return next(iter(loader))


def by_break(loader):
    for batch in loader:
        return batch


def in_two_lines(loader):
    batches = iter(loader)
    return next(batches)


def test_a_peek_at_any_step_changes_nothing(make):
    def run(peeks):
        table, seen = st.Dynamics(SIZE), []
        loader = make(table)
        for _ in range(2):
            if peeks:
                first = next(iter(loader))
                assert first["index"].tolist() == st.order(SIZE, 7, loader.epoch)[:7].tolist()
            for batch in loader:
                if peeks:
                    peek(loader)["x"] *= 0
                table.update(batch["index"], batch["x"][:, 0], batch["index"] % 2)
                seen += values([batch])
        return seen, loader.state_dict()

    assert run(peeks=True) == run(peeks=False)


@pytest.mark.parametrize("look", [peek, by_break, in_two_lines, lambda one: [peek(one), peek(one)]])
@pytest.mark.parametrize("then", ["loop", "set_epoch", "steps"])
@pytest.mark.parametrize("done", [0, 2, 6, 7])
def test_a_restored_place_outlives_any_look_at_one_batch(make, look, then, done):
    first, resumed = make(), make()
    list(first.steps(done))
    resumed.load_state_dict(state := first.state_dict())
    look(resumed)
    if look is peek:
        assert resumed.state_dict() == state
    is_unclear = done == 6 and look in (by_break, in_two_lines)  # It took the epoch's last batch.
    if is_unclear and then != "set_epoch":
        with pytest.raises(RuntimeError, match="If that was a peek"):
            list(resumed.steps(1) if then == "steps" else resumed)
    if then == "set_epoch" or is_unclear:
        resumed.set_epoch(state["epoch"])
    left = 7 - done % 7
    assert values(resumed.steps(left) if then == "steps" else resumed) == values(first.steps(left))


def test_one_step_after_a_restore_counts_once_it_is_saved_or_has_updated_a_table(make):
    table = st.SampleWeights(SIZE)
    loader = make(table)
    loader.load_state_dict(loader.state_dict())
    batch = by_break(loader)
    assert loader.state_dict()["position"] == 7
    table.update(batch["index"], np.full(7, 2.0))
    assert by_break(loader)["index"].tolist() == st.order(SIZE, 7, 1)[:7].tolist()


@pytest.mark.parametrize("look", [next, lambda loader: list(itertools.islice(loader, 2))])
def test_what_may_have_been_a_peek_or_an_epoch_is_an_error(make, look):
    loader = make()
    loader.load_state_dict(loader.state_dict())
    look(loader)
    with pytest.raises(RuntimeError, match=r"If that was a peek.*set_epoch.*end_epoch"):
        list(loader)
    loader.set_epoch(0)
    assert values(loader) == values(make())


@pytest.mark.parametrize("cap", [1, 4, 7])
def test_a_loop_that_breaks_in_every_epoch_resumes_exactly_from_its_last_step(make, cap):
    def train(loader, done):
        for _ in range(3):
            yield from values(itertools.islice(loader, cap - done))
            done = 0

    first, resumed = make(), make()
    list(first.steps(cap - 1))
    resumed.load_state_dict(first.state_dict())
    assert list(train(resumed, cap - 1)) == list(train(make(), 0))[7 * (cap - 1) :]


def test_a_program_that_takes_every_batch_with_a_peek_is_refused(make):
    loader = make()
    assert values([peek(loader) for _ in range(3)]) == values(make().steps(1)) * 3
    with pytest.raises(RuntimeError, match=r"is a peek.*loader.steps"):
        [peek(loader) for _ in range(20)]
    assert values(loader) == values(make())


@pytest.mark.parametrize(
    ("outer", "at"),
    [
        (iter, 2),
        (iter, 6),
        (lambda loader: loader.steps(9), 2),
        (lambda loader: loader.steps(9), 6),
        (lambda loader: iter(loader.__next__, None), 2),
    ],
)
@pytest.mark.parametrize("look", [by_break, lambda loader: list(itertools.islice(loader, 2))])
def test_a_loop_inside_a_loop_is_an_error(make, outer, at, look):
    loader = make()
    with pytest.raises(RuntimeError, match="another loop over this iterator began inside this one"):
        for step, _ in enumerate(outer(loader)):
            if step == at:
                look(loader)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("next(iter(x))", [True]),
        ("b = next(iter(self.make()), None)", [True]),
        ("print(len(next(iter([x][0]))))", [True]),
        ("def f():\n    return next(iter(x))\nfor _ in range(99): f()", [True] * 99),
        ("next(iter(list(x)))", [False]),
        ("next(iter(enumerate(x)))", [False]),
        ("next(iter([1])); len(list(x))", [False]),
        ("next(enumerate(iter(x)))", [False]),
        ("next(iter(x)); it = iter(x); next(it)", [True, False]),
        ("next(iter([1]))\nfor _ in x: pass", [False]),
    ],
)
def test_only_the_one_expression_is_a_peek(code, expected):
    class Spy:
        def __iter__(self):
            found.append(caller.peek_site(sys._getframe(1)) is not None)
            return iter([[1]])

        def make(self):
            return self

    found = []
    exec(code, {"x": Spy(), "self": Spy()})
    assert found == expected
