"""The first bytes of a file, by which its kind is told."""

import os


def start_of(path: str, size: int = 1 << 16) -> bytes:
    """Empty unless it is a regular file that may be read."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return b""
    with open(path, "rb") as file:
        return file.read(size)
