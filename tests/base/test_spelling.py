"""A misspelt argument is answered with the nearest name."""

import pytest
from nvidia.dali import fn
from support.pipelines import build

import dali_sampletrack as st


@pytest.mark.parametrize(
    ("call", "meant"),
    [
        (lambda data: st.Reader(data, batch_size=1, seed=1, drop_lats=True), "drop_last"),
        (lambda data: st.Reader(data, batch_size=1, sead=1), "seed"),
        (lambda data: st.Reader(data, batchsize=1), "batch_size"),
        (lambda data: st.Iterator(None, "x", trak=None), "track"),
        (
            lambda data: st.Iterator(
                st.Reader(data, batch_size=1, seed=1), "x", framework="pytorch"
            ),
            "torch",
        ),
        (
            lambda data: build(lambda: fn.sampletrack.reader(data, seed=1, num_shard=2)),
            "num_shards",
        ),
        (lambda data: build(lambda: fn.sampletrack.numpy_reader(fileroot=".")), "file_root"),
        (
            lambda data: build(lambda: fn.sampletrack.file_reader(file_root=".", shufle=1)),
            "shuffle",
        ),
        (lambda data: st.Dataset(".", feilds=["x.npy"]), "fields"),
        (lambda data: st.Dataset.from_files(".", label="folder"), "labels"),
        (lambda data: st.SampleWeights(3, momentun=0.5), "momentum"),
        (lambda data: st.WeightedSampler([1], replace=False), "replacement"),
        (lambda data: st.Iterator(None, "x", padding="x"), "pad"),
        (lambda data: st.Dynamics(3).update([0], [[0, 1]], [0], vaild=[True]), "valid"),
        (lambda data: st.SampleTable(3).load_state_dict({}, strct=False), "strict"),
        (lambda data: st.order(3, 1, epochs=2), "epoch"),
    ],
)
def test_the_nearest_name_is_suggested(numbered, call, meant):
    with pytest.raises((TypeError, ValueError), match=f"; did you mean {meant}\\?"):
        call(st.Dataset(numbered(3)))
