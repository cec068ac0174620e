"""Copies a table's contents out to the host, and puts saved ones back."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from .._base import output
from .._base.audience import Sources
from .._data import sketch
from .._data.samples import Samples
from .._distributed.current import process_group, undisturbed
from .contents import Contents, step_lock
from .forms import buffers, file
from .forms.pieces import Pieces
from .forms.state import Snapshot, from_state, parse_header
from .reading import Use, has_work, settle
from .updates.gpu import to_host
from .updates.log import Log
from .updates.staging import Standing


def is_joint(contents: Contents) -> bool:
    """Whether every rank must take part in a snapshot."""
    return contents.distributed and has_work(contents)


def take(contents: Contents) -> Snapshot:
    """Its arrays stay as they are whatever the table does, and must not be written to."""
    settle(contents, Use.EXPORT)
    work = partial(_snapshot, contents, contents.staging.copy_out, _column)
    return undisturbed(partial(contents.read, work), is_joint(contents))


def save(contents: Contents, path: str | os.PathLike[str], sources: Sources) -> None:
    """Replaces `path` in one step, so that it is at all times a whole file."""
    log = contents.staging
    # The ranks meet first, so that one's disk can neither keep the others waiting nor fail them.
    # Writing with no copy holds other threads' steps back, which only a wide table is worth.
    if not isinstance(log, Log) or (is_joint(contents) and process_group()):
        taken = take(contents)
        with output.replacing(path, sources) as out:
            return file.write(taken, out)
    in_pieces = partial(_snapshot, contents, log.in_pieces, _pieces)
    with output.replacing(path, sources) as out:
        return contents.read(lambda xp: file.write(in_pieces(xp), out))


def _snapshot(
    contents: Contents,
    staged_of: Callable[[Any, Standing], tuple[dict[str, Any], int]],
    column_of: Callable[[Contents, str], Any],
    xp: Any,
) -> Snapshot:
    staged: dict[str, Any] = {}
    non_finite = 0
    if contents.has_staged or is_joint(contents):
        staged, non_finite = staged_of(xp, contents.standing(is_joint(contents)))
    return Snapshot(
        kind=contents.layout.kind,
        size=contents.size,
        commits=contents.commits,
        fingerprint=contents.fingerprint or "",
        contents=contents.sketch,
        settings=contents.kind.settings(),
        non_finite=non_finite,
        columns={name: column_of(contents, name) for name in contents.columns},
        staged=staged,
    )


def _pieces(contents: Contents, name: str) -> Pieces:
    return Pieces.of(contents.columns[name], to_host)


def _column(contents: Contents, name: str) -> Any:
    """On the host, in memory that a state can take over."""
    columns = contents.columns
    # Whoever else has the array may write to it. A signal's handler may have just taken it.
    if buffers.is_in_one(columns[name]) and buffers.is_only_in(columns, name):
        shared = buffers.share(columns[name])
        if buffers.is_only_in(columns, name):
            return shared
    column = columns[name]
    copy: Any = (
        buffers.empty(column.shape, column.dtype)
        if contents.layout.is_large
        else np.ndarray(column.shape, column.dtype, bytearray(column.nbytes))
    )
    if isinstance(column, np.ndarray):
        copy[...] = column
    else:
        column.get(out=copy)
    return copy


def checked(
    contents: Contents, state: Mapping[str, Any], strict: bool, first: Samples | None = None
) -> Snapshot:
    """Returns what a `state_dict()` holds, if it fits these contents. It changes nothing.

    It may also be of the `first` samples alone.
    """
    kind = contents.layout.kind
    try:
        if isinstance(state, (str, os.PathLike, np.lib.npyio.NpzFile)):
            raise ValueError(f"it is a file; {kind}.load(path) reads what save() wrote")
        saved = parse_header(state)
        for name in ("shape", "dtype") * (saved["kind"] == kind):
            if (theirs := saved["settings"].get(name)) != (
                own := contents.kind.settings().get(name)
            ):
                raise ValueError(f"it has the {name} {theirs}, and this table has {own}")
        snapshot = from_state(state, contents.layout)
        is_of_first = first and snapshot.size == first.size < contents.size
        if first and is_of_first and snapshot.fingerprint in ("", *first.fingerprints):
            snapshot = _grown(snapshot, contents)
        if snapshot.size != contents.size:
            raise ValueError(f"it has {snapshot.size} samples, and this table has {contents.size}")
        fitting = "", contents.fingerprint, *contents.also_fits
        if contents.fingerprint and snapshot.fingerprint not in fitting:
            raise ValueError(
                f"it belongs to the dataset with fingerprint {snapshot.fingerprint}, and this "
                f"table tracks the one with {contents.fingerprint}"
            )
        if not strict:
            snapshot.contents = ""
        if cause := sketch.difference(snapshot.contents, contents.sketch):
            raise ValueError(f"{cause}. {sketch.ADVICE}")
    except ValueError as error:
        raise ValueError(f"cannot load this state into {kind}: {error}") from None
    return snapshot


def _grown(snapshot: Snapshot, contents: Contents) -> Snapshot:
    def grown(array: Any, value: float) -> Any:
        more = np.full((contents.size - len(array), *array.shape[1:]), value, array.dtype)
        return np.concatenate([array, more])

    kind, staged = contents.kind, snapshot.staged
    columns = {name: grown(own, kind.initial(name)) for name, own in snapshot.columns.items()}
    staged = {
        name: grown(own, 0) if name in kind.layout.rows else own for name, own in staged.items()
    }
    return dataclasses.replace(
        snapshot, size=contents.size, fingerprint="", contents="", columns=columns, staged=staged
    )


def fill_new(contents: Contents, snapshot: Snapshot) -> None:
    """As `restore`, for contents that are dropped if it fails. So a file is read straight in."""
    left = dict(snapshot.columns)
    for name, column in snapshot.columns.items():
        if isinstance(column, Pieces) and contents.gpu:
            left[name] = column.whole()
        elif isinstance(column, Pieces):
            left.pop(name).whole(contents.writable(name))
    restore(contents, dataclasses.replace(snapshot, columns=left))


def restore(contents: Contents, snapshot: Snapshot) -> None:
    with step_lock:
        columns = contents.exclusively(
            lambda xp: {name: xp.asarray(one) for name, one in snapshot.columns.items()}
        )
        contents.becoming(
            columns,
            contents.staging.carried_from(snapshot),
            commits=snapshot.commits,
            fingerprint=snapshot.fingerprint or contents.fingerprint,
            sketch=contents.sketch or snapshot.contents,
        )()
