"""state_dict and load_state_dict in one process, or one after another."""

import ast
import pickle
import re

import numpy as np
import pytest
import torch
from support.pipelines import python, reader
from support.places import FIXTURES
from support.ranks import joined

import dali_sampletrack as st

SIZE, EPOCHS = 49, 3
FIXTURE = FIXTURES / "iterator_state_v1.pt"


def job(root, shards=2, batch_size=6, sampled=False, **arguments):
    weights, dynamics = st.SampleWeights(SIZE, momentum=0.25), st.Dynamics(SIZE)
    pipelines = [
        reader(
            batch_size, file_root=root, shard_id=i, num_shards=shards, **{"seed": 7, **arguments}
        )
        for i in range(shards)
    ]
    sampler = st.WeightedSampler(weights) if sampled is True else sampled or None
    return (
        st.Iterator(pipelines, ["x"], track=[weights, dynamics], sampler=sampler),
        weights,
        dynamics,
    )


def train(loader, weights, dynamics, after_step=lambda seen: None):
    """Returns the samples seen and the final tables. Each loss depends on the previous one."""
    seen = []
    for epoch in range(loader.epoch, EPOCHS):
        loader.set_epoch(epoch)
        for batches in loader:
            index, x = joined(batches), joined(batches, "x")[:, 0, 0]
            weights.update(index, weights[index] + x)
            dynamics.update(index, np.stack([x, x * 0 + 9.0 * epoch], 1), index % 2)
            seen += index.tolist()
            after_step(seen)
    return seen, weights.array.tolist(), np.nan_to_num(dynamics.margin).tolist()


def checkpoints(root, sampled):
    parts = job(root, sampled=sampled)
    saved = [(0, parts[0].state_dict())]
    return saved, train(*parts, lambda seen: saved.append((len(seen), parts[0].state_dict())))


def resume(root, state, *layout):
    parts = job(root, *layout)
    parts[0].load_state_dict(state)
    return train(*parts)


@pytest.mark.parametrize("sampled", [False, True])
def test_every_step_resumes_exactly_on_any_layout_and_in_a_new_process(numbered, tmp_path, sampled):
    root = numbered(SIZE)
    saved, (seen, *tables) = checkpoints(root, sampled)
    assert len(saved) == 16 and (seen, *tables) == train(*job(root, sampled=sampled))
    expected = [(seen[done:], *tables) for done, _ in saved]
    for layout in ((2, 6), (3, 5), (1, 64)):
        assert [resume(root, state, *layout, sampled) for _, state in saved] == expected
    torch.save([state for _, state in saved], tmp_path / "states.pt")
    code = f"""
import torch
from iterator import test_resume
states = torch.load("states.pt", weights_only=True)
print([test_resume.resume("{root}", state, 5, 2, {sampled}) for state in states])
"""
    assert ast.literal_eval(python("-c", code, cwd=tmp_path).stdout) == expected


def test_the_state_is_plain_data(numbered):
    def types(value):
        children = (
            value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
        )
        return {type(value)}.union(*map(types, children))

    assert types(checkpoints(numbered(SIZE), True)[0][7][1]) <= {
        int,
        float,
        str,
        bytearray,
        list,
        dict,
    }


@pytest.mark.parametrize("version", [1, 3])
def test_a_stored_state(numbered, version):
    """It was saved after the seventh step of `checkpoints(root, sampled=True)`."""
    seen, *tables = train(*job(numbered(SIZE), sampled=True))
    state = torch.load(FIXTURES / f"iterator_state_v{version}.pt", weights_only=True)
    assert resume(numbered(SIZE), state, 3, 4, True) == (seen[SIZE + 24 :], *tables)


def test_a_restore_into_a_billion_rows_reads_only_what_follows(tmp_path):
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.uint8, (10**9,))
    loader = st.Iterator(reader(4, file_root=tmp_path, rows=True, seed=1), ["x"])
    loader.load_state_dict(
        {**loader.state_dict(), "epoch": 80, "position": 10**9 - 6, "started": 1}
    )
    rest = [i for batch in loader for i in batch["index"][batch["valid"]]]
    assert rest == st.order(10**9, 1, 80, start=-6).tolist()


