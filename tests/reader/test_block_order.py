"""shuffle="blocks" is exact on any blocks, subset, ranks and batch size, and never changes."""

import ctypes
import json
import mmap
import os
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from nvidia.dali import Pipeline, fn, ops
from support.blocks import by_blocks, indices_in, write_stacks
from support.media import write_files, write_records, write_tar
from support.pipelines import build
from support.places import FIXTURES

import dali_sampletrack as st

SIZES = [5, 0, 17, 1, 40, 0, 8, 8, 8, 23]
TOTAL = sum(SIZES)


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stacks(sizes=SIZES, folder="data"):
    return st.Dataset(write_stacks(folder, sizes), rows=True)


def epochs_of(dataset, count=1, **options):
    loader = by_blocks(dataset, batch_size=64, **options)
    return [indices_in(loader) for _ in range(count)]


def same_but_for_the_last_round(one, other, ranks):
    whole = len(one) - ranks
    return one[: max(whole, 0)] == other[: max(whole, 0)] and sorted(one) == sorted(other)


block_sizes = some.lists(some.sampled_from([0, 0, 1, 2, 3, 8, 31, 300]), min_size=1, max_size=12)
lane_counts = some.sampled_from([None, 1, 2, 3, 8, 12, 1000])
layouts = some.tuples(some.integers(1, 7), some.integers(1, 40))


@settings(max_examples=80)
@given(block_sizes, lane_counts, layouts, layouts, some.integers(0, 9), some.randoms())
def test_any_shards_resume_the_one_order(sizes, lanes, before, after, steps, random):
    with tempfile.TemporaryDirectory() as folder:
        dataset = stacks([*sizes, 7], folder)
        members = random.sample(range(len(dataset)), random.randint(7, len(dataset)))
        options = {"open_blocks": lanes, "subset": random.choice([None, members])}
        expected = epochs_of(dataset, 2, **options)
        for epoch in expected:
            assert sorted(epoch) == sorted(options["subset"] or range(len(dataset)))

        first, second = (
            by_blocks(dataset, *before, **options),
            by_blocks(dataset, *after, **options),
        )
        taken = list(first.steps(min(steps, len(first) - 1)))
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        taken += second
        assert same_but_for_the_last_round(indices_in(taken), expected[0], after[0])
        assert same_but_for_the_last_round(indices_in(second), expected[1], after[0])
        for batch in (batch for step in taken for batch in step):
            assert (batch["data"][:, 0] == batch["index"]).all()


@settings(max_examples=20)
@given(
    some.lists(some.tuples(block_sizes, some.integers(1, 9)), min_size=1, max_size=3),
    lane_counts,
    layouts,
    some.integers(50, 400),
)
def test_a_mixture_keeps_its_shares_and_uses_up_each_group(groups, lanes, layout, length):
    with tempfile.TemporaryDirectory() as folder:
        parts = [stacks([*sizes, 7], f"{folder}/{n}") for n, (sizes, _) in enumerate(groups)]
        dataset, shares = st.Dataset.concat(parts), np.array([share for _, share in groups])
        options = {
            "sampler": st.MixtureSampler(dataset, shares, epoch_size=length),
            "open_blocks": lanes,
        }
        epochs = epochs_of(dataset, 4, **options)
        drawn, edges = np.concatenate(epochs), np.cumsum([len(part) for part in parts])
        group_of = np.searchsorted(edges, drawn, "right")
        for group, part in enumerate(parts):
            due = np.arange(1, len(drawn) + 1) * shares[group] / shares.sum()
            assert np.abs(np.cumsum(group_of == group) - due).max() < 1
            own = drawn[group_of == group]
            for start in range(0, len(own), len(part)):
                assert max(Counter(own[start : start + len(part)]).values()) == 1

        first, second = by_blocks(dataset, **options), by_blocks(dataset, *layout, **options)
        first.set_epoch(2)
        taken = list(first.steps(3))
        second.load_state_dict(first.state_dict())
        assert same_but_for_the_last_round(indices_in([*taken, *second]), epochs[2], layout[0])


