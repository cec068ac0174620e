"""Zarr as zarr reads it."""

import json
import os
import shutil
import zipfile
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import zarr
from support.decoded import assert_holds, loader_of, overwrite, samples_in
from zarr import codecs

import dali_sampletrack as st

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")

FRAMES = np.random.default_rng(0).integers(1, 999, (23, 5, 6)).astype("i4")
ROWS, TILES = (4, 5, 6), (4, 2, 3)
TWO = {"zarr_format": 2}
AT_THE_START = {"shape": (8, 4, 6), "index_location": "start"}
LAYOUTS = {
    "3 raw": {"compressors": None},
    "3 raw tiles": {"compressors": None, "chunks": TILES},
    "3 zstd": {},
    "3 zstd tiles": {"chunks": (4, 2, 4)},
    "2 zstd fortran": {**TWO, "order": "F", "compressors": numcodecs.Zstd()},
    "2 zstd big-endian": {**TWO, "dtype": ">i4", "compressors": numcodecs.Zstd()},
    "3 gzip": {"compressors": [codecs.GzipCodec(), codecs.Crc32cCodec()]},
    "3 blosc": {"compressors": codecs.BloscCodec(), "chunks": TILES},
    "3 big-endian": {"serializer": codecs.BytesCodec(endian="big"), "compressors": None},
    "3 transposed": {"filters": codecs.TransposeCodec(order=(1, 2, 0)), "chunks": TILES},
    "3 delta": {
        "filters": codecs.numcodecs.Delta(dtype="i4"),
        "compressors": codecs.numcodecs.LZ4(),
    },
    "3 dotted": {"chunk_key_encoding": {"name": "default", "separator": "."}},
    "3 old keys": {"chunk_key_encoding": {"name": "v2"}},
    "3 shards": {"shards": (12, 5, 6)},
    "3 raw shards": {"shards": AT_THE_START, "chunks": TILES, "compressors": None},
    "2 raw": {**TWO, "compressors": None},
    "2 blosc": {**TWO, "compressors": numcodecs.Blosc(), "chunks": TILES},
    "2 fortran": {**TWO, "order": "F", "compressors": None, "chunks": TILES},
    "2 big-endian": {**TWO, "dtype": ">i4"},
    "2 delta": {
        **TWO,
        "filters": numcodecs.Delta("i4"),
        "compressors": numcodecs.Zlib(),
        "order": "F",
    },
    "2 nested": {**TWO, "chunk_key_encoding": {"name": "v2", "separator": "/"}},
}


def write(path="a.zarr", values=FRAMES, **options):
    options = {"chunks": (4, *values.shape[1:]), "dtype": values.dtype, **options}
    array = zarr.create_array(path, shape=values.shape, **options)
    array[...] = values
    return array


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_windows_and_missing_chunks(layout):
    array = write(fill_value=7, **LAYOUTS[layout])
    array[4:8], array[12:, :2, :3], array[16:] = 7, 7, 7
    expected = array[...]
    assert_holds(st.Dataset(".", fields=["a.zarr"]), expected)
    windows = [expected[start : start + 6] for start in range(0, 18, 3)]
    assert_holds(st.Dataset(".", fields=["a.zarr"], window=6, stride=3), windows)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.filterwarnings("ignore:The data type")
def test_types(version):
    arrays = {
        "flag": FRAMES % 2 == 0,
        "wave": FRAMES * np.complex64(1 - 1j),
        "time": FRAMES.astype("M8[s]"),
        "half": np.where(FRAMES < 500, np.nan, FRAMES).astype("f2"),
        "fixed": np.array([f"é{i}" for i in range(23)]),
        "free": np.array(["é" * i for i in range(23)], np.dtypes.StringDType()),
    }
    for name, values in arrays.items():
        write("a.zarr", values, name=f"g/{name}", zarr_format=version)
    dataset = st.Dataset(".", fields=[f"a.zarr:g/{name}" for name in arrays])
    assert dataset.field_names == list(arrays)
    assert_holds(dataset, *(one.tolist() if one.ndim == 1 else one for one in arrays.values()))


def test_a_store_for_each_sample():
    for name, rows in {"b/1": 3, "a": 9}.items():
        write(f"cases/{name}.zarr", FRAMES[:rows], name="image", chunks=TILES)
        zarr.create_array(f"cases/{name}.zarr", name="age", data=np.array(rows))
        np.save(f"cases/{name}.npy", -rows)
    dataset = st.Dataset("cases", fields=["*.zarr:image", "*.zarr:age", "*.npy"])
    assert_holds(dataset, [FRAMES[:9], FRAMES[:3]], [9, 3], [-9, -3])
    assert dataset.source_info(1) == "b/1.zarr"
    rows = st.Dataset("cases", fields=["*.zarr/image"], rows=True)
    assert_holds(rows, [*FRAMES[:9], *FRAMES[:3]])


@pytest.mark.parametrize("layout", ["3 raw", "3 shards", "2 blosc"])
def test_a_zipped_store(layout):
    write(**LAYOUTS[layout])
    with zipfile.ZipFile("stored.zarr.zip", "w") as archive:
        for path in Path("a.zarr").rglob("*"):
            archive.write(path)
    assert_holds(st.Dataset(".", fields=["stored.zarr.zip"]), FRAMES)
    shutil.make_archive("deflated.zarr", "zip", "a.zarr")
    if layout == "3 shards":
        with pytest.raises(RuntimeError, match="unzip the store"):
            st.Dataset(".", fields=["deflated.zarr.zip"])
    else:
        assert_holds(st.Dataset(".", fields=["deflated.zarr.zip"]), FRAMES)


