"""From the codecs that a Zarr array lists to a decoder for its chunks. numcodecs has them all."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..units import Bytes, Codec, as_bytes, largest_block, library

_OWN_NAMES = ("gzip", "zstd", "blosc", "crc32c", "vlen-utf8", "vlen-bytes")
_CHECKSUMS = ("crc32c", "crc32", "adler32", "fletcher32", "jenkins_lookup3")
_FILTERS = ("delta", "fixedscaleoffset", "astype", "bitround", "quantize", "packbits")


class Pipeline:
    """`codecs` are numcodecs' settings, in the order in which they were applied."""

    def __init__(
        self,
        dtype: np.dtype[Any],
        chunk: tuple[int, ...],
        axes: Sequence[int],
        codecs: Sequence[Mapping[str, Any]],
    ) -> None:
        self.dtype, self._chunk, self._axes = dtype, chunk, tuple(axes)
        self._codecs = [_codec(settings) for settings in reversed(codecs)]
        self.is_compressed = any(one["id"] not in _CHECKSUMS for one in codecs)
        is_in_order = self._axes == tuple(range(len(chunk)))
        self.is_raw = is_in_order and not codecs
        only = codecs[0]["id"] if is_in_order and len(codecs) == 1 else ""
        self.codec = {"zstd": Codec.ZSTD, "zlib": Codec.ZLIB}.get(only, Codec.OTHER)
        # A filter may widen the values, and the sizes of objects are unknown.
        most = 16 * math.prod(chunk) * dtype.itemsize + (1 << 20)
        self._most_bytes = largest_block() if dtype.hasobject else min(most, largest_block())

    @classmethod
    def of_format_2(cls, dtype: np.dtype[Any], metadata: Mapping[str, Any]) -> Pipeline:
        chunk = tuple(metadata["chunks"])
        axes = range(len(chunk))[:: -1 if metadata["order"] == "F" else 1]
        codecs = [*(metadata.get("filters") or ()), metadata.get("compressor")]
        return cls(dtype, chunk, axes, [one for one in codecs if one])

    @classmethod
    def of_format_3(
        cls, dtype: np.dtype[Any], chunk: tuple[int, ...], listed: Sequence[Any]
    ) -> Pipeline:
        axes, codecs = list(range(len(chunk))), []
        for name, settings in map(named, listed):
            if name == "transpose":
                axes = [axes[axis] for axis in settings["order"]]
            elif name == "bytes":
                dtype = dtype.newbyteorder(">" if settings.get("endian") == "big" else "<")
            elif name.startswith("numcodecs."):
                codecs.append({**settings, "id": name.removeprefix("numcodecs.")})
            elif name in _OWN_NAMES:
                codecs.append({"id": name})
            else:
                raise ValueError(f"it has the codec {name!r} where that is not supported")
        is_reordered = axes != sorted(axes) or not dtype.isnative
        if is_reordered and (found := [one["id"] for one in codecs if one["id"] in _FILTERS]):
            raise ValueError(f"its filter {found[0]!r} is not supported beside a change of order")
        return cls(dtype, chunk, axes, codecs)

    def __call__(self, data: Any) -> NDArray[Any]:
        count = math.prod(self._chunk)
        for codec in self._codecs:
            if (size := _claimed_size(codec.codec_id, data)) > self._most_bytes:
                raise ValueError(f"it claims to decode to {size:,} bytes, so it is damaged")
            items = (
                int.from_bytes(as_bytes(data)[:4].tobytes(), "little")
                if "vlen" in codec.codec_id
                else count
            )
            if items != count:
                raise ValueError(f"it claims to hold {items:,} items, not {count:,}")
            data = codec.decode(data)
        if not self.dtype.hasobject:
            flat = as_bytes(data.reshape(-1, order="A") if isinstance(data, np.ndarray) else data)
            if len(flat) != count * self.dtype.itemsize:
                raise ValueError(f"it has {len(flat)} bytes, not {count * self.dtype.itemsize}")
            data = flat.view(self.dtype)
        values: NDArray[Any] = data.reshape([self._chunk[axis] for axis in self._axes])
        return values.transpose(np.argsort(self._axes)) if self._chunk else values


def named(entry: Any) -> tuple[str, Mapping[str, Any]]:
    """Of one of format 3's extensions, its name and its settings."""
    return (
        (entry, {}) if isinstance(entry, str) else (entry["name"], entry.get("configuration", {}))
    )


def _codec(settings: Mapping[str, Any]) -> Any:
    numcodecs = library("numcodecs", "zarr")
    try:
        return numcodecs.get_codec(dict(settings))
    except (ValueError, TypeError) as error:
        raise ValueError(f"numcodecs lacks its codec {settings.get('id')!r}: {error}") from None


def _claimed_size(codec: str, data: Any) -> int:
    """These allocate what their header says."""
    if codec not in ("zstd", "blosc", "lz4"):
        return 0
    head: Bytes = as_bytes(data)[:18]
    start, width = (4, 4) if codec == "blosc" else (0, 4)
    if codec == "zstd":
        flags = int(head[4]) if len(head) > 4 else 0
        start = 5 + (not flags & 0x20) + (0, 1, 2, 4)[flags & 3]
        width = (0, 0, 4, 8)[flags >> 6]
    return int.from_bytes(head[start : start + width].tobytes(), "little")