def test_a_mixture_by_labels_with_shares_that_are_not_simple():
    dataset, labels, shares = stacks([100] * 9), np.arange(900) % 3, np.array([np.pi, np.e, 0.01])
    sampler = st.MixtureSampler(labels, shares, epoch_size=200_000)
    drawn = np.array(indices_in(by_blocks(dataset, batch_size=20_000, sampler=sampler)))
    np.testing.assert_allclose(np.bincount(labels[drawn]), shares / shares.sum() * 200_000, atol=3)
    assert all(np.ptp(np.bincount(drawn)[group::3]) <= 1 for group in range(3))
    with pytest.raises(ValueError, match=r'shares of at least 1 in .* shuffle="global"'):
        by_blocks(dataset, sampler=st.MixtureSampler(labels, [1, 1, 1e-7]))


def pinned_orders():
    whole = stacks()
    both = st.Dataset.concat([whole, stacks([30, 9], "more")])
    Path("tokens.bin").write_bytes(bytes(9 << 20))
    windows = st.Dataset("tokens.bin", dtype="uint16", window=100_000, stride=50_000)
    write_tar("a.tar", {f"{i}.jpg": bytes(300_000) for i in range(30)})
    return {
        "default": epochs_of(whole, 2),
        "four": epochs_of(whole, 2, open_blocks=4),
        "subset": epochs_of(whole, open_blocks=2, subset=range(100, 0, -3)),
        "mixture": epochs_of(both, 2, open_blocks=4, sampler=st.MixtureSampler(both, [7, 3])),
        "windows": epochs_of(windows, open_blocks=1),
        "tar": epochs_of(st.Dataset.from_webdataset("a.tar", "jpg"), open_blocks=1),
    }


def test_the_order_never_changes():
    assert pinned_orders() == json.loads((FIXTURES / "block_order_golden.json").read_text())


