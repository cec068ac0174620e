"""HDF5 files, which h5py describes. It holds one lock, so it decodes only what nothing else can."""

from __future__ import annotations

import math
import os
import zlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.binding import native
from ..._base.locations import is_url
from ..._base.notices import warn
from ..._base.signatures import TELLING_BYTES, why_not
from ..._base.store import Store
from ..units import Bytes, Codec, FileObject, Kind, as_bytes, library
from .array import Chunks, Container, Header, grid_of, part_of, region_of
from .cf import ATTRIBUTES

_MAGIC = b"\x89HDF\r\n\x1a\n"
_DEFLATE, _SHUFFLE, _FLETCHER = 1, 2, 3
_NAMED_LIKE_A_DIMENSION = "_nc4_non_coord_"
_NO_VARIABLE = b"This is a netCDF dimension but not a netCDF variable"
# An array with no chunks is decoded in runs of this size. The block order depends on it.
RUN_BYTES = 256 << 10


def is_hdf5(file: native.File) -> bool:
    """A block of the user's may come first, whose size is a power of two."""
    places = [0, *(1 << power for power in range(9, file.size.bit_length()))]
    return any(file.read(at, len(_MAGIC)).tobytes() == _MAGIC for at in places)


def run_of_rows(shape: tuple[int, ...], item_bytes: int) -> tuple[int, ...]:
    """The shape of a chunk that is one run of an array in C order."""
    chunk, room = [], max(1, RUN_BYTES // item_bytes)
    for extent in reversed(shape):
        chunk.append(max(1, min(extent, room)))
        room //= max(1, extent)
    # Whole rows, unless one is very large.
    row = tuple(max(1, extent) for extent in shape[1:])
    is_small = math.prod(row) * item_bytes <= 256 * RUN_BYTES
    return (chunk[-1], *row) if shape and is_small else tuple(reversed(chunk))


class Hdf5File(Container):
    def __init__(self, store: Store, name: str) -> None:
        self._name, file = name, native.File(store.native, os.fsencode(name))
        if not is_hdf5(file):
            start = file.read(0, TELLING_BYTES).tobytes()
            raise ValueError(why_not("an HDF5 file", start) or "it is no HDF5 file or Zarr store")
        self._h5py, self._size = library("h5py", "hdf5"), file.size
        where = name if is_url(name) else os.path.join(store.location, name)
        self._title, self._path = where, None if is_url(where) else os.path.abspath(where)
        #: What h5py has read of a bucket's file to describe it, and would read again to decode it.
        self._described: dict[tuple[int, int], Bytes] = {}
        self._root = _opened(self._path, file, self._described, True)

    def close(self) -> None:
        self._root.close()

    def headers(self) -> dict[str, Header]:
        found = sorted(self._walk(self._root, "", []), key=lambda one: one[0])
        return {path: Header(array.shape, array.dtype) for path, array in found}

    def _walk(self, node: Any, path: str, above: list[Any]) -> Iterator[tuple[str, Any]]:
        if node is None:
            warn(f"{self._title}:{path} is left out: it is a broken link")
        elif isinstance(node, self._h5py.Dataset):
            yield from [(path.replace(_NAMED_LIKE_A_DIMENSION, ""), node)] * (
                not _is_only_a_dimension(node)
            )
        elif isinstance(node, self._h5py.Group) and node not in above:  # Links can loop.
            for key in node:
                yield from self._walk(node.get(key), f"{path}/{key}".lstrip("/"), [*above, node])

    def chunks(self, path: str) -> Chunks | None:
        folder, slash, last = path.rpartition("/")
        if last and (hidden := folder + slash + _NAMED_LIKE_A_DIMENSION + last) in self._root:
            path = hidden
        array = self._root.get(path) if path else None
        if array is None and path and self._root.get(path, getlink=True):
            raise ValueError("it is a link that is broken, or that leads out of a bucket's file")
        if not isinstance(array, self._h5py.Dataset) or _is_only_a_dimension(array):
            return None
        if array.shape is None:
            raise ValueError("it holds nothing")
        shape, dtype, plist = _shape_in_netcdf(array), array.dtype, array.id.get_create_plist()
        filters = [plist.get_filter(number) for number in range(plist.get_nfilters())]
        for code, _, _, title in filters:
            self._require_filter(code, title)
        codes = [one[0] for one in filters]
        is_elsewhere = array.is_virtual or array.external or array.file != self._root
        if is_elsewhere:
            self._require_sources(array)
        stored = self._h5py.h5t.py_create(dtype, logical=True)
        is_bytes = not (is_elsewhere or dtype.hasobject) and array.id.get_type() == stored
        # NetCDF keeps text as letters, on an axis of their own.
        if dtype == "S1" and len(shape) == 2 and shape[1] and "DIMENSION_LIST" in array.attrs:
            shape, dtype, is_bytes = shape[:1], np.dtype(f"S{array.shape[1]}"), False
        item = max(16, self._size // max(1, array.size)) if dtype.hasobject else dtype.itemsize
        attributes = {name: array.attrs[name] for name in ATTRIBUTES if name in array.attrs}
        is_compressed = bool(set(codes) - {_SHUFFLE, _FLETCHER})
        own = partial(Chunks, shape, dtype, attributes=attributes, files=[self._name])
        own = partial(own, settings=path, is_compressed=is_compressed, object_bytes=item)
        if is_bytes and not array.chunks and (offset := array.id.get_offset()) is not None:
            places = np.array([[Kind.RAW, 0, offset, array.nbytes]])
            return own(shape, places=places, read=partial(_from_bytes, dtype, shape))
        has_chunks = array.chunks and not dtype.hasobject
        chunk = array.chunks[: len(shape)] if has_chunks else run_of_rows(shape, item)
        places = np.zeros((math.prod(grid_of(shape, chunk, item)), 4), np.int64)
        is_found = is_bytes and array.chunks and _lists_chunks_rightly(array)
        is_ours = codes in ([], [_DEFLATE], [_SHUFFLE], [_SHUFFLE, _DEFLATE])
        kind = Kind.CODED if codes else Kind.RAW
        if is_found and _find_chunks(array, shape, places, kind) and is_ours:
            read = partial(_decode, dtype, chunk, codes, array.fillvalue)
            codec = Codec.ZLIB if codes == [_DEFLATE] else Codec.OTHER
            return own(chunk, places=places, read=read, codec=codec)
        places[:, 0] = Kind.MADE if is_elsewhere else Kind.OPENED
        where = self._path if is_elsewhere else None
        read = partial(_read_with_h5py, where, self._described, path, shape, chunk)
        return own(chunk, places=places, read=read)

    def _require_filter(self, code: int, title: bytes) -> None:
        if not self._h5py.h5z.filter_avail(code):
            name = f"the filter {code} ({title.decode(errors='replace').split(';')[0]})"
            try:
                library("hdf5plugin", "hdf5")
            except ImportError as error:
                raise ImportError(f"it has {name}, and {error}") from None
            if not self._h5py.h5z.filter_avail(code):
                raise ValueError(f"it has {name}, which neither h5py nor hdf5plugin has")

    def _require_sources(self, array: Any) -> None:
        """HDF5 gives a virtual array's fill value for any source that it cannot find."""
        if self._path is None:
            raise ValueError("its values lie in other files, which HDF5 can only find on a disk")
        own = array.file.filename
        for source in array.virtual_sources() if array.is_virtual else ():
            if "%b" in source.file_name + source.dset_name:  # A pattern ends where its files do.
                continue
            name = own if source.file_name == "." else source.file_name.replace("%%", "%")
            folders = [os.path.dirname(own), "", *os.environ.get("HDF5_VDS_PREFIX", "").split(":")]
            ends = name, os.path.basename(name)
            places = (os.path.join(folder, end) for end in ends for folder in folders)
            if not (found := next(filter(os.path.isfile, places), None)):
                raise ValueError(f"it is virtual, and its source {name} is missing")
            with self._h5py.File(found, "r") as file:
                if not isinstance(file.get(source.dset_name), self._h5py.Dataset):
                    raise ValueError(
                        f"it is virtual, and needs the array {source.dset_name!r}, which {found} "
                        "does not have"
                    )


def _is_only_a_dimension(array: Any) -> bool:
    name = array.attrs.get("NAME")
    return isinstance(name, bytes) and name.startswith(_NO_VARIABLE)


def _shape_in_netcdf(array: Any) -> tuple[int, ...]:
    """An unlimited dimension is as long as its longest variable. The others end in fill values."""
    shape = list(array.shape)
    is_netcdf = "_NCProperties" in array.file.attrs or "_Netcdf4Coordinates" in array.attrs
    for axis, most in enumerate(array.maxshape if is_netcdf else ()):
        scales = [array] if array.is_scale and axis == 0 else array.dims[axis].values()
        for scale in scales if most is None else ():
            users = scale.attrs.get("REFERENCE_LIST", ())
            lengths = (array.file[user[0]].shape[user[1]] for user in users)
            shape[axis] = max(shape[axis], len(scale), *lengths)
    return tuple(shape)


def _lists_chunks_rightly(array: Any) -> bool:
    """HDF5's releases differ in whether a chunk's address counts a block of the user's. And some
    give the wrong place in the array, where that may grow along another axis than its first."""
    grows_inside = array.maxshape[1:] != array.shape[1:] and array.maxshape.count(None) < 2
    return not (array.file.userblock_size or grows_inside)


def _opened(path: str | None, file: Any, known: dict[tuple[int, int], Bytes], adds: bool) -> Any:
    def read_at(offset: int, count: int) -> Bytes:
        if (data := known.get((offset, count))) is None:
            data = file.read(offset, count)
        return known.setdefault((offset, count), data) if adds else data

    return library("h5py", "hdf5").File(path or FileObject(read_at, file.size), "r")


def _find_chunks(array: Any, shape: tuple[int, ...], places: NDArray[np.int64], kind: Kind) -> bool:
    """Whether they all lie in the array, and went through every filter."""
    found: list[Any] = []
    array.id.chunk_iter(found.append)
    places[:, 0] = Kind.MADE
    if not found:
        return True
    starts, masks, offsets, sizes = map(np.array, zip(*found, strict=True))
    if (starts >= shape).any():
        return False
    numbers = np.ravel_multi_index(
        tuple((starts // array.chunks).T), grid_of(shape, array.chunks, 0)
    )
    places[numbers, 0], places[numbers, 2], places[numbers, 3] = kind, offsets, sizes
    return not masks.any()


def _from_bytes(dtype: np.dtype[Any], chunk: tuple[int, ...], _: int, data: Bytes) -> NDArray[Any]:
    return data.view(dtype.base).reshape((*chunk, *dtype.shape))


def _decode(
    dtype: np.dtype[Any], chunk: tuple[int, ...], codes: list[int], fill: Any, _: int, data: Any
) -> NDArray[Any]:
    if data is None:
        return np.full(chunk, fill, dtype)
    size = math.prod(chunk) * dtype.itemsize
    if _DEFLATE in codes:
        data = _inflated(data, size)
    if len(data) != size:
        raise ValueError(f"it has {len(data)} bytes, not {size}")
    if _SHUFFLE in codes and dtype.itemsize > 1:
        planes, data = data.reshape(dtype.itemsize, -1), np.empty(size, np.uint8)
        for number, plane in enumerate(planes):
            data[number :: dtype.itemsize] = plane
    return _from_bytes(dtype, chunk, 0, data)


def _inflated(data: Bytes, size: int) -> Bytes:
    if (values := native.inflate(data, size)) is not None:
        return as_bytes(values)
    stream = zlib.decompressobj()
    values = as_bytes(stream.decompress(data.data, size + 1))
    if not stream.eof:
        raise ValueError("its deflated stream does not end where it should")
    return values


def _read_with_h5py(
    path: str | None,
    known: dict[tuple[int, int], Bytes],
    name: str,
    shape: tuple[int, ...],
    chunk: tuple[int, ...],
    number: int,
    file: Any,
) -> NDArray[Any]:
    region = region_of(number, shape, chunk)
    try:
        root = _opened(path, file, known, False)
    except OSError as error:  # It has opened before, so that is no fault of a sample.
        raise native.StoreError(f"{path or name}: h5py cannot open its file: {error}") from None
    with root:
        array = root[name]
        values = np.asarray(array[(*region, ...)])
        if len(shape) < array.ndim:
            values = values.view(f"S{array.shape[1]}")[:, 0]
        extents = tuple(one.stop - one.start for one in region)
        if values.shape[: len(shape)] == extents:
            return values
        padded = np.full(extents, b"" if values.dtype.hasobject else array.fillvalue, values.dtype)
        part_of(padded, map(slice, values.shape))[...] = values
        return padded
