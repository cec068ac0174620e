"""`fn.sampletrack.reader`, over each kind of dataset."""

import gc
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from nvidia.dali import Pipeline, fn, ops, pipeline_def
from support.media import epoch, picture, write_files, write_records, write_tar
from support.pipelines import build, python

import dali_sampletrack as st

SIZE = 11
SHADES = [20 * i for i in range(SIZE)]


def files():
    write_files("data", {f"{i // 4}/{i:02}.jpg": picture(SHADES[i]) for i in range(SIZE)})
    return st.Dataset.from_files("data")


def webdataset():
    os.mkdir("data")
    for shard, numbers in enumerate([range(7), range(7, SIZE)]):
        members = [
            (f"{i}.{e}", x)
            for i in numbers
            for e, x in [("jpg", picture(SHADES[i])), ("cls", b"1")]
        ]
        write_tar(f"data/{shard}.tar", members)
    return st.Dataset.from_webdataset("data", ["jpg", "cls"])


def recordio():
    os.mkdir("data")
    write_records("data/a.rec", [(picture(shade), 1.0) for shade in SHADES])
    return st.Dataset.from_recordio("data")


def packed():
    st.pack(({"x": picture(shade), "y": 1} for shade in SHADES), "data")
    return st.Dataset("data", fields=["x.npy", "y.npy"])


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=[files, webdataset, recordio, packed])
def dataset(request):
    return request.param()


def loader_of(dataset, batch_size=4, shard=0, shards=1, **options):
    def graph():
        data, label = fn.sampletrack.reader(dataset, seed=3, shard_id=shard, num_shards=shards)
        return fn.decoders.image(data), label

    return st.Iterator(build(graph, batch_size), ["x", "y"], **options)


def indices(batches):
    found = []
    for batch in batches:
        np.testing.assert_allclose(batch["x"][:, 0, 0, 0], batch["index"] * 20, atol=1)
        found += batch["index"][batch["valid"]].tolist()
    return found


def test_a_global_shuffle_with_set_epoch_and_a_restore_on_other_shards(dataset):
    loader = loader_of(dataset)
    assert indices(loader) == st.order(SIZE, 3).tolist()
    loader.set_epoch(5)
    first = indices([next(loader)])
    state = loader.state_dict()
    shards = [loader_of(dataset, 2, shard, 2) for shard in range(2)]
    for one in shards:
        one.load_state_dict(state)
    rest = st.order(SIZE, 3, 5).tolist()
    assert first == rest[:4] and sorted(indices(shards[0]) + indices(shards[1])) == sorted(rest[4:])


def test_a_sampler_and_a_table(dataset):
    table = st.SampleWeights(SIZE, device="cpu")
    loader = loader_of(dataset, track=table, sampler=lambda ctx: np.array([9, 2, 9, 0, 5]))
    assert indices(loader) == [9, 2, 9, 0, 5]
    assert table.state_dict()["fingerprint"] == dataset.fingerprint


def test_a_dataset_pickles_and_moves(dataset):
    copy = pickle.loads(pickle.dumps(dataset))
    assert copy.fingerprint == dataset.fingerprint
    np.testing.assert_equal(list(copy), list(dataset))
    assert dataset.shapes().tolist() == [[len(x)] for x, _ in dataset]
    assert dataset.shapes(-1).tolist() == [list(y.shape) for _, y in dataset]


def test_a_serialized_pipeline_runs_in_another_process(dataset):
    def graph():
        return fn.decoders.image(fn.sampletrack.reader(dataset, seed=3)[0])

    build(graph, SIZE).serialize(filename="pipeline.bin")
    script = """if True:
        import dali_sampletrack as st, nvidia.dali
        st.load_plugin()
        (x,) = nvidia.dali.Pipeline.deserialize(filename="pipeline.bin", device_id=None).run()
        print([round(value / 20) for value in x.as_array()[:, 0, 0, 0].tolist()])"""
    assert python("-c", script).stdout.strip() == str(st.order(SIZE, 3).tolist())