@pytest.mark.parametrize("lanes", [1, 8, 32])
def test_few_blocks_are_open_and_they_end_at_different_times(lanes):
    (order,) = epochs_of(stacks([64] * 256), open_blocks=lanes)
    blocks = (np.array(order) // 64).reshape(-1, lanes)
    changes = blocks[1:] != blocks[:-1]
    assert changes.sum() <= 256 and changes.sum(axis=1).max() <= max(3, lanes // 4)
    assert all(len(set(blocks[:, lane])) == 256 // lanes for lane in range(lanes))


def test_every_sample_is_as_likely_to_come_first_and_neighbours_part():
    orders = np.array(epochs_of(stacks([12] * 4), 960, open_blocks=4))
    assert ((np.bincount(orders[:, 0]) - 20) ** 2 / 20).sum() < 47 + 4 * (2 * 47) ** 0.5
    assert (orders[:, 4:] - orders[:, :-4] == 1).mean() < 1.5 / 12
    assert len({*map(tuple, orders)}) == 960


def test_a_batch_is_mixed_when_there_are_fewer_blocks_than_lanes():
    (order,) = epochs_of(stacks([1000] * 4), open_blocks=512)
    assert all(len({*np.array(order[at : at + 32]) // 1000}) > 2 for at in range(0, 3968, 32))


def test_a_huge_file_is_cut_into_blocks():
    with Path("a.bin").open("wb") as file:
        file.truncate(1 << 38)
    dataset = st.Dataset("a.bin", dtype="uint16", window=2048)
    first = indices_in(by_blocks(dataset, batch_size=64, open_blocks=4).steps(1))
    assert len(set(first)) == 64 and 4 <= len({index // 1024 for index in first}) <= 8


def test_every_kind_of_dataset_gives_its_own_samples():
    contents = [bytes([i]) * (1 + i) for i in range(20)]
    write_tar("a.tar", {f"{i}.jpg": one for i, one in enumerate(contents)})
    write_records("a.rec", [(one, i) for i, one in enumerate(contents)])
    write_files("files", {f"a/{i}.jpg": one for i, one in enumerate(contents)})
    st.pack(files := st.Dataset.from_files("files"), "pack")
    pack = st.Dataset("pack", fields=["data.npy", "label.npy"])
    np.savez_compressed("z.npz", x=np.arange(60).reshape(20, 3).astype(">i4", order="F"))
    kinds = [st.Dataset.from_webdataset("a.tar", "jpg"), st.Dataset.from_recordio("a.rec")]
    for dataset in (
        *kinds,
        pack,
        st.Dataset.concat([files, pack]),
        st.Dataset(fields="z.npz:x", file_root="."),
    ):
        name, seen = dataset.field_names[0], []
        reader = st.Reader(dataset, batch_size=3, seed=1, shuffle="blocks", open_blocks=2)
        for batch in st.Iterator(reader, ragged=[name]):
            seen += batch["index"].tolist()
            for index, sample in zip(batch["index"], batch[name], strict=True):
                own = dataset[index]
                np.testing.assert_array_equal(sample, own[0] if isinstance(own, tuple) else own)
        assert sorted(seen) == list(range(len(dataset))) != seen
    reader = st.Reader(files, batch_size=20, seed=1, shuffle="blocks")
    assert next(st.Iterator(reader, pad=["data"]))["index"].tolist() == st.order(20, 1).tolist()


@pytest.mark.parametrize("shuffle", [True, "global"])
def test_the_default_is_the_global_order(shuffle):
    assert epochs_of(stacks(), shuffle=shuffle) == [st.order(TOTAL, 7).tolist()]


@pytest.mark.parametrize(
    ("then", "now", "message"),
    [
        ({}, {"shuffle": True}, 'with shuffle="blocks", open_blocks=64, and .* shuffle="global"'),
        ({"shuffle": True}, {}, 'with shuffle="global", and this reader has shuffle="blocks"'),
        ({"open_blocks": 8}, {"open_blocks": 4}, "open_blocks=8, and .*open_blocks=4"),
    ],
)
def test_a_state_is_refused_by_another_order(then, now, message):
    state = by_blocks(stacks(), **then).state_dict()
    with pytest.raises(ValueError, match=message):
        by_blocks(stacks(), **now).load_state_dict(state)


def pipeline(rank=0, ranks=1, options=None, **arguments):
    arguments = {"seed": 7, "shuffle": "blocks", "shard_id": rank, "num_shards": ranks, **arguments}
    return build(
        lambda: fn.sampletrack.numpy_reader(file_root="data", rows=True, **arguments),
        6 // ranks,
        **(options or {}),
    )


def values(one):
    return one.run()[0].as_array()[:, 0].tolist()


def test_a_pipelines_checkpoint_has_the_order_and_resumes_on_other_shards():
    (order,) = epochs_of(stacks(), open_blocks=4)
    first = pipeline(options={"enable_checkpointing": True}, open_blocks=4)
    assert values(first) + values(first) == order[:12]
    for saved in (
        first.checkpoint(),
        (FIXTURES / "pipeline_checkpoint_v3_blocks.bin").read_bytes(),
    ):
        options = {"enable_checkpointing": True, "checkpoint": saved}
        assert values(pipeline(1, 2, options, open_blocks=4)) == order[13:18:2]
        with pytest.raises(Exception, match=r"open_blocks=4, and this reader has shuffle=.global"):
            pipeline(options=options, shuffle=True).build()
    assert values(Pipeline.deserialize(pipeline(open_blocks=4).serialize())) == order[:6]
    made = ops.sampletrack.NumpyReader(
        file_root="data", rows=True, seed=7, shuffle="blocks", open_blocks=4
    )
    assert values(build(made, 6)) == order[:6]


def test_filling_from_the_next_epoch():
    expected = np.concatenate(epochs_of(stacks(), 3, open_blocks=4)).tolist()
    filling = pipeline(open_blocks=4, pad_last_batch=False)
    assert [index for _ in range(50) for index in values(filling)] == expected[:300]


def test_shards_and_readers_whose_orders_differ_are_refused():
    dataset = stacks()
    with pytest.raises(ValueError, match=r'has shuffle="global"'):
        st.Iterator([pipeline(0, 2), pipeline(1, 2, shuffle=True)], ["x"])

    def two(**second):
        others = (dataset, {}), (stacks([TOTAL], "labels"), second)
        return [fn.sampletrack.reader(one, seed=1, shuffle="blocks", **own) for one, own in others]

    with pytest.raises(ValueError, match="would not pair"):
        build(two)
    assert len(build(lambda: two(independent=True)).run()) == 2
    options = {"rows": True, "seed": 1, "shuffle": "blocks"}
    with pytest.raises(ValueError, match="would not pair"):
        build(
            lambda: [
                ops.sampletrack.NumpyReader(file_root=one, **options)()
                for one in ("data", "labels")
            ]
        )


def test_another_sampler_keeps_its_own_order_and_says_so():
    with pytest.warns(UserWarning, match="the sampler draws its own order"):
        assert epochs_of(stacks(), sampler=lambda ctx: [9, 3, 9]) == [[9, 3, 9]]


def test_a_bad_file_is_masked():
    loader = by_blocks(stacks([4, 4, 4]), open_blocks=2, on_error="mask")
    Path("data/0001.npy").unlink()
    with pytest.warns(UserWarning, match="0001.npy"):
        assert sorted(indices_in(loader)) == [0, 1, 2, 3, 8, 9, 10, 11]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shuffle": "block"}, 'shuffle must be True, False, "global" or "blocks"'),
        ({"shuffle": True, "open_blocks": 8}, 'open_blocks needs shuffle="blocks"'),
        ({"open_blocks": 0}, "open_blocks must be"),
        ({"open_blocks": 10**6}, "open_blocks must be from 1 to 65536"),
        ({"seed": None}, "needs a seed"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        by_blocks(stacks(), **options)


def cached_pages(path):
    mapped = np.memmap(path, mode="r")
    pages = np.zeros(-(-len(mapped) // mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mincore(mapped.ctypes, ctypes.c_size_t(len(mapped)), pages.ctypes) == 0
    return int((pages & 1).sum())


@pytest.mark.parametrize("options", [{}, {"open_blocks": 2}, {"subset": range(0, 300, 7)}])
def test_direct_reads_give_the_same_batches_and_leave_the_page_cache_alone(options):
    rng = np.random.default_rng(0)
    samples = [rng.integers(0, 99, rng.integers(0, 20_000)) for _ in range(300)]
    st.pack(({"x": one} for one in samples), "pack")
    dataset = st.Dataset("pack", fields=["x.npy"])

    def loader(**more):
        reader = st.Reader(dataset, batch_size=8, seed=0, shuffle="blocks", **options, **more)
        return st.Iterator(reader, ragged=["x"])

    expected = indices_in([[batch] for batch in loader()])
    direct = loader(use_o_direct=True)
    with open("pack/x.npy") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    before, batches = cached_pages("pack/x.npy"), list(direct)
    assert indices_in([[batch] for batch in batches]) == expected
    for batch in batches:
        assert all(map(np.array_equal, batch["x"], (samples[i] for i in batch["index"])))
    assert cached_pages("pack/x.npy") <= before


def test_direct_reads_mask_a_file_that_is_cut_short_after_it_was_listed():
    dataset = stacks([30, 20])
    reader = st.Reader(
        dataset, batch_size=8, seed=0, shuffle="blocks", use_o_direct=True, on_error="mask"
    )
    os.truncate(max(Path("data").iterdir()), 130)
    with pytest.warns(UserWarning, match="masked"):
        read = [i for batch in st.Iterator(reader) for i in batch["index"][batch["valid"]]]
    assert sorted(read) == [*range(30)]
