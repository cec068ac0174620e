"""Samples of varying shape take the fast path, and whatever it must turn down is still right."""

import numpy as np
import pytest
from support.media import write_files, write_tar
from support.pipelines import assert_same, python

import dali_sampletrack as st
from dali_sampletrack._base.binding import native
from dali_sampletrack._reader.reader import source_of

COUNT = 24


def arrays(dtype="<i2", scale=1):
    rng = np.random.default_rng(0)
    return [rng.integers(0, 99, (1 + i * scale, 3)).astype(dtype) for i in range(COUNT)]


def save(folder, samples):
    folder.mkdir(exist_ok=True)
    for i, sample in enumerate(samples):
        np.save(folder / f"{i:02}.npy", sample)
    return st.Dataset(folder)


def read(dataset, expected, fields=1, **arguments):
    """Returns how many batches of the first field each path served."""
    reader = st.Reader(dataset, batch_size=4, seed=1, **arguments)
    for b in st.Iterator(reader, ["x", "y"][:fields], pad=["x"]).steps(len(expected) // 2):
        for padded, shape, index in zip(b["x"], b["x_shape"], b["index"], strict=True):
            assert_same(padded[tuple(map(slice, shape))], expected[index])
    counts = source_of(reader).reader.path_counts()[0]
    return counts.fast, counts.general


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize("scale", [1, 3000])
@pytest.mark.parametrize("kind", ["files", "complex", "pack", "joined", "encoded", "tar"])
def test_it_serves_every_batch(tmp_path, kind, scale, cached):
    samples = arrays("c8" if kind == "complex" else "<i2", scale)
    dataset = save(tmp_path / "files", samples)
    if kind in ("pack", "joined"):
        st.pack(({"x": sample} for sample in samples), tmp_path / "pack")
        packed = st.Dataset(tmp_path / "pack", fields=["x.npy"])
        dataset = packed if kind == "pack" else st.Dataset.concat([dataset, packed])
        samples *= len(dataset) // COUNT
    if kind in ("encoded", "tar"):
        samples = [sample.view("u1").ravel() for sample in samples]
        blobs = {f"a/{i:02}.jpg": sample.tobytes() for i, sample in enumerate(samples)}
        write_files(tmp_path / "photos", blobs)
        tars = [write_tar(tmp_path / f"{i}.tar", list(blobs.items())[i : i + 12]) for i in (0, 12)]
        photos = st.Dataset.from_files(tmp_path / "photos")
        dataset = photos if kind == "encoded" else st.Dataset.from_webdataset(tars, ["jpg"])
    cache = {"cache": tmp_path / "cache"} if cached else {}
    assert read(dataset, samples, 1 + (kind == "encoded"), **cache) == (len(samples) // 2, 0)


ODD = {
    "Fortran order": lambda path, x: np.save(path, np.asfortranarray(x)),
    "big-endian": lambda path, x: np.save(path, x.astype(">i2")),
    "bytes after the data": lambda path, x: path.write_bytes(path.read_bytes() + bytes(6)),
    "another spelling": lambda path, x: path.write_bytes(
        path.read_bytes().replace(b"(14, 3), }", b"(14,3)  } ")
    ),
    "an archive": lambda path, x: np.savez_compressed(path.open("wb"), x),
}


@pytest.mark.parametrize("odd", ODD)
def test_one_odd_file_is_left_to_the_general_path(tmp_path, odd):
    dataset = save(tmp_path, samples := arrays())
    ODD[odd](tmp_path / "13.npy", samples[13])
    fast, general = read(dataset, samples)
    assert fast > 0 and general > 0


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"(14, 3)", b"(15, 3)", "truncated"),
        (b"(14, 3)", b"(42,)  ", "one number of dimensions"),
        (b"(14, 3), }", b"(14, 3), ]", "header"),
        (b"<i2", b"<u2", "one dtype"),
    ],
)
def test_a_header_that_does_not_fit_is_an_error(tmp_path, old, new, cause):
    dataset = save(tmp_path, samples := arrays())
    (tmp_path / "13.npy").write_bytes((tmp_path / "13.npy").read_bytes().replace(old, new))
    with pytest.raises(RuntimeError, match=rf"13\.npy \(sample 13\).*{cause}"):
        read(dataset, samples)


