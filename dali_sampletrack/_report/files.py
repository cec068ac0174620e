"""Writes a report's two files, and replaces earlier ones only if nobody has changed them.

The page ends with a comment that has a checksum of the rest of it, and one of the CSV file.
"""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from .._base.audience import Sources
from .._base.output import make_parents, naming, replacing

_SEAL = "<!-- sampletrack report 1: page {} csv {} -->\n"
_SEALED = re.compile(rb"(.*)" + _SEAL.format(r"(\w+)", r"(\w+)").encode() + rb"(.*)", re.DOTALL)


def write_report(page: Path, text: str, csv: Path, rows: Iterable[str], sources: Sources) -> None:
    sources = list(sources)
    with naming(page):
        make_parents(page)
    page_is_ours, csv_sum = _seal_of(page)
    if page.exists() and not page_is_ours:
        raise _refusal(page)
    with replacing(csv, sources) as file:
        digest = hashlib.sha256()
        for piece in map(str.encode, rows):
            digest.update(piece)
            file.write(piece)
        # One that is the same as the new one is left from a run that was stopped between the two.
        if csv.exists() and _sum_of(csv) not in (csv_sum, digest.hexdigest()):
            raise _refusal(csv)
    with replacing(page, sources) as file:
        body = text.encode()
        file.write(
            body + _SEAL.format(hashlib.sha256(body).hexdigest(), digest.hexdigest()).encode()
        )


def _seal_of(page: Path) -> tuple[bool, str]:
    """Whether the page is as we wrote it, and the checksum that it has of the CSV file."""
    if not (found := page.is_file() and _SEALED.fullmatch(page.read_bytes())):
        return False, ""
    body, page_sum, csv_sum, rest = found.groups()
    return not rest and hashlib.sha256(body).hexdigest() == page_sum.decode(), csv_sum.decode()


def _sum_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(1 << 20):
            digest.update(piece)
    return digest.hexdigest()


def _refusal(path: Path) -> Exception:
    return ValueError(
        f"{path} exists and is not an earlier report as it was written, so it may hold someone's "
        "work; move it away, or choose another --out"
    )
