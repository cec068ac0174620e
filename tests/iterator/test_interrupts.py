"""An exception, or a handler that saves, at every point of a step, a commit, a save and a restore.

The oracle is the same program run in peace.
"""

import contextlib
import os
import signal
import sys
import threading
from functools import partial

import numpy as np
import pytest
from nvidia.dali import fn
from support.interrupting import Interrupt, at_every_point, ctrl_c, stage
from support.pipelines import build, python, reader

import dali_sampletrack as st
from dali_sampletrack._base import interrupts

SIZE = 10
LEGACY = {"exec_dynamic": False}
SYNCHRONOUS = {"exec_async": False, "exec_pipelined": False}


@pytest.fixture(autouse=True)
def quiet_finalizers(monkeypatch):
    """Python reports, and drops, what is raised while it closes a generator expression."""
    monkeypatch.setattr(sys, "unraisablehook", lambda _: None)


def ours(root, options=None, **arguments):
    return st.Iterator(reader(4, options, file_root=root, seed=7), ["x"], **arguments)


def two_shards(root):
    shards = [reader(2, LEGACY, file_root=root, seed=7, shard_id=i, num_shards=2) for i in (0, 1)]
    return st.Iterator(shards, ["x"])


def beside_a_stock_reader(root):
    def graph():
        x = fn.sampletrack.numpy_reader(file_root=root, shuffle=False, name="ours")
        return fn.readers.numpy(file_root=str(root), pad_last_batch=True), x

    return st.Iterator(build(graph, 4), ["x", "y"])


def stock(root):
    files = sorted(os.listdir(root))
    graph = partial(fn.readers.numpy, file_root=str(root), files=files, pad_last_batch=True)
    return st.Iterator(build(graph, 4, **LEGACY), ["x"], sources=st.SourceIndex(files))


LOADERS = {
    "dynamic": ours,
    "legacy": partial(ours, options=LEGACY),
    "synchronous": partial(ours, options=SYNCHRONOUS),
    "sampler": partial(ours, sampler=lambda ctx: ctx.rng.permutation(SIZE)[:9]),
    "st.Reader": lambda root: st.Iterator(st.Reader(st.Dataset(root), batch_size=4, seed=7), "x"),
    "two shards": two_shards,
    "beside a stock reader": beside_a_stock_reader,
    "stock": stock,
}


def described(step):
    """What a step gave, having checked that the indices are those of the data."""
    if isinstance(step, StopIteration):
        return "end"
    batches = step if isinstance(step, list) else [step]
    for batch in batches:
        assert batch["x"][:, 0, 0].tolist() == batch["index"].tolist()
    return [batch["index"][batch["valid"]].tolist() for batch in batches]


def take(source, count):
    return [described(next(source, StopIteration())) for _ in range(count)]


@pytest.mark.parametrize("kind", LOADERS)
@pytest.mark.parametrize("before", [0, 2, 3, 4], ids=["first", "last", "end", "next epoch"])
def test_a_step_can_be_taken_again(numbered, kind, before):
    make = partial(LOADERS[kind], numbered(SIZE))
    expected = take(make(), 9)

    def trial(disturbed):
        loader = make()
        seen = take(loader, before)
        if not isinstance(result := disturbed(loader.__next__), Interrupt):
            seen.append(described(result))
        assert seen + take(loader, 9 - len(seen)) == expected

    at_every_point(trial)


@pytest.mark.parametrize("kind", ["legacy", "stock"])
@pytest.mark.parametrize("resumed", ["the same loop", "a new loop"])
def test_a_loop_after_a_break_goes_on(numbered, kind, resumed):
    """Its first step ends an epoch, and seeks or drops the rest of it."""
    make = partial(LOADERS[kind], numbered(SIZE))
    expected = take(make(), 12)

    def trial(disturbed):
        loader = make()
        next(loader)
        loop = iter(loader)
        if isinstance(result := disturbed(loop.__next__), Interrupt):
            loop = loop if resumed == "the same loop" else iter(loader)
            result = next(loop)
        assert [described(result), *take(loop, 4)] == [*expected[4:8], "end"]
        assert take(iter(loader), 4) == expected[8:]

    at_every_point(trial)


def test_an_interrupted_step_does_not_change_the_augmentations(numbered):
    def make():
        def graph():
            x = fn.sampletrack.numpy_reader(file_root=numbered(SIZE), seed=7)
            return x + fn.random.uniform(range=[0, 1])

        return st.Iterator(build(graph, 4, seed=3), ["x"])

    expected = [batch["x"].tolist() for batch in make()]

    def trial(disturbed):
        loader = make()
        batches = [next(loader), disturbed(loader.__next__), *iter(partial(next, loader), None)]
        assert [one["x"].tolist() for one in batches if not isinstance(one, Interrupt)] == expected

    at_every_point(trial)


