"""The four kinds of samples. Each is one part of about 64 MB, which the datasets repeat."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

PLACES = {"warm": "Warm", "s3": "S3", "cold": "Cold"}
#: The tokens in a sequence, and the token that ends a document.
LENGTH, END = 2049, 0
ROW_VALUES, CHUNK_ROWS = 8192, 16
#: The cold data is copies of the part. The rest has this many links to each copy, which makes it
#: several times what any reader holds in memory.
LINKS = 8


@dataclass(frozen=True)
class Kind:
    name: str
    title: str
    part: int  # samples
    copies: int
    batch_size: int


KINDS = {
    kind.name: kind
    for kind in (
        Kind("images", "110 KB images", 600, 16, 64),
        Kind("documents", "Documents of 600 tokens", 25_000, 12, 256),
        Kind("sequences", "Sequences of 2,049 tokens", 16_000, 10, 64),
        Kind("rows", "32 KB rows in Zstd chunks", 2048, 12, 64),
    )
}


def label_of(number: int) -> int:
    return number % 10


def documents_of(tokens: NDArray[Any]) -> list[NDArray[Any]]:
    """The last is what follows the last document's end."""
    return np.split(tokens, np.flatnonzero(tokens == END) + 1)


@cache
def samples(kind: str) -> list[NDArray[Any]]:
    random, count = np.random.default_rng(0), KINDS[kind].part
    if kind == "images":  # Nobody decodes them, and noise compresses as little as JPEG does.
        sizes = random.integers(60_000, 160_001, count)
        return [np.frombuffer(random.bytes(size), np.uint8) for size in sizes]
    if kind == "documents":
        ends = np.cumsum(random.integers(300, 901, count))
        return np.split((50_000 ** random.random(ends[-1])).astype(np.int32), ends[:-1])  # Zipf
    if kind == "sequences":  # Of documents as long as web pages: the median is 365, the mean 600.
        tokens = random.integers(1, 50_000, count * LENGTH, np.uint16)
        ends = np.cumsum(random.lognormal(5.9, 1, 4 * count).astype(np.int64) + 1)
        tokens[[*ends[ends < len(tokens)] - 1, -1]] = END
        return list(tokens.reshape(count, LENGTH))
    return list(random.standard_normal((count, ROW_VALUES), np.float32).cumsum(axis=1).round(1))
