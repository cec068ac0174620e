"""Datasets in the shapes that real ones have, each with its samples' checksums."""

from __future__ import annotations

import io
import os
import shutil
import subprocess
import sys
import tarfile
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import dali_sampletrack as st

from .workloads import read_through

WINDOW, STRIDE = 1025, 1024
_SMALL_FILES, _LARGE_FILES = 50_000, 6_000


def checksum(*fields: Any) -> int:
    return zlib.crc32(b"".join(np.asarray(field).tobytes() for field in fields))


@dataclass(frozen=True)
class Data:
    name: str
    #: Fills a folder, and yields each sample's checksum.
    write: Callable[[Path], Iterator[int]]

    def create(self, data: Path) -> Path:
        folder = data / self.name
        if not sums_of(folder).exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            np.save(sums_of(folder), np.fromiter(self.write(folder), np.uint32))
            os.sync()
        return folder


def sums_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}-checksums.npy")


def warm(folder: Path) -> None:
    read_through(f"{home}/{name}" for home, _, names in os.walk(folder) for name in names)


def _pictures_of_varying_height() -> Iterator[Any]:
    """From 1.5 to 4.5 KB."""
    rng = np.random.default_rng(0)
    for height in rng.integers(16, 49, _SMALL_FILES):
        yield rng.integers(0, 256, (height, 32, 3), np.uint8)


def _varying(folder: Path) -> Iterator[int]:
    for index, sample in enumerate(_pictures_of_varying_height()):
        np.save(folder / f"{index:06}.npy", sample)
        yield checksum(sample)


def _packed(folder: Path) -> Iterator[int]:
    folder.rmdir()
    st.pack(({"x": sample} for sample in _pictures_of_varying_height()), folder)
    return map(checksum, _pictures_of_varying_height())


def _pairs(folder: Path) -> Iterator[int]:
    rng = np.random.default_rng(0)
    for index in range(_SMALL_FILES):
        sample, label = rng.integers(0, 256, (32, 32, 3), np.uint8), np.int64(index)
        np.save(folder / f"{index:06}_x.npy", sample)
        np.save(folder / f"{index:06}_y.npy", label)
        yield checksum(sample, label)
    time.sleep(60)  # The reader remembers no label whose file is younger than that.


def _photos() -> Iterator[bytes]:
    """JPEGs of 500 by 375 pixels and 60 to 160 KB. A comment tells each from the copies of it."""
    from PIL import Image

    rng, pictures = np.random.default_rng(0), []
    while len(pictures) < 200:
        scene = Image.fromarray(rng.integers(0, 256, (12, 16, 3), np.uint8)).resize((500, 375))
        grain = rng.normal(0, rng.uniform(3, 60), (375, 500, 1))
        saved = io.BytesIO()
        Image.fromarray(np.clip(scene + grain, 0, 255).astype(np.uint8)).save(
            saved, "JPEG", quality=90
        )
        if 60_000 <= saved.tell() <= 160_000:
            pictures.append(saved.getvalue())
    for index in range(_LARGE_FILES):
        picture = pictures[index % len(pictures)]
        yield picture[:20] + b"\xff\xfe\x00\x08%06d" % index + picture[20:]


def _encoded(folder: Path) -> Iterator[int]:
    for index, photo in enumerate(_photos()):
        (folder / str(index % 10)).mkdir(exist_ok=True)
        (folder / f"{index % 10}/{index:06}.jpg").write_bytes(photo)
        yield zlib.crc32(photo)


def _tars(folder: Path) -> Iterator[int]:
    photos = enumerate(_photos())
    for shard in range(6):
        with tarfile.open(path := folder / f"{shard}.tar", "w", format=tarfile.GNU_FORMAT) as tar:
            for _, (index, photo) in zip(range(_LARGE_FILES // 6), photos, strict=False):
                for extension, contents in (("jpg", photo), ("cls", b"%d" % (index % 10))):
                    member = tarfile.TarInfo(f"{index:06}.{extension}")
                    member.size = len(contents)
                    tar.addfile(member, io.BytesIO(contents))
                yield zlib.crc32(photo + b"%d" % (index % 10))
        tool = Path(sys.executable).with_name("wds2idx")
        subprocess.run([tool, path, path.with_suffix(".idx")], check=True, capture_output=True)


def _deflated(folder: Path) -> Iterator[int]:
    """32 KB of a noisy 16-bit signal, which deflates to about two thirds."""
    rng = np.random.default_rng(0)
    for index in range(_LARGE_FILES):
        sample = rng.normal(0, 100, (128, 128)).astype(np.int16)
        np.savez_compressed(folder / f"{index:06}.npz", x=sample)
        yield checksum(sample)


def _tiny_rows(folder: Path) -> Iterator[int]:
    rows = np.random.default_rng(0).random((4_000_000, 16), np.float32)
    np.save(folder / "x.npy", rows)
    return map(zlib.crc32, rows)


def _tokens(folder: Path) -> Iterator[int]:
    tokens = np.random.default_rng(0).integers(0, 50_257, 200_000_000, np.uint16)
    tokens.tofile(folder / "tokens.bin")
    return map(zlib.crc32, np.lib.stride_tricks.sliding_window_view(tokens, WINDOW)[::STRIDE])


VARYING = Data("varying", _varying)
PACKED = Data("packed", _packed)
PAIRS = Data("pairs", _pairs)
ENCODED = Data("encoded", _encoded)
TARS = Data("tars", _tars)
DEFLATED = Data("deflated", _deflated)
TINY_ROWS = Data("tiny-rows", _tiny_rows)
TOKENS = Data("tokens", _tokens)
