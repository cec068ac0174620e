"""DALI's iterators under each policy for the last batch, with only the reader's name changed."""

from functools import partial

import numpy as np
import pytest
from nvidia.dali import fn
from nvidia.dali.plugin.pytorch import DALIGenericIterator, LastBatchPolicy
from support.pipelines import build, python

import dali_sampletrack as st

pytestmark = pytest.mark.filterwarnings("ignore:Please set `reader_name`")

PASSES = 12
LAYOUTS = [(49, 1, 16), (49, 3, 4), (25, 3, 4), (26, 3, 4), (48, 2, 4), (23, 2, 5)]
OURS = partial(fn.sampletrack.numpy_reader, shuffle_after_epoch_seed=7)


def passes(operator, root, shards, batch_size, policy, iterator=None, **arguments):
    arguments.update(file_root=str(root), num_shards=shards, name="r")
    pipelines = [
        build(partial(operator, shard_id=i, **arguments), batch_size, num_threads=1)
        for i in range(shards)
    ]
    given = {"last_batch_policy": policy, **(iterator or {"reader_name": "r"})}
    loader = DALIGenericIterator(pipelines, ["x"], **given)
    return [
        [i for step in loader for batch in step for i in batch["x"][:, 0, 0].tolist()]
        for _ in range(PASSES)
    ]


@pytest.mark.parametrize("policy", LastBatchPolicy)
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("by", ["reader_name", "size"])
@pytest.mark.parametrize(("size", "shards", "batch_size"), LAYOUTS)
def test_no_sample_is_repeated_or_lost_more_than_with_dalis_reader(
    numbered, policy, shuffle, by, size, shards, batch_size
):
    layout = numbered(size), shards, batch_size, policy, {"size": size} if by == "size" else None
    ours, stock = (
        passes(one, *layout, shuffle_after_epoch=shuffle) for one in (OURS, fn.readers.numpy)
    )
    counts, usual = (np.bincount(np.concatenate(one), minlength=size) for one in (ours, stock))
    luck = 2 * shuffle
    assert policy != LastBatchPolicy.FILL or counts.sum() <= usual.sum()
    assert counts.min() >= usual.min() - luck and counts.max() <= max(usual.max(), PASSES) + luck
    if policy == LastBatchPolicy.PARTIAL and (by == "reader_name" or shards == 1):
        assert all(sorted(one) == list(range(size)) for one in ours)


@pytest.mark.parametrize("size", range(23, 28))
@pytest.mark.parametrize("said", [{}, {"pad_last_batch": True}, {"drop_last": True}], ids=str)
def test_drop_gives_each_epochs_whole_batches(numbered, size, said):
    found = passes(OURS, numbered(size), 3, 4, LastBatchPolicy.DROP, **said)
    whole = [st.order(size, 7, epoch, stop=size // 12 * 12) for epoch in range(PASSES)]
    assert list(map(sorted, found)) == list(map(sorted, whole))


def test_fill_pads_for_a_program_that_asks_which_samples_are_valid(numbered):
    pipeline = build(partial(OURS, file_root=numbered(10), return_valid=True, name="r"), 4)
    loader = DALIGenericIterator(pipeline, ["x", "valid"], reader_name="r")
    for epoch in range(3):
        found = [i for (batch,) in loader for i in batch["x"][batch["valid"], 0, 0].tolist()]
        assert found == st.order(10, 7, epoch).tolist()


def test_with_the_plugin_alone_loaded(numbered):
    code = f"""
import dali_sampletrack as st
from nvidia.dali import fn, pipeline_def, plugin_manager
from nvidia.dali.plugin.base_iterator import _DaliBaseIterator
plugin_manager.load_library(str(st.library_path()))
graph = lambda: fn.sampletrack.numpy_reader(file_root="{numbered(10)}", seed=7, name="r")
pipeline = pipeline_def(graph)(batch_size=4, num_threads=1, device_id=None)
_DaliBaseIterator(pipeline, reader_name="r")
print(pipeline.reader_meta("r")["pad_last_batch"])
"""
    assert python("-c", code).stdout == "0\n"


@pytest.mark.parametrize("padded", [False, True])
def test_drop_loses_no_sample_for_ever_whatever_the_padding(numbered, padded):
    layout = numbered(25), 3, 4, LastBatchPolicy.DROP
    for shuffle in (False, True):
        found = passes(OURS, *layout, shuffle_after_epoch=shuffle, pad_last_batch=padded)
        assert np.bincount(np.concatenate(found), minlength=25).min() >= PASSES - 3
        assert all(len(one) == len(set(one)) for one in found)


@pytest.mark.parametrize("policy", [LastBatchPolicy.PARTIAL, LastBatchPolicy.DROP])
def test_unequal_shards_need_the_readers_name(numbered, policy):
    pipeline = build(partial(OURS, file_root=numbered(25), num_shards=3, name="r"), 4)
    with pytest.raises(ValueError, match="reader_name='r' in place of size"):
        DALIGenericIterator(pipeline, ["x"], size=8, last_batch_policy=policy)