def test_a_rest_too_short_for_drop_last_still_commits(numbered):
    loader, weights, _ = job(numbered(SIZE), 1, 10, drop_last=True)
    for _ in range(3):
        weights.update(next(loader)[0]["index"], np.full(10, 5.0))
    resumed, weights, _ = job(numbered(SIZE), 1, 20, drop_last=True)
    resumed.load_state_dict(loader.state_dict())
    assert (list(resumed), resumed.epoch, (weights.array == 4).sum()) == ([], 1, 30)


def test_the_iterator_takes_up_a_pipelines_checkpoint(numbered):
    arguments = {"file_root": numbered(SIZE), "seed": 7}
    pipeline = reader(7, {"enable_checkpointing": True}, **arguments)
    for _ in range(9):
        pipeline.run()
    options = {"enable_checkpointing": True, "checkpoint": pipeline.checkpoint()}
    loader = st.Iterator(reader(5, options, **arguments), ["x"])
    loader.set_epoch(loader.epoch)
    assert [i for batch in loader for i in batch["index"]] == st.order(SIZE, 7, 1, 14).tolist()


@pytest.mark.parametrize(
    ("arguments", "changes", "message"),
    [
        ({"seed": 8}, {}, "seed=7.*seed=8"),
        (
            {"files": [f"{i:05d}.npy" for i in reversed(range(SIZE))]},
            {},
            "fingerprint 81f9d270e9f0d5b0.*fingerprint",
        ),
        ({"sampled": False}, {}, "saved with a sampler"),
        ({"sampled": lambda ctx: range(SIZE)}, {}, "another order for epoch 1"),
        ({}, {"version": 4}, "version 4.*upgrade"),
        ({}, {"version": 3}, "damaged: 'subset'"),
        ({}, {"format": None}, "not the result"),
        ({}, {"position": "3"}, "damaged: 'position'"),
        ({}, {"epoch": -1}, "damaged: 'epoch'"),
        ({}, {"position": 50}, "not a place in an order of 49"),
        ({}, {"tables": []}, "0 tracked table"),
        ({}, {"tables": [{}, {}]}, "SampleWeights"),
    ],
)
def test_a_refused_restore_changes_nothing(numbered, arguments, changes, message):
    loader, weights, _ = job(numbered(SIZE), **{"sampled": True, **arguments})
    weights.update(next(loader)[0]["index"], np.full(6, 3.0))
    before = pickle.dumps(loader.state_dict())
    with pytest.raises(ValueError, match=message):
        loader.load_state_dict({**torch.load(FIXTURE, weights_only=True), **changes})
    assert loader.state_dict() == pickle.loads(before)
    assert len([next(loader) for _ in range(4)]) == 4 and next(loader, None) is None


def test_the_wrong_object_is_named(numbered):
    table = st.SampleWeights(10)
    loader = st.Iterator(reader(file_root=numbered(10)), ["x"], track=table)
    for target, given, named in [
        (loader, "last.pt", "a str, 'last.pt'; if that is a file, load it"),
        (loader, None, "but None"),
        (loader, loader, "the Iterator itself; pass its state_dict()"),
        (loader, table.state_dict(), "the state of a SampleWeights"),
        (loader, {"net": {}, "data": loader.state_dict()}, "a state under ['data']"),
        (table, loader.state_dict(), "the state of a dali_sampletrack.Iterator"),
        (table, "w.npz", "it is a file; SampleWeights.load(path) reads"),
        (table, np.ones(10), "a ndarray"),
        (table, {"weight": 1}, "a dict with the keys ['weight']"),
    ]:
        with pytest.raises(ValueError, match=re.escape(named)):
            target.load_state_dict(given)
    with pytest.raises(TypeError, match="pass a state to load_state_dict"):
        st.SampleWeights.load(table.state_dict())


def test_a_state_from_before_a_samplers_table_was_tracked_loads(numbered):
    def make():
        source = reader(6, file_root=numbered(SIZE), seed=7)
        return st.Iterator(source, ["x"], sampler=st.WeightedSampler(table))

    table = st.SampleWeights(SIZE)
    next(first := make())
    (resumed := make()).load_state_dict({**first.state_dict(), "version": 2, "tables": []})
    assert next(resumed)["index"].tolist() == next(first)["index"].tolist()
