"""Zarr's formats 2 and 3. It goes by each array's own metadata, since a consolidated copy of
that may be out of date."""

from __future__ import annotations

import base64
import json
import math
import os
import re
import struct
import threading
import warnings
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.binding import native
from ..._base.notices import warn
from ..._base.overlap import overlapped
from ..._base.store import Store
from ..units import Codec, Kind, library
from .array import Chunks, Container, Header, grid_of, part_of, region_of
from .zarr_codecs import Pipeline, named
from .zarr_keys import FolderKeys, Place, ZipKeys, unzipped

_DEEPEST_GROUP = 32
_opening = threading.Lock()


class _Metadata(NamedTuple):
    text: bytes
    members: Mapping[str, Any]
    dtype: np.dtype[Any]
    fill: Any


class ZarrStore(Container):
    def __init__(self, store: Store, name: str, is_zipped: bool) -> None:
        self._title = os.path.join(store.location, name)
        self._keys = ZipKeys(store, name) if is_zipped else FolderKeys(store, name)

    def headers(self) -> dict[str, Header]:
        return dict(sorted(self._walk("")))

    def _walk(self, folder: str) -> Iterator[tuple[str, Header]]:
        if own := self._metadata(folder):
            yield folder.rstrip("/"), Header(tuple(own.members["shape"]), own.dtype)
        elif folder.count("/") < _DEEPEST_GROUP:
            for inner in self._keys.folders_in(folder):
                yield from self._walk(folder + inner)

    def _metadata(self, folder: str) -> _Metadata | None:
        for key in ("zarr.json", ".zarray"):
            if (text := self._keys.read(folder + key)) is not None:
                return _parsed(key, text)
        return None

    def chunks(self, path: str) -> Chunks | None:
        folder = f"{path.strip('/')}/".lstrip("/")
        if (own := self._metadata(folder)) is None:
            return None
        members, shape = own.members, tuple(own.members["shape"])
        sharding: Mapping[str, Any] = {}
        if members["zarr_format"] == 2:
            decode, outer = Pipeline.of_format_2(own.dtype, members), tuple(members["chunks"])
            chunk, separator, prefix = outer, members.get("dimension_separator"), ""
            attributes = _attributes_2(self._keys.read(folder + ".zattrs"), own)
        else:
            chunk = outer = tuple(members["chunk_grid"]["configuration"]["chunk_shape"])
            codecs = members["codecs"]
            if len(codecs) == 1 and named(codecs[0])[0] == "sharding_indexed":
                sharding = named(codecs[0])[1]
                chunk, codecs = tuple(sharding["chunk_shape"]), sharding["codecs"]
            decode, attributes = Pipeline.of_format_3(own.dtype, chunk, codecs), _attributes_3(own)
            encoding, settings = named(members["chunk_key_encoding"])
            prefix = "c" * (encoding == "default")
            separator = settings.get("separator", "/" if prefix else ".")
        grid = grid_of(shape, chunk, own.dtype.itemsize)
        found = _by_position(self._keys.below(folder), grid_of(shape, outer, 0), prefix, separator)
        if not found and math.prod(shape):
            warn(f"{self._title}:{path} has no chunk at all, so every value is its fill value")
        files = list(dict.fromkeys(place.file for place in found.values()))
        numbers = {name: number for number, name in enumerate(files)}
        kind = Kind.RAW if decode.is_raw else Kind.CODED
        places = np.zeros((*grid, 4), np.int64)
        places[..., 0] = Kind.MADE
        deflated: dict[int, Place] = {}
        faults: dict[tuple[int, ...], str] = {}
        if sharding:
            each = grid_of(outer, chunk, 0)
            indexes = overlapped(partial(self._shard_index, sharding, each), found.values())
            for (position, place), index in zip(found.items(), indexes, strict=True):
                if isinstance(index, str):
                    faults[position] = index
                    continue
                corner = [count * at for count, at in zip(each, position, strict=True)]
                rows = part_of(
                    places, [slice(at, at + n) for at, n in zip(corner, each, strict=True)]
                )
                index = part_of(index, map(slice, rows.shape[:-1]))
                rows[..., 0] = np.where(index[..., 1] < 0, Kind.MADE, kind)
                rows[..., 1], rows[..., 2:] = numbers[place.file], index
        for position, place in () if sharding else found.items():
            places[position] = (
                Kind.CODED if place.inflated else kind,
                numbers[place.file],
                *place[1:3],
            )
            if place.inflated:
                deflated[int(np.ravel_multi_index(position, grid)) if grid else 0] = place

        def read(number: int, data: Any) -> NDArray[Any]:
            if data is None:
                starts = zip(region_of(number, shape, chunk), outer, strict=True)
                if cause := faults.get(tuple(one.start // extent for one, extent in starts)):
                    raise ValueError(cause)
                return np.full(chunk, own.fill, decode.dtype)
            return decode(unzipped(data, deflated[number]) if number in deflated else data)

        return Chunks(
            *(shape, decode.dtype, chunk, attributes, files, places.reshape(-1, 4), read),
            *(own.text.decode(), decode.is_compressed, Codec.OTHER if deflated else decode.codec),
        )

    def _shard_index(
        self, sharding: Mapping[str, Any], each: tuple[int, ...], place: Place
    ) -> NDArray[np.int64] | str:
        """Each chunk's offset and size in the file, or -1 for a missing one; or the fault."""
        if place.inflated:
            raise ValueError("its shards are deflated in the archive; unzip the store")
        codecs = sharding["index_codecs"]
        size = 16 * math.prod(each) + 4 * [named(one)[0] for one in codecs].count("crc32c")
        file = native.File(self._keys.store.native, os.fsencode(place.file))
        held = file.size if place.size < 0 else place.size
        start = 0 if sharding.get("index_location") == "start" else max(0, held - size)
        try:
            data = file.read(place.offset + start, min(size, held))
            index = Pipeline.of_format_3(np.dtype("i8"), (*each, 2), codecs)(data).astype(np.int64)
            is_there = (index != -1).any(axis=-1)
            if (index[is_there] < 0).any() or (index[is_there].sum(-1, float) > held).any():
                raise ValueError("it leads outside the shard")
        except native.StoreError:
            raise
        except (ValueError, RuntimeError) as error:
            return f"the index of its shard {place.file} is damaged: {error}"
        index[..., 0] += np.where(is_there, place.offset, 0)
        return index


@lru_cache(64)
def _parsed(key: str, text: bytes) -> _Metadata | None:
    """None for a group's."""
    members = json.loads(text)
    if members.get("node_type") == "group":
        return None
    without_notes = json.dumps({**members, "attributes": None})
    if re.search(r'(?i)"(id|name)": "(numcodecs\.)?pickle"', without_notes):
        raise ValueError("it is pickled, and pickles are never loaded")
    if members.get(name := "dtype" if key == ".zarray" else "data_type") == "bfloat16":
        fill, bits = str(members["fill_value"] or 0), "<u2" if key == ".zarray" else "uint16"
        number = int(fill, 16) if fill.startswith("0x") else int(np.float32(fill).view("u4")) >> 16
        return _parsed(key, json.dumps({**members, name: bits, "fill_value": number}).encode())
    zarr = library("zarr", "zarr")
    is_new = not zarr.__version__.startswith("2.")
    data = library("zarr.buffer", "zarr").cpu.Buffer.from_bytes(text) if is_new else text
    with _opening, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are meant for whoever writes such an array.
        array = zarr.open_array({key: data}, mode="r")
    dtype = np.dtype(object) if array.dtype.kind == "T" else array.dtype
    usual = b"" if dtype.hasobject else np.zeros((), dtype)
    return _Metadata(text, members, dtype, usual if array.fill_value is None else array.fill_value)


def _attributes_2(text: bytes | None, own: _Metadata) -> dict[str, Any]:
    """xarray keeps _FillValue as the array's fill value."""
    attributes: dict[str, Any] = json.loads(text or b"{}")
    if "_ARRAY_DIMENSIONS" in attributes and own.members.get("fill_value") is not None:
        attributes["_FillValue"] = own.fill
    return attributes


def _attributes_3(own: _Metadata) -> dict[str, Any]:
    """xarray keeps a float's _FillValue as the Base64 of a float64."""
    attributes = dict(own.members.get("attributes") or {})
    if own.dtype.kind == "f" and isinstance(fill := attributes.get("_FillValue"), str):
        (attributes["_FillValue"],) = struct.unpack("<d", base64.b64decode(fill))
    return attributes


def _by_position(
    keys: Mapping[str, Place], grid: tuple[int, ...], prefix: str, separator: str | None
) -> dict[tuple[int, ...], Place]:
    """Older writers nested their chunks in folders, and did not say so."""
    found: dict[tuple[int, ...], Place] = {}
    if not grid:
        return {(): keys[only]} if (only := prefix or "0") in keys else {}
    pattern = re.compile(f"{prefix}[./]" * bool(prefix) + "[./]".join([r"(\d+)"] * len(grid)))
    for key, place in keys.items():
        if not (match := pattern.fullmatch(key)):
            continue
        position = tuple(map(int, match.groups()))
        if position in found or (separator and set(key) & set("./") - {separator}):
            raise ValueError(f"its chunk {key} has another separator than the array says it has")
        if all(at < count for at, count in zip(position, grid, strict=True)):
            found[position] = place
    return found
