"""Decodes a sample that is the bytes of an image file, with Pillow."""

import io
import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Pillow knows others, one of which it hands to Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "PPM", "JPEG2000", "WEBP", "GIF")
_SURE_SIGNS = (b"\xff\xd8\xff", b"\x89PNG")


class PillowMissing(Exception):
    pass


def decode(data: NDArray[np.uint8], longest_side: int) -> NDArray[Any] | None:
    """Its pixels, perhaps reduced, or None if it is no image. A damaged one is a ValueError."""
    is_image = data[:4].tobytes().startswith(_SURE_SIGNS)
    if not find_spec("PIL"):
        if is_image:
            raise PillowMissing
        return None
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with Image.open(io.BytesIO(data.tobytes()), formats=_FORMATS) as image:
                image.draft(None, (2 * longest_side, 2 * longest_side))
                upright = ImageOps.exif_transpose(image) or image
                is_deep = upright.mode.startswith(("I", "F"))
                return np.asarray(upright if is_deep else upright.convert("RGB"))
    except Exception as error:  # Its decoders raise many kinds.
        if is_image:
            cause = "" if isinstance(error, UnidentifiedImageError) else f": {error}"
            raise ValueError(f"the image cannot be decoded{cause}") from error
        return None
