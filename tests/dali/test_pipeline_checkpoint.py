"""DALI's own checkpoints."""

import shutil

import numpy as np
import pytest
from nvidia.dali.plugin.pytorch import DALIGenericIterator
from support.pipelines import step, tracked
from support.places import FIXTURES

import dali_sampletrack as st

FIXTURE = FIXTURES / "pipeline_checkpoint_v1.bin"


def shard(root, batch_size=4, shard_id=0, count=1, checkpoint=None, dynamic=None, **arguments):
    options = {"enable_checkpointing": True, "checkpoint": checkpoint, "exec_dynamic": dynamic}
    arguments = {"seed": 7, "name": "reader", **arguments}
    return tracked(
        batch_size, options, file_root=root, shard_id=shard_id, num_shards=count, **arguments
    )


def valid_indices(pipelines, steps):
    batches = [step(one) for _ in range(steps) for one in pipelines]
    return sorted(i for index, valid in batches for i, ok in zip(index, valid, strict=True) if ok)


@pytest.mark.parametrize("dynamic", [True, False])
@pytest.mark.parametrize(("count", "batch_size"), [(3, 5), (1, 7), (5, 1)])
def test_any_shards_checkpoint_resumes_any_layout_at_any_step(numbered, count, batch_size, dynamic):
    root = numbered(49)
    before = [shard(root, 4, i, 2, dynamic=dynamic) for i in range(2)]
    for done in range(9):
        saved = [one.checkpoint() for one in before]
        assert saved[0] == saved[1]
        epoch, steps = divmod(done, 7)
        after = [shard(root, batch_size, i, count, saved[i % 2], dynamic) for i in range(count)]
        rest = st.order(49, 7, epoch, start=steps * 8)
        assert valid_indices(after, -(-len(rest) // (count * batch_size))) == sorted(rest)
        assert valid_indices(after, 1) == sorted(st.order(49, 7, epoch + 1)[: count * batch_size])
        valid_indices(before, 1)


def test_dalis_iterator_resumes_on_the_same_shard(numbered):
    def iterator(checkpoint=None):
        pipeline = shard(numbered(49), 4, 1, 2, checkpoint)
        return DALIGenericIterator(pipeline, ["x", "index", "valid"], reader_name="reader")

    first = iterator()
    next(first), next(first)
    second = iterator(first.checkpoints()[0])
    rest = [next(first)[0]["index"].tolist() for _ in range(5)]
    assert [batch[0]["index"].tolist() for batch in second] == rest


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"seed": 8}, "seed=7.*seed=8"), ({"shuffle": False}, "seed=7.*shuffle=False")],
)
def test_another_seed_is_refused(numbered, arguments, message):
    saved = shard(numbered(49)).checkpoint()
    with pytest.raises(ValueError, match=message):
        shard(numbered(49), checkpoint=saved, **arguments).build()


def test_a_moved_dataset_resumes_and_a_renamed_sample_is_refused(numbered, tmp_path):
    saved = shard(numbered(10)).checkpoint()
    moved = shutil.copytree(numbered(10), tmp_path / "moved")
    assert step(shard(moved, checkpoint=saved))[0] == st.order(10, 7)[:4].tolist()
    (moved / "00009.npy").rename(moved / "00010.npy")
    both = f"{st.Dataset(numbered(10)).fingerprint}.*{st.Dataset(moved).fingerprint}"
    with pytest.raises(ValueError, match=both):
        shard(moved, checkpoint=saved).build()


@pytest.mark.parametrize("version", [1, 3])
def test_a_stored_checkpoint(numbered, version):
    stored = (FIXTURES / f"pipeline_checkpoint_v{version}.bin").read_bytes()
    resumed = shard(numbered(49), checkpoint=stored)
    assert resumed.checkpoint() == (FIXTURES / "pipeline_checkpoint_v3.bin").read_bytes()
    np.testing.assert_array_equal(step(resumed)[0], st.order(49, 7, 1, 8, 12))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"sampletrack 1", b"sampletrack 4", "version 4"),
        (b"position 8", b"position x", "damaged"),
        (b"epoch 1 position 8", b"epoch 1 positio 99", "damaged"),
    ],
)
def test_a_newer_or_damaged_checkpoint_is_refused(numbered, old, new, message):
    with pytest.raises(ValueError, match=message):
        shard(numbered(49), checkpoint=FIXTURE.read_bytes().replace(old, new)).build()
