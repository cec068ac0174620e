"""The iterator: from DALI pipelines to epochs of framework batches."""

from ._loader import Iterator

__all__ = ["Iterator"]
