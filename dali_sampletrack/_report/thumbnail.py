"""Small PNG previews of image-like samples.

Axes of length 1 are ignored, and height and width must be at least 5. (H, W) is grey. With a first
or last axis of 3 or 4, the first three channels are colour, and with one of 2 the first is grey.
Any other (D, H, W) shows its middle slice. Colour uint8 keeps its values, and all else is stretched
from its minimum to its maximum.
"""

import base64
import struct
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .encoded import decode

_LONGEST_SIDE = 88
_SHORTEST_SIDE = 5


@dataclass(frozen=True)
class Thumbnail:
    uri: str
    enlarged: bool


def thumbnail(sample: NDArray[Any] | tuple[NDArray[Any], ...]) -> Thumbnail | None:
    """A preview of the sample's first image-like field, if it has one. It raises as `decode`."""
    for field in map(np.asarray, sample if isinstance(sample, tuple) else (sample,)):
        is_bytes = field.dtype == np.uint8 and field.ndim == 1
        decoded = decode(field, _LONGEST_SIDE) if is_bytes else None
        image = _as_image(field) if decoded is None else np.atleast_3d(decoded)
        if image is not None:
            pixels = _shrunk(image)
            if not (image.dtype == np.uint8 and image.shape[2] == 3):
                pixels = _stretched(pixels)
            png = base64.b64encode(_png(np.rint(pixels).astype(np.uint8))).decode()
            return Thumbnail(f"data:image/png;base64,{png}", max(image.shape) < _LONGEST_SIDE)
    return None


def _as_image(array: NDArray[Any]) -> NDArray[Any] | None:
    """A view of shape (height, width, 1 or 3)."""
    array = array.squeeze()
    if array.dtype.kind not in "biuf" or array.ndim not in (2, 3):
        return None
    if array.ndim == 2:
        array = array[:, :, None]
    elif array.shape[2] > 4:
        # Channels come first; or there are none, and the middle slice stands for the volume.
        channels = array if len(array) <= 4 else array[len(array) // 2][None]
        array = np.moveaxis(channels, 0, 2)
    if min(array.shape[:2]) < _SHORTEST_SIDE or array.size == 0:
        return None
    return array[:, :, : 3 if array.shape[2] >= 3 else 1]


def _shrunk(image: NDArray[Any]) -> NDArray[np.float64]:
    scale = min(1.0, _LONGEST_SIDE / max(image.shape[:2]))
    # A few pixels per output pixel are enough to average, however large the image is.
    sides = [max(round(side * scale), min(side, _LONGEST_SIDE // 4)) for side in image.shape[:2]]
    rows, columns = (max(1, old // (8 * new)) for old, new in zip(image.shape, sides, strict=False))
    pixels = image[::rows, ::columns].astype(np.float64)
    finite = np.isfinite(pixels)
    pixels[~finite] = pixels[finite].min() if finite.any() else 0
    for axis, side in enumerate(sides):
        edges = np.arange(side + 1) * pixels.shape[axis] // side
        widths = np.diff(edges)
        shares = pixels / np.expand_dims(np.repeat(widths, widths), (1 - axis, 2))
        pixels = np.add.reduceat(shares, edges[:-1], axis)
    return pixels


def _stretched(pixels: NDArray[np.float64]) -> NDArray[np.float64]:
    halves = pixels / 2  # so that the range of any finite values is finite
    low, span = float(halves.min()), float(halves.max() - halves.min())
    flat = span <= 1e-12 * abs(low)  # Averaging leaves rounding noise on a constant image.
    return np.full_like(pixels, 128) if flat else (halves - low) / span * 255


def _png(pixels: NDArray[np.uint8]) -> bytes:
    def chunk(kind: bytes, body: bytes) -> bytes:
        checksum = zlib.crc32(kind + body)
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", checksum)

    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, 2 if channels == 3 else 0, 0, 0, 0)
    unfiltered_rows = b"".join(b"\0" + row.tobytes() for row in pixels)
    body = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(unfiltered_rows, 9))
    return b"\x89PNG\r\n\x1a\n" + body + chunk(b"IEND", b"")
