"""Indices for DALI's own readers, from source_info."""

import numpy as np
import pytest
from nvidia.dali import fn
from PIL import Image
from support.pipelines import build

import dali_sampletrack as st
from dali_sampletrack._cli import main

NAMES = [f"{i % 3}/{i:02d}.jpg" for i in range(23)]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Image i is grey level 10 * i."""
    root = tmp_path_factory.mktemp("photos")
    for i, name in enumerate(NAMES):
        (root / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (16, 16), (10 * i,) * 3).save(root / name, quality=100)
    return root


def decoded(root, batch_size=4, **arguments):
    def graph():
        files, _ = fn.readers.file(file_root=str(root), **{"pad_last_batch": True, **arguments})
        return fn.decoders.image(files, device="cpu")

    return build(graph, batch_size)


def levels(images):
    return np.rint(np.asarray(images)[:, 0, 0, 0] / 10).astype(int).tolist()


def test_indices_of_decoded_jpegs(photos):
    (images,) = decoded(photos, 23, random_shuffle=True).run()
    indices = st.SourceIndex(f"./{name}" for name in NAMES).indices(images)
    assert indices.dtype == np.int64 and indices.tolist() == levels(images.as_array())
    assert sorted(indices) == list(range(23))


@pytest.mark.parametrize(
    "arguments",
    [{}, {"shuffle_after_epoch": True}, {"random_shuffle": True}, {"stick_to_shard": True}],
    ids=str,
)
@pytest.mark.parametrize(("count", "batch_size"), [(1, 4), (3, 7), (5, 2)])
def test_every_image_is_valid_once_in_each_epoch(photos, arguments, count, batch_size):
    shards = [
        decoded(photos, batch_size, shard_id=i, num_shards=count, **arguments) for i in range(count)
    ]
    weights = st.SampleWeights(23)
    loader = st.Iterator(shards, ["image"], sources=st.SourceIndex(NAMES), track=weights)
    for epoch in range(5):
        loader.set_epoch(epoch)
        seen = []
        for batches in loader:
            for batch in batches:
                assert batch["index"].tolist() == levels(batch["image"])
                seen += batch["index"][batch["valid"]].tolist()
                weights.update(batch["index"], np.full(batch_size, epoch), valid=batch["valid"])
            if epoch == 1:
                break
        assert epoch == 1 or (sorted(seen) == list(range(23)) and set(weights.array) == {epoch})


def test_what_needs_a_seek_raises(photos):
    def loader(**arguments):
        return st.Iterator(decoded(photos), ["image"], sources=st.SourceIndex(NAMES), **arguments)

    first = loader()
    next(first)
    for seek in (lambda: first.set_epoch(0), lambda: loader().load_state_dict(first.state_dict())):
        with pytest.raises(RuntimeError, match="needs a seek"):
            seek()
    with pytest.raises(ValueError, match="a sampler needs a seek"):
        loader(sampler=lambda ctx: [0])
    assert sum(batch["valid"].sum() for batch in first) == 23 and first.epoch == 2


def test_a_stock_reader_needs_sources_and_padding(photos):
    with pytest.raises(ValueError, match="sources=SourceIndex"):
        st.Iterator(decoded(photos), ["image"])
    with pytest.raises(ValueError, match="pad_last_batch=True"):
        st.Iterator(decoded(photos, pad_last_batch=False), ["image"], sources=st.SourceIndex(NAMES))


def test_unknown_empty_and_repeated_names(photos):
    with pytest.raises(ValueError, match=r"holds '0/00.jpg'.*look like '1/01.jpg'"):
        st.SourceIndex(NAMES[1:]).indices(decoded(photos).run()[0])
    with pytest.raises(ValueError, match="has no source_info"):
        st.SourceIndex(NAMES).indices(build(fn.random.uniform).run()[0])
    for names, message in (([], "empty"), (["a", ""], r"names\[1\]"), (["a", "./a"], "both")):
        with pytest.raises(ValueError, match=message):
            st.SourceIndex(names)


def test_a_table_tracked_by_names_can_be_reported(numbered, tmp_path):
    names = [f"{i:05d}.npy" for i in range(10)]
    pipeline = build(lambda: fn.readers.numpy(file_root=str(numbered(10)), pad_last_batch=True), 10)
    weights = st.SampleWeights(10)
    for batch in st.Iterator(pipeline, ["x"], sources=st.SourceIndex(names), track=weights):
        weights.update(batch["index"], batch["x"][:, 0, 0])
    weights.save(tmp_path / "w.npz")
    assert weights.state_dict()["fingerprint"] == "efaf414f0e3c5de6"  # Stored files hold it.
    assert main(["report", str(tmp_path / "w.npz"), "--data", str(numbered(10))]) == 0
    assert "00009.npy" in (tmp_path / "w-report.csv").read_text().splitlines()[1]
