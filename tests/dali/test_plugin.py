"""Loading the plugin, the seed guard, and the operator's arguments."""

import numpy as np
import pytest
from nvidia.dali import Pipeline, backend, fn, pipeline_def, plugin_manager
from support.pipelines import build, python, reader, samples, step, tracked

import dali_sampletrack as st


def test_import_loads_no_framework_and_no_native_code():
    code = """
import sys, dali_sampletrack
loaded = {name.partition(".")[0] for name in sys.modules}
print(loaded & {"nvidia", "cupy", "torch", "jax", "lightning", "jinja2", "tqdm"})
print("libsampletrack" in open("/proc/self/maps").read())
dali_sampletrack.order(3, 0)
print("nvidia" in sys.modules)
"""
    assert python("-c", code).stdout.split() == ["set()", "False", "False"]


def test_the_library_alone_gives_a_working_operator(numbered):
    code = f"""
import dali_sampletrack as st
from nvidia.dali import fn, pipeline_def, plugin_manager
plugin_manager.load_library(str(st.library_path()))
def first(pipeline_seed, **seed):
    graph = lambda: fn.sampletrack.numpy_reader(file_root="{numbered(49)}", **seed)
    pipe = pipeline_def(graph)(batch_size=9, num_threads=1, device_id=None, seed=pipeline_seed)
    return pipe.run()[0].as_array()[:, 0, 0].tolist()
assert first(1, seed=3) == first(2, seed=3) == st.order(49, 3)[:9].tolist()
assert first(1) == first(1) != first(2)
st.load_plugin()
first(1)
"""
    assert (
        "ValueError: fn.sampletrack.numpy_reader needs a seed"
        in python("-c", code, succeeds=False).stderr
    )


def test_the_guard_offers_both_ways_out_and_survives_later_loads(numbered):
    st.load_plugin()
    plugin_manager.load_library(str(st.library_path()))
    for arguments in (
        {},
        {"shuffle": True},
        {"shuffle_after_epoch": True},
        {"random_shuffle": True},
    ):
        with pytest.raises(ValueError, match=r"seed=.*shuffle=False"):
            fn.sampletrack.numpy_reader(file_root=numbered(10), **arguments)


def test_every_stock_argument_is_accepted():
    stock, ours = (
        set(backend.GetSchema(name).GetArgumentNames())
        for name in ("readers__Numpy", "sampletrack__NumpyReader")
    )
    assert len(stock) > 25 and stock <= ours


@pytest.mark.parametrize(
    ("arguments", "seed"),
    [
        ({"shuffle_after_epoch": True, "shuffle_after_epoch_seed": 5}, 5),
        ({"shuffle_after_epoch": True, "shuffle_after_epoch_seed": 5, "seed": 9}, 5),
        ({"random_shuffle": True, "seed": np.int64(5), "initial_fill": 3}, 5),
        ({"random_shuffle": False}, None),
        ({"shuffle_after_epoch": False, "seed": 5}, None),
        ({"seed": 5, "use_o_direct": True, "dont_use_mmap": True}, 5),
        ({"seed": 5, "cache_header_information": True, "lazy_init": True, "read_ahead": True}, 5),
        ({"seed": 5, "prefetch_queue_depth": 6, "stick_to_shard": True}, 5),
    ],
)
def test_stock_arguments(numbered, arguments, seed):
    pipeline = tracked(10, file_root=numbered(10), shuffle=None, **arguments)
    assert step(pipeline)[0] == list(range(10) if seed is None else st.order(10, seed))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seed": -1}, "seed must be from 0"),
        ({"seed": 1.5}, "seed must be an integer"),
        ({"shard_id": 2, "num_shards": 2}, "shard_id=2, num_shards=2"),
        ({"num_shards": 0}, "num_shards=0"),
        ({"num_shards": 11}, "num_shards=11 is more than the dataset's 10"),
        ({"num_shards": 3, "drop_last": True}, "10 samples and one global batch takes 12"),
        ({"seed": 1, "random_shuffle": True, "num_shards": 2}, "shuffle=True and the same seed"),
        ({"shuffle_after_epoch": True}, "contradicts"),
        ({"on_error": "skip"}, 'on_error must be "raise" or "mask"; got "skip"'),
        ({"gds": "yes"}, 'gds must be .* got "yes"'),
        ({"gds": "on"}, 'needs device="gpu"'),
        ({"file_root": None}, "give file_root, files or file_list"),
        ({"file_root": 5}, "file_root must be a string or a path"),
        ({"files": []}, "files is empty"),
        ({"files": {"a.npy"}}, "files is a set"),
        ({"files": ["a.npy"], "file_list": "a.txt"}, "not both"),
        ({"fields": []}, "fields is empty"),
        ({"fields": ["*/*.npy"]}, r"more than one \*"),
        ({"file_rot": "x"}, "file_rot"),
    ],
)
def test_bad_arguments(numbered, arguments, message):
    with pytest.raises((ValueError, TypeError, KeyError), match=message):
        reader(4, **{"file_root": numbered(10), **arguments}).run()


def test_it_works_in_a_pipeline_with_conditionals(numbered):
    @pipeline_def(batch_size=10, num_threads=1, device_id=None, enable_conditionals=True)
    def graph():
        x, index = fn.sampletrack.numpy_reader(file_root=numbered(10), seed=1, return_index=True)
        if index > 4:
            x = -x
        return x

    (batch,) = st.Iterator(graph(), ["x"])
    np.testing.assert_array_equal(
        batch["x"][:, 0, 0], np.where(batch["index"] > 4, -1, 1) * batch["index"]
    )


def test_a_serialized_pipeline_reads_the_same(numbered):
    serialized = reader(10, file_root=numbered(10), seed=1).serialize()
    (batch,) = st.Iterator(Pipeline.deserialize(serialized), ["x"])
    assert batch["x"][:, 0, 0].tolist() == batch["index"].tolist() == st.order(10, 1).tolist()


def test_two_readers_of_the_same_files_stay_two(numbered):
    def graph():
        return [fn.sampletrack.numpy_reader(file_root=numbered(10), seed=s) for s in (1, 1, 2)]

    firsts = [samples(output)[0][0, 0] for output in build(graph).run()]
    assert firsts == [st.order(10, seed)[0] for seed in (1, 1, 2)]