@pytest.mark.parametrize("library", ["", "missing.so"])
def test_deflated_files_with_libdeflate_and_without(tmp_path, library):
    assert native.has_libdeflate(), "the tests need it; see CONTRIBUTING.md"
    program = f"""
import numpy as np, pathlib, pytest, dali_sampletrack as st
from dali_sampletrack._base.binding import native
assert native.has_libdeflate() == {not library}
samples = [np.random.default_rng(0).integers(0, 9, size) for size in (0, 5, 9000, 200_000)]
for i, sample in enumerate(samples):
    np.savez_compressed(f"{{i}}.npz", x=sample)
dataset = st.Dataset(".", fields=["*.npz:x"])
assert all(np.array_equal(dataset[i], sample) for i, sample in enumerate(samples))
for i in (2, 3):
    contents = bytearray(pathlib.Path(f"{{i}}.npz").read_bytes())
    contents[contents.rindex(b"PK\\1\\2") + 16] ^= 1
    pathlib.Path(f"{{i}}.npz").write_bytes(contents)
    with pytest.raises(RuntimeError, match="the checksum does not match"):
        dataset[i]
"""
    python("-c", program, cwd=tmp_path, env={"SAMPLETRACK_LIBDEFLATE": library})


@pytest.mark.parametrize("save_as", [np.save, np.savez, np.savez_compressed])
@pytest.mark.parametrize("rows", [0, 2, 14, 9000])
def test_a_file_that_is_replaced_after_an_epoch(tmp_path, save_as, rows):
    """The arrays' sizes are remembered by then, and the archives are taken to have one shape."""
    samples = arrays(scale=1 if save_as is np.save else 0)
    suffix = ".npy" if save_as is np.save else ".npz"
    for i, sample in enumerate(samples):
        save_as(tmp_path / f"{i:02}{suffix}", sample)
    reader = st.Reader(st.Dataset(tmp_path, file_filter=f"*{suffix}"), batch_size=4, seed=1)
    loader = st.Iterator(reader, ["x"], pad=["x"])
    list(loader)
    assert source_of(reader).reader.path_counts()[0].general == 0
    samples[13] = np.full((rows, 3), 7, "<i2")
    save_as(tmp_path / f".new{suffix}", samples[13])
    (tmp_path / f".new{suffix}").replace(tmp_path / f"13{suffix}")
    loader.set_epoch(5)  # This drops what was read ahead.
    for b in loader.steps(18):
        for padded, shape, index in zip(b["x"], b["x_shape"], b["index"], strict=True):
            assert_same(padded[tuple(map(slice, shape))], samples[index])


@pytest.mark.parametrize("growth", [-1, 0, 5])
def test_encoded_files_that_are_all_rewritten_stay_on_the_fast_path(tmp_path, growth):
    def write(first, more):
        blobs = [bytes([first + i]) * (9 + i + more) for i in range(COUNT)]
        write_files(tmp_path / "new", {f"{i:02}.jpg": blob for i, blob in enumerate(blobs)})
        for path in (tmp_path / "new").iterdir():
            path.replace(tmp_path / "photos/a" / path.name)
        return blobs

    (tmp_path / "photos/a").mkdir(parents=True)
    write(0, 0)
    reader = st.Reader(st.Dataset.from_files(tmp_path / "photos"), batch_size=4, seed=1)
    loader = st.Iterator(reader, ["x", "y"], pad=["x"])
    list(loader)
    blobs = write(100, growth)
    loader.set_epoch(5)
    for b in loader:
        for padded, (size,), index in zip(b["x"], b["x_shape"], b["index"], strict=True):
            assert padded[:size].tobytes() == blobs[index]
    assert source_of(reader).reader.path_counts()[0].fast >= 10