def test_nested_chunks_that_are_not_declared():
    write(**LAYOUTS["2 nested"])
    metadata = json.loads(Path("a.zarr/.zarray").read_text())
    Path("a.zarr/.zarray").write_text(json.dumps({**metadata, "dimension_separator": "."}))
    with pytest.raises(RuntimeError, match=r"a.zarr: its chunk 0/0/0 has another separator"):
        st.Dataset(".", fields=["a.zarr"])
    del metadata["dimension_separator"]
    Path("a.zarr/.zarray").write_text(json.dumps(metadata))
    assert_holds(st.Dataset(".", fields=["a.zarr"]), FRAMES)


@pytest.mark.parametrize("version", [2, 3])
def test_consolidated_metadata_that_is_out_of_date(version):
    array = write(values=FRAMES[:8], name="x", zarr_format=version)
    zarr.consolidate_metadata("a.zarr")
    array.append(FRAMES[8:])
    assert_holds(st.Dataset(".", fields=["a.zarr:x"]), FRAMES)


@pytest.mark.parametrize("layout", ["3 raw", "3 zstd", "3 gzip", "3 big-endian"])
@pytest.mark.parametrize("damage", ["cut", "gone", "another's"])
def test_a_damaged_chunk(layout, damage, warned):
    write(**LAYOUTS[layout])
    write("b.zarr", FRAMES[:, :2], **LAYOUTS[layout])
    if damage == "cut":
        os.truncate("a.zarr/c/2/0/0", 40)
    if damage == "another's":
        shutil.copy("b.zarr/c/2/0/0", "a.zarr/c/2/0/0")
    dataset = st.Dataset(".", fields=["a.zarr"])
    if damage == "gone":
        os.remove("a.zarr/c/2/0/0")
    with pytest.raises(RuntimeError, match=r"a.zarr\[9\].*(chunk|no file a.zarr/c/2/0/0)"):
        dataset[9]
    assert sorted(samples_in(loader_of(dataset, on_error="mask"))) == [*range(8), *range(12, 23)]
    assert "a.zarr[" in warned()


def test_only_the_last_zstd_chunk_needs_python(monkeypatch):
    write()
    dataset = st.Dataset(".", fields=["a.zarr"])
    monkeypatch.delattr("dali_sampletrack._formats.chunks.zarr_codecs.Pipeline.__call__")
    np.testing.assert_array_equal([dataset[i] for i in range(20)], FRAMES[:20])
    with pytest.raises(RuntimeError, match="not callable"):
        dataset[20]


def test_a_store_that_is_rewritten():
    array = write()
    dataset = st.Dataset(".", fields=["a.zarr"])
    array[...] = 1
    with pytest.raises(RuntimeError, match=r"a.zarr/c/0/0/0 has changed since"):
        dataset[0]


def test_a_damaged_shard_index(warned):
    write(**LAYOUTS["3 shards"])
    overwrite("a.zarr/c/1/0/0", os.path.getsize("a.zarr/c/1/0/0") - 12, b"\1\2")
    found = samples_in(loader_of(st.Dataset(".", fields=["a.zarr"]), on_error="mask"))
    assert sorted(found) == [*range(12)]
    assert "the index of its shard a.zarr/c/1/0/0 is damaged" in warned()


def test_bfloat16_is_its_bits():
    write(values=FRAMES.astype("u2"), fill_value=0)
    metadata = json.loads(Path("a.zarr/zarr.json").read_text())
    metadata.update(data_type="bfloat16", fill_value=1.0)
    Path("a.zarr/zarr.json").write_text(json.dumps(metadata))
    os.remove("a.zarr/c/0/0/0")
    assert_holds(st.Dataset(".", fields=["a.zarr"]), [*np.full((4, 5, 6), 0x3F80), *FRAMES[4:]])


def test_a_list_names_stores_and_their_labels():
    write("a.zarr", FRAMES[:2])
    write("b.zarr", FRAMES[:3])
    Path("cases.csv").write_text("file,label\nb.zarr,1\na.zarr,0\n")
    dataset = st.Dataset(file_list="cases.csv", columns=["file", "label"], fields=["*.zarr"])
    assert_holds(dataset, [FRAMES[:3], FRAMES[:2]], [1, 0])


def test_absurd_sizes_are_refused():
    zarr.create_array("big.zarr", shape=(1 << 20, 1 << 20), chunks=(1 << 20, 1 << 20), dtype="f4")
    with pytest.raises(RuntimeError, match=r"big.zarr: a chunk .* claims to decode to 4,398"):
        st.Dataset(".", fields=["big.zarr"])
    zarr.create_array("many.zarr", shape=(1 << 40,), chunks=(1,), dtype="f4")
    with pytest.raises(RuntimeError, match=r"many.zarr: it has 1,099,511,627,776 chunks"):
        st.Dataset(".", fields=["many.zarr"])
    write()
    Path("a.zarr/c/0/0/0").write_bytes(b"\x28\xb5\x2f\xfd\xe0" + (1 << 40).to_bytes(8, "little"))
    with pytest.raises(RuntimeError, match=r"a.zarr\[0\].*claims to decode to 1,099"):
        st.Dataset(".", fields=["a.zarr"])[0]
    write("text.zarr", np.array(["a"], np.dtypes.StringDType()), compressors=None)
    overwrite("text.zarr/c/0", 0, b"\xff\xff\xff\x7f")
    with pytest.raises(RuntimeError, match=r"text.zarr\[0\].*claims to hold 2,147"):
        st.Dataset(".", fields=["text.zarr"])[0]


def test_an_array_with_no_chunks_is_warned_of():
    zarr.create_array("a.zarr", shape=(3,), dtype="f4", fill_value=2)
    with pytest.warns(UserWarning, match="no chunk at all"):
        assert_holds(st.Dataset(".", fields=["a.zarr"]), [2, 2, 2])
