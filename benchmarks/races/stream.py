"""What a contender is given, and what it hands back."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..far_storage import BUCKET
from .data import file_count
from .kinds import KINDS, LINKS, Kind


@dataclass(frozen=True)
class Job:
    data: Path
    kind: str
    place: str
    #: What `Stream.state` gave in an earlier process.
    state: Any = None

    @property
    def spec(self) -> Kind:
        return KINDS[self.kind]

    @property
    def batch_size(self) -> int:
        return self.spec.batch_size

    @property
    def remote(self) -> bool:
        return self.place == "s3"

    @property
    def linked(self) -> bool:
        return self.place != "cold"

    @property
    def epoch(self) -> int:
        """In samples."""
        return self.spec.part * self.spec.copies * (LINKS if self.linked else 1)

    @property
    def scratch(self) -> Path:
        """For a contender's own cache. It is emptied before each turn."""
        return self.data / "scratch"

    def epochs(self) -> Iterable[int]:
        """A second epoch would be neither cold nor remote."""
        return itertools.count() if self.place == "warm" else range(1)

    def local(self, form: str) -> Path:
        return self.data / ("linked" if self.linked else "real") / self.kind / form

    def folder(self, form: str) -> str:
        return f"s3://{BUCKET}/{self.kind}/{form}" if self.remote else str(self.local(form))

    def paths(self, form: str, ending: str = "") -> list[str]:
        count = file_count(self.spec, form, self.linked)
        return [f"{self.folder(form)}/{number:03}.{ending or form}" for number in range(count)]


class Batch(NamedTuple):
    #: The samples one by one; or with `lengths`, end to end or padded.
    values: Any
    lengths: Any = None
    labels: Any = None

    @property
    def size(self) -> int:
        return len(self.values if self.lengths is None else self.lengths)


class Stream(NamedTuple):
    batches: Iterator[Batch]
    #: It is told how many samples have been taken. With none, resuming means reading them again.
    state: Callable[[int], Any] | None = None


def key_of(url: str) -> str:
    return url.removeprefix(f"s3://{BUCKET}/")


def boto_options() -> dict[str, str]:
    return {
        "endpoint_url": os.environ["AWS_ENDPOINT_URL"],
        "aws_access_key_id": os.environ["AWS_ACCESS_KEY_ID"],
        "aws_secret_access_key": os.environ["AWS_SECRET_ACCESS_KEY"],
        "region_name": os.environ["AWS_DEFAULT_REGION"],
    }


def object_store(prefix: str | None = None) -> Any:
    from obstore.store import S3Store

    names = ("endpoint", "access_key_id", "secret_access_key", "region")
    options: Any = dict(zip(names, boto_options().values(), strict=True))
    return S3Store(BUCKET, prefix=prefix, client_options={"allow_http": True}, **options)