def test_the_dataset_is_not_listed_again_while_its_pipeline_lives():
    pipeline = build(lambda: fn.sampletrack.reader(files(), shuffle=False), SIZE)
    serialized = pipeline.serialize()
    write_files("data", ["0/late.jpg"])
    gc.collect()
    assert pipeline.run()[1].as_array().ravel().tolist() == [i // 4 for i in range(SIZE)]
    del pipeline
    gc.collect()
    with pytest.raises(RuntimeError, match="changed since it was opened"):
        Pipeline.deserialize(serialized, device_id=None).run()


def test_archives_are_not_read_through_again(capfd):
    dataset = webdataset()
    Path("data/0.idx").write_text("a stale index, which a second listing would warn of")
    assert len(indices(loader_of(dataset))) == SIZE and capfd.readouterr().err == ""


def test_arrays_with_a_region_and_labels():
    for i in range(4):
        os.makedirs(f"data/{i % 2}", exist_ok=True)
        np.save(f"data/{i % 2}/{i}.npy", np.arange(10) + 10 * i)
    data = dict(file_root="data", labels="folder")
    options = dict(shuffle=False, roi_start=[2], roi_shape=[1])
    for graph in (
        lambda: fn.sampletrack.reader(st.Dataset(**data), **options),
        lambda: fn.sampletrack.numpy_reader(**data, **options),
        lambda: ops.sampletrack.NumpyReader(**data, **options)(),
    ):
        x, label = (one.as_array() for one in build(graph, 4).run())
        assert x.tolist() == [[2], [22], [12], [32]]
        np.testing.assert_array_equal(label, np.array([0, 0, 1, 1]), strict=True)


def test_wide_and_odd_labels_reach_the_operator():
    np.save("a.npy", 0)
    for labels, numbers in [([2**40, -1], [2**40, -1]), (["é", "\udce9"], [0, 1])]:

        def graph(x=labels):
            return fn.sampletrack.numpy_reader(files=["a.npy"] * 2, labels=x, shuffle=False)

        assert build(graph, 2).run()[1].as_array().tolist() == numbers


def test_in_a_pipeline_with_conditionals():
    files()

    @pipeline_def(batch_size=SIZE, num_threads=1, device_id=None, enable_conditionals=True)
    def pipe():
        _, label = fn.sampletrack.reader(st.Dataset.from_files("data"), shuffle=False)
        _, same = fn.sampletrack.file_reader(file_root="data")
        if label[0] > 0:  # noqa: SIM108
            result = label + same
        else:
            result = label - 1
        return result

    assert pipe().run()[0].as_array().ravel().tolist() == [-1] * 4 + [2] * 4 + [4] * 3


def test_direct_reads(dataset):
    def read(**options):
        return epoch(lambda: fn.sampletrack.reader(dataset, seed=1, **options))

    assert read(use_o_direct=True) == read()


def test_refusals():
    dataset = files()
    with pytest.raises(ValueError, match=r"fn\.sampletrack\.reader needs a seed"):
        fn.sampletrack.reader(dataset)
    with pytest.raises(TypeError, match=r"expected an st\.Dataset"):
        fn.sampletrack.reader("data", seed=1)
    with pytest.raises(TypeError, match="has no argument files"):
        fn.sampletrack.reader(dataset, seed=1, files=["0/00.jpg"])
    with pytest.raises(IndexError, match="field 2 is out of range"):
        dataset.shapes(2)


@pytest.mark.parametrize(
    ("make", "reopen", "fingerprint"),
    [
        (files, st.Dataset.from_files, "01d764dcc2ab477f"),
        (webdataset, lambda root: st.Dataset.from_webdataset(root, "cls"), "e5960fe8b6dfc0e8"),
    ],
)
def test_a_fingerprint_never_changes_and_survives_a_move(make, reopen, fingerprint):
    assert make().fingerprint == fingerprint
    assert reopen(os.path.abspath(shutil.move("data", "moved"))).fingerprint == fingerprint


def test_a_table_fits_a_dataset_that_gained_fields_or_labels():
    for name in ("a_x", "a_y", "b_x", "b_y"):
        np.save(f"{name}.npy", 1)

    def track(table, outputs, **arguments):
        def graph():
            return fn.sampletrack.numpy_reader(file_root=".", seed=0, **arguments)

        return st.Iterator(build(graph), list("xyz")[:outputs], track=table)

    table, fresh = (st.SampleWeights(2, device="cpu") for _ in range(2))
    track(table, 1, fields="*_x.npy")
    track(table, 2, fields="*_x.npy", files=["a_x.npy", "b_x.npy"], labels=[1, 2])
    track(table, 2, fields=["*_x.npy", "*_y.npy"])
    track(table, 1, fields="*_x.npy")
    track(fresh, 2, fields=["*_x.npy", "*_y.npy"])
    fresh.load_state_dict(table.state_dict())
    with pytest.raises(ValueError, match="belongs to the dataset with fingerprint"):
        track(table, 2, fields=["*_y.npy", "*_x.npy"])
