"""Whether a batch holds the dataset's samples, shuffled, and in the process's own memory."""

from __future__ import annotations

import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .kinds import END, LENGTH, documents_of, label_of, samples
from .stream import Batch, Job


def _path(data: Path, kind: str) -> Path:
    return data / "real" / f"{kind}-checksums.npy"


def write_checksums(data: Path, kind: str) -> None:
    """Those of the samples. For sequences, then those of the documents and their cut ends."""
    if (path := _path(data, kind)).exists():
        return
    known = list(samples(kind))
    if kind == "sequences":
        documents = documents_of(np.concatenate(known))
        known += [one[start:] for one in documents for start in range(0, len(one), LENGTH)]
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, [zlib.crc32(one) for one in known])


def _array(value: Any) -> NDArray[Any]:
    return np.frombuffer(value, np.uint8) if isinstance(value, bytes) else np.asarray(value)


def _samples(batch: Batch) -> list[NDArray[Any]]:
    if batch.lengths is None:
        return [_array(one) for one in batch.values]
    values, lengths = np.asarray(batch.values), np.asarray(batch.lengths)
    if values.ndim == 1:
        return np.split(values, np.cumsum(lengths)[:-1])
    return [row[:length] for row, length in zip(values, lengths, strict=True)]


class Checker:
    def __init__(self, job: Job) -> None:
        self._job = job
        checksums = np.load(_path(job.data, job.kind)).tolist()
        self._numbers = {checksum: number for number, checksum in enumerate(checksums)}

    def _mapped(self) -> list[range]:
        lines = Path("/proc/self/maps").read_text().splitlines()
        spans = (line.split()[0].split("-") for line in lines if str(self._job.data) in line)
        return [range(int(start, 16), int(end, 16)) for start, end in spans]

    def _is_packed(self, sample: NDArray[Any]) -> bool:
        """A reader that packs the documents by itself has other sequences of them."""
        tokens = sample.view(np.uint16) if sample.itemsize == 1 else sample.astype(np.uint16)
        whole = [one for one in documents_of(tokens)[1:-1] if one[0] != END]
        is_full = len(tokens) >= LENGTH - 1 and tokens.any()
        return is_full and all(zlib.crc32(one) in self._numbers for one in whole)

    def __call__(self, batch: Batch) -> int:
        """Returns a checksum of the batch."""
        job, found = self._job, _samples(batch)
        checksums = [zlib.crc32(one) for one in found]
        numbers = [self._numbers.get(checksum, -1) for checksum in checksums]
        strange = [one for one, number in zip(found, numbers, strict=True) if number < 0]
        if strange and not (job.kind == "sequences" and all(map(self._is_packed, strange))):
            raise RuntimeError("a batch's bytes are not the dataset's samples")
        # The parts are alike, so a reader that goes through several in step repeats samples.
        if len(found) != job.batch_size or len(set(checksums)) < 0.2 * len(found):
            raise RuntimeError(f"a batch has {len(set(checksums))} samples in {len(found)} places")
        if (np.diff(numbers) == 1).all():
            raise RuntimeError("a batch is not shuffled")
        if job.kind == "images":
            labels = [np.asarray(one).item() for one in batch.labels]
            if labels != [*map(label_of, numbers)]:
                raise RuntimeError("a batch's labels are not its images'")
        if any(one.ctypes.data in span for span in self._mapped() for one in found):
            raise RuntimeError("a batch is a view of a mapped file, which nobody has read")
        return zlib.crc32(np.array(checksums))
