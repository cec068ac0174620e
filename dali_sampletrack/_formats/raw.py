"""Files that hold values and nothing else, as np.memmap and ndarray.tofile write them."""

from __future__ import annotations

import fnmatch
import re
import struct

import numpy as np

from .._base.binding import native
from .._base.overlap import overlapped
from .._base.signatures import NPY_MAGIC, SIGNATURES, TELLING_BYTES, ZIP_MAGIC, why_not
from .._base.store import Store, listed
from .._lists.files import extension_of
from .megatron_index import HEADER, header_in
from .recipe import Job

_HAS_HEADER, _LEFT_OUT = -1, -2
_VOTERS = 9
_BESIDE_DATA = (
    *(".txt", ".md", ".json", ".jsonl", ".yaml", ".yml", ".toml"),
    *(".csv", ".csv.gz", ".tsv", ".log"),
    *(".py", ".pyc", ".sh", ".ipynb", ".pkl", ".idx", ".index", ".hdr", ".mhd", ".nhdr"),
    *("/readme", "/license", "/_success", "/thumbs.db", "/desktop.ini"),
)
# Among thousands of files of tokens, one may well start with a few bytes of some magic. So a short
# one counts only if the name does not say that the file holds bare values.
_BARE_EXTENSIONS = ("", ".bin", ".raw", ".dat", ".npy", ".tok", ".tokens")
_SURE_SIGNATURES = [one for one in SIGNATURES if len(one.magic) >= 5]
_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*[\[{"\d-]|\{\s*")[^\x00-\x08\x0e-\x1f]{4,}')


def find_only_kind(store: Store, companion: str | None) -> list[str]:
    """A folder's files, less those that usually lie beside data. They must have one extension."""
    every = [name for name in store.files() if not fnmatch.fnmatchcase(name, companion or "")]
    names = [name for name in every if not f"/{name.lower()}".endswith(_BESIDE_DATA)]
    kinds = sorted({f'"*{extension_of(name).lower()}"' for name in names or every})
    if names and len(kinds) == 1:
        return names
    if not every:
        raise RuntimeError(f"{store.location}: there are no files in this folder or below it")
    raise RuntimeError(
        f"{store.location}: its files are {', '.join(kinds[:12])}; say which hold the data with "
        "file_filter (--file-filter), files or fields"
    )


def find_values(store: Store, field: native.FieldFiles, dtype: np.dtype, job: Job) -> None:
    """Tells a field with a dtype which of its files have no header. Their names do not show it."""
    seen = store.glimpses(listed(field.names, _VOTERS), TELLING_BYTES)
    are_bare = sum(-1 if _has_header(start) else 1 for size, start in seen if size > 0) >= 0
    if not (are_bare or field.stacked):
        return
    field.stacked, names = True, listed(field.names)
    # Among files that have headers, a .npy file with none is a damaged one.
    doubtful = [n for n in names if are_bare or not n.lower().endswith((".npy", ".npz"))]
    known = dict(zip(names, seen, strict=False))
    others = [name for name in doubtful if name not in known]
    known.update(zip(others, store.glimpses(others, TELLING_BYTES), strict=True))

    def start_of(name: str) -> int | ValueError:
        try:
            return _values_start(store, name, *known[name], dtype)
        except ValueError as error:
            return error

    starts = {}
    for name, start in zip(doubtful, overlapped(start_of, doubtful), strict=True):
        if isinstance(start, ValueError):
            job.report(f"{name}: {start}")
        starts[name] = _LEFT_OUT if isinstance(start, ValueError) else start
    field.set_bare_starts([starts.get(name, _HAS_HEADER) for name in names])


def _has_header(start: bytes) -> bool:
    return start.startswith((NPY_MAGIC, ZIP_MAGIC, b"PK\5\6"))


def _values_start(store: Store, name: str, size: int, start: bytes, dtype: np.dtype) -> int:
    if _has_header(start):
        return _HAS_HEADER
    is_named_bare = extension_of(name).lower() in _BARE_EXTENSIONS
    if cause := why_not("bare values", start, _SURE_SIGNATURES if is_named_bare else SIGNATURES):
        raise ValueError(cause)
    if name.lower().endswith((".arrow", ".feather")):
        raise ValueError("it is an Arrow file, not bare values; use Dataset.from_huggingface")
    is_json = name.lower().endswith((".json", ".jsonl")) or _JSON.fullmatch(start)
    if is_json and dtype.itemsize > 1:  # As bytes, any text is a corpus.
        raise ValueError("it is JSON, not bare values; use Dataset.from_jsonl")
    if size >= 0:
        _require_fits_megatron(store, name, size, dtype)
    # The token files of llm.c start with 256 int32: a magic number, a version and a count.
    magic, version, count = struct.unpack_from("<3I", start.ljust(12, b"\0"))
    if (magic, version) not in ((20240520, 1), (20240801, 7)):
        return 0
    if size != 1024 + count * dtype.itemsize:
        raise ValueError(
            f"it has llm.c's header, which promises {count} tokens, but it holds "
            f"{max(size - 1024, 0)} bytes of them, and dtype takes {dtype.itemsize} each; check "
            "dtype, or it may be an unfinished copy"
        )
    return 1024


def _require_fits_megatron(store: Store, name: str, size: int, dtype: np.dtype) -> None:
    """Pythia's numbered parts share an index. Their sizes are added up if all of them are there."""
    found = re.fullmatch(r"(?s)(.*?)(?:-(\d{1,6})-of-(\d{1,6}))?\.bin", name)
    if not found or not (
        index := next(filter(store.is_file, (f"{found[1]}.idx", f"{name}.idx")), "")
    ):
        return
    try:
        own, count, _ = header_in(store.glimpses([index], HEADER.size)[0][1])
    except ValueError:  # It is another program's.
        return
    if own != dtype:
        raise ValueError(f"{index} says that it holds {own}, and dtype is {dtype}")
    if (found[2] and found[2] != found[3]) or not 0 < count < 1 << 56:
        return
    if found[2]:  # They count from 0.
        numbers = (str(n).zfill(len(found[2])) for n in range(int(found[3]) + 1))
        sizes = [store.size_of(f"{found[1]}-{n}-of-{found[3]}.bin") for n in numbers]
        if None in sizes:
            return
        size = sum(one or 0 for one in sizes)
    places = ((4, HEADER.size + 4 * count - 4), (8, HEADER.size + 12 * count - 8))
    length, offset = (store.glimpses([index], *place)[0][1] for place in places)
    end = int.from_bytes(offset, "little") + int.from_bytes(length, "little") * own.itemsize
    if len(offset) < 8 or end != size:
        promise = f"promises {end} bytes" if len(offset) == 8 else "is cut short"
        held = f"{'its parts hold' if found[2] else 'it holds'} {size} bytes"
        raise ValueError(f"{held}, but {index} {promise}; one may be an unfinished copy")