def test_an_external_source_stays_in_step_or_says_that_it_may_not_be(numbered):
    outcomes = set()

    def trial(disturbed):
        def graph():
            y = fn.external_source((np.full((5, 1), i) for i in range(99)), batch=True)
            return fn.sampletrack.numpy_reader(file_root=numbered(SIZE), shuffle=False), y

        loader = st.Iterator(build(graph, 5), ["x", "y"])
        batches = [next(loader), disturbed(loader.__next__)]
        try:
            batches += [*iter(partial(next, loader), None), *loader]
        except RuntimeError as error:
            assert "external sources were being fed" in str(error)
            outcomes.add("refused")
            return
        pairs = [(b["index"][0], b["y"][0, 0]) for b in batches if not isinstance(b, Interrupt)]
        assert pairs == [(0, 0), (5, 1), (0, 2), (5, 3)]
        outcomes.add("went on")

    at_every_point(trial)
    assert outcomes == {"refused", "went on"}


class Run:
    """A training run with two tables, whose sampler reads one of them."""

    def __init__(self, root):
        self.weights = st.SampleWeights(SIZE, momentum=0.5, device="cpu")
        self.tables = [st.Dynamics(SIZE, device="cpu"), self.weights]
        self.loader = ours(root, track=self.tables, sampler=self.order)

    def order(self, ctx):
        return np.roll(np.arange(SIZE), int(self.weights.array.sum()))

    def learn(self, batch):
        for table in self.tables:
            stage(table, batch["index"], batch["valid"], scale=self.loader.epoch + 1.0)

    def train(self, steps):
        while steps:
            if (batch := next(self.loader, None)) is not None:
                self.learn(batch)
                steps -= 1
        return self

    def finish(self):
        """Returns the state after three epochs. It tells of every batch and every commit."""
        while self.loader.epoch < 3:
            if (batch := next(self.loader, None)) is not None:
                self.learn(batch)
        return self.loader.state_dict()


def resumed(root, state):
    run = Run(root)
    run.loader.load_state_dict(state)
    return run


