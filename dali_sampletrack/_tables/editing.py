"""Changes a table after its data has been corrected."""

from __future__ import annotations

import dataclasses
import json
import re
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import paths
from .._data import sketch
from .._data.dataset import Dataset, namer_of, native_of
from .._frameworks import on_host
from .contents import Contents
from .forms.state import Snapshot
from .frame import belongs_to

_CLASS_COLUMNS = ("label", "predicted")
_OFFSET = re.compile(r" at index \d+$|:\d+(?=:[^:]+$)")
_ROW = re.compile(r"\[\d+\]$")
_ADVICE = "for old and new, pass lists of names that stay, such as ids"


def forget(contents: Contents, snapshot: Snapshot, given: Any) -> None:
    """It changes the snapshot, which is of those contents."""
    indices = np.asarray(on_host(list(given) if isinstance(given, (set, frozenset)) else given))
    if indices.dtype == bool and indices.shape == (contents.size,):
        indices = np.flatnonzero(indices)
    if indices.size and indices.dtype.kind not in "iu":
        raise TypeError(f"reset takes indices, or a mask of {contents.size}, not {given!r:.60}")
    indices = indices.astype(np.int64).ravel()
    for bad in indices[(indices < 0) | (indices >= contents.size)][:1]:
        raise IndexError(f"index {bad} is out of range for a table of {contents.size} samples")
    snapshot.columns = {name: column.copy() for name, column in snapshot.columns.items()}
    for name, column in snapshot.columns.items():
        column[indices] = contents.kind.initial(name)
    if "samples" in snapshot.staged:
        stays = ~np.isin(snapshot.staged["samples"], indices)
        snapshot.staged = {name: own[stays] for name, own in snapshot.staged.items()}
    for name in contents.layout.rows if snapshot.staged else ():
        snapshot.staged[name][indices] = 0


def carried_over(contents: Contents, snapshot: Snapshot, old: Any, new: Any) -> Snapshot:
    """The snapshot has nothing staged."""
    if isinstance(old, Dataset) and len(old) == contents.size and not belongs_to(contents, old):
        raise ValueError(
            f"the table was recorded on the dataset with fingerprint {contents.fingerprint}, and "
            f"old has {old.fingerprint}"
        )
    then, now = _places("old", old), _places("new", new)
    if len(then) != contents.size:
        raise ValueError(f"the table has {contents.size} samples, and old {len(then)}")
    sources = np.array([then.get(name, -1) for name in now])
    if (sources < 0).all():
        raise ValueError(
            f"old and new have no name in common: they look like {next(iter(then))!r} and "
            f"{next(iter(now))!r}"
        )
    columns = {name: column[sources] for name, column in snapshot.columns.items()}
    for name, column in columns.items():
        column[sources < 0] = contents.kind.initial(name)
    own = dataclasses.replace(snapshot, size=len(now), columns=columns, fingerprint="", contents="")
    if isinstance(new, Dataset):
        own.fingerprint, own.contents = new.fingerprint, sketch.take(native_of(new).probe)
        if saved := contents.sketch or (
            isinstance(old, Dataset) and sketch.take(native_of(old).probe)
        ):
            _require_same_samples(saved, sources, new)
            digests = {json.loads(one)["classes"] for one in (saved, own.contents)} - {None}
            if len(digests) > 1 and "predicted" in columns:
                _renumber(columns, new.labels)
    _require_no_fewer_rows(then, now)
    return own


def _renumber(columns: dict[str, Any], labels: Any) -> None:
    """A class gets the number that most of its samples now have."""
    seen = columns["label"] >= 0
    votes = Counter(zip(columns["label"][seen].tolist(), labels[seen].tolist(), strict=True))
    numbers = np.full(max(columns[name].max() for name in _CLASS_COLUMNS) + 2, -1)
    for (then, now), _ in reversed(votes.most_common()):
        numbers[then] = now
    for name in _CLASS_COLUMNS:
        columns[name][:] = numbers[columns[name]]


def _places(argument: str, given: Any) -> dict[str, int]:
    if isinstance(given, Dataset):
        names = list(map(namer_of(given), range(len(given))))
    elif isinstance(given, (str, bytes)) or not (
        names := paths(argument, getattr(given, "names", given)) or []
    ):
        raise TypeError(f"{argument} must be a dataset or a list of its names, not {given!r:.60}")
    places: dict[str, int] = {}
    counts: Counter[str] = Counter()
    for index, name in enumerate(names):
        # An offset moves whenever something before it changes its size.
        if (bare := _OFFSET.sub("", name)) != name:
            name, counts[bare] = f"{bare}[{counts[bare]}]", counts[bare] + 1
        if places.setdefault(name.removeprefix("./"), index) != index:
            raise ValueError(f"{argument} has two samples called {name!r}")
    return places


def _require_same_samples(saved: str, sources: NDArray[np.int64], new: Dataset) -> None:
    """A row's name is its position, so after a deletion it stands for another row."""
    then = json.loads(saved)
    digests = {index: fields for index, *fields in then["samples"]}
    indices = np.flatnonzero(np.isin(sources, list(digests))).tolist()
    changed = [
        index
        for index, own in zip(indices, native_of(new).probe.digests(indices), strict=True)
        for field, (now, old) in enumerate(zip(own, digests[sources[index]], strict=False))
        if field not in then["labels"] and now is not None and old not in (None, now >> 32)
    ]
    are_rows = [index for index in changed if not namer_of(new)(index).rpartition(".")[2].isalnum()]
    if are_rows or len(set(changed)) > max(1, len(indices) // 4):
        raise ValueError(
            f"{new.source_info((are_rows or changed)[0])} now stands for other data, as a row's "
            f"name does once rows before it are deleted; {_ADVICE}"
        )


def _require_no_fewer_rows(then: dict[str, int], now: dict[str, int]) -> None:
    for name in sorted(then.keys() - now.keys()):
        if (first := _ROW.sub("[0]", name)) != name and first in now:
            raise ValueError(
                f"{first[:-3]} has lost rows, and a row's name is its position, so it does not "
                f"tell which; {_ADVICE}"
            )
