"""The iterator: from sources of batches to epochs of framework batches."""

from .iterator import Iterator

__all__ = ["Iterator"]