# For each, the steps before it, and the call.
CALLS = {
    "step": (4, lambda loader: loader.__next__),
    "commit by next()": (3, lambda loader: loader.__next__),
    "commit by a loop": (3, lambda loader: iter(loader).__next__),
    "end_epoch": (3, lambda loader: loader.end_epoch),
    "set_epoch": (3, lambda loader: partial(loader.set_epoch, 1)),
    "save": (4, lambda loader: loader.state_dict),
    "save that commits": (3, lambda loader: loader.state_dict),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("handler", ["raises", "saves", "saves and raises"])
def test_a_run_ends_the_same_and_so_does_one_resumed_from_a_handlers_state(numbered, call, handler):
    root = numbered(SIZE)
    expected = Run(root).finish()
    steps, choose = CALLS[call]
    proven = []

    def trial(disturbed):
        run = Run(root).train(steps)
        states = []

        def handle():
            if "saves" in handler:
                states.append(run.loader.state_dict())
            if "raises" in handler:
                ctrl_c()

        result = disturbed(choose(run.loader), handle)
        if isinstance(result, dict):
            states.append(result) if "format" in result else run.learn(result)
        assert run.finish() == expected
        for state in states:
            if state not in proven:
                assert resumed(root, state).finish() == expected
                proven.append(state)

    at_every_point(trial)
    assert len(proven) == (handler != "raises" or "save" in call)


def test_a_state_saved_after_an_interrupted_early_end_is_from_before_or_after_it(numbered):
    run = Run(numbered(SIZE)).train(1)
    before = run.loader.state_dict()
    run.loader.end_epoch()
    after = run.loader.state_dict()

    def trial(disturbed):
        loader = Run(numbered(SIZE)).train(1).loader
        disturbed(loader.end_epoch)
        assert loader.state_dict() in (before, after)
        loader.end_epoch()
        assert loader.state_dict() == after

    at_every_point(trial)


@pytest.mark.parametrize("refused", [False, True])
@pytest.mark.parametrize("handler", ["raises", "saves"])
def test_a_restore_is_made_whole_or_not_at_all(numbered, refused, handler):
    root = numbered(SIZE)
    expected = Run(root).finish()
    old, new = (Run(root).train(steps).loader.state_dict() for steps in (1, 5))
    new = {**new, "order": "0" * 16} if refused else new

    def trial(disturbed):
        run = Run(root).train(1)

        def save():
            assert run.loader.state_dict() in (old, new)

        def restore():
            with contextlib.suppress(ValueError if refused else ()):
                run.loader.load_state_dict(new)

        disturbed(restore, save if handler == "saves" else ctrl_c)
        assert run.loader.state_dict() in ([old] if refused else [old, new])
        assert run.finish() == expected

    at_every_point(trial)


def staged(kind):
    """A table with committed, restored and newly staged values."""
    table = kind(SIZE, device="cpu")
    stage(table, range(SIZE))
    table.commit()
    stage(table, range(6), scale=2.0)
    table.load_state_dict(table.state_dict())
    stage(table, range(3, 8), scale=3.0)
    return table


@pytest.mark.parametrize("kind", [st.SampleWeights, st.Dynamics])
@pytest.mark.parametrize("change", ["update", "commit", "load_state_dict"])
def test_a_table_changes_whole_or_not_at_all(kind, change):
    def changing(table):
        if change == "update":
            return partial(stage, table, [1, 9])
        empty = kind(SIZE).state_dict()
        return table.commit if change == "commit" else partial(table.load_state_dict, empty)

    table = staged(kind)
    states = [table.state_dict()]
    changing(table)()
    states.append(table.state_dict())
    assert states[0] != states[1]

    def trial(disturbed):
        table = staged(kind)

        def handle():
            assert table.state_dict() in states
            ctrl_c()

        disturbed(changing(table), handle)
        assert table.state_dict() in states
        # Another thread can still get at it.
        other = threading.Thread(target=table.commit, daemon=True)
        other.start()
        other.join(60)
        assert not other.is_alive()

    at_every_point(trial)


@pytest.mark.parametrize("handler", ["raises", "commits"])
def test_a_tables_file_is_always_whole(tmp_path, handler):
    table = staged(st.SampleWeights)
    states = [table.state_dict()]
    table.commit()
    states.append(table.state_dict())
    table.save(path := tmp_path / "weights.npz")

    def trial(disturbed):
        table = staged(st.SampleWeights)
        disturbed(partial(table.save, path), ctrl_c if handler == "raises" else table.commit)
        assert st.SampleWeights.load(path).state_dict() in states

    at_every_point(trial)


@pytest.mark.parametrize("options", [{}, LEGACY], ids=str)
def test_real_signals_at_random_moments(numbered, options):
    """The handler raises only inside the loader, since the loop's own body is not its to guard."""
    code = f"""
import signal, numpy as np, dali_sampletrack as st
from support.pipelines import reader
table = st.Dynamics(49, device="cpu")
loader = st.Iterator(reader(4, {options}, file_root="{numbered(49)}", seed=7), ["x"], track=table)
class Stop(BaseException): pass
def handle(number, frame):
    while frame and frame.f_code.co_name != "__next__":
        frame = frame.f_back
    if frame:
        loader.state_dict()
        raise Stop
signal.signal(signal.SIGALRM, handle)
rng, stops, epoch = np.random.default_rng(0), 0, 0
while stops < 300:
    loop, read = iter(loader), []
    while True:
        try:
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 4e-4))
            for batch in loop:
                assert (batch["x"][:, 0, 0] == batch["index"]).all()
                read += batch["index"][batch["valid"]].tolist()
                table.update(batch["index"], batch["x"][:, 0], 0 * batch["index"])
            break
        except Stop:
            stops += 1
    assert read == st.order(49, 7, epoch).tolist()
    epoch += 1
    assert (table.epochs == epoch).all() and table.state_dict()["commits"] == epoch
signal.setitimer(signal.ITIMER_REAL, 0)
"""
    python("-c", code)


def test_held_signals_are_all_delivered_afterwards():
    events = []
    handlers = {signal.SIGUSR1: lambda *_: ctrl_c(), signal.SIGUSR2: lambda *_: events.append(2)}
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}

    def work():
        for number in handlers:
            signal.raise_signal(number)
        events.append("done")

    try:
        with pytest.raises(Interrupt):
            interrupts.hold(work)
        assert events == ["done", 2]
        assert {number: signal.getsignal(number) for number in handlers} == handlers
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def test_holding_keeps_a_handler_that_c_code_installed():
    code = """
import faulthandler, signal
from dali_sampletrack._base import interrupts
signal.signal(signal.SIGTERM, lambda *_: print("handled"))
faulthandler.register(signal.SIGTERM, chain=True)
interrupts.hold(lambda: signal.raise_signal(signal.SIGTERM))
signal.raise_signal(signal.SIGTERM)
"""
    done = python("-c", code)
    assert (done.stdout.count("handled"), done.stderr.count("most recent call first")) == (2, 2)


def test_a_save_before_the_last_update_leaves_that_update_in_its_epoch(numbered):
    run = Run(numbered(SIZE))
    for batch in run.loader:
        run.loader.state_dict()
        run.learn(batch)
    assert run.finish() == Run(numbered(SIZE)).finish()
