"""The iterator's checkpoint: its fields, and the checks before one is restored."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._base.binding import native
from .._base.mistakes import describe

FORMAT = "dali_sampletrack.Iterator"
# Version 2 adds "subset". Without one, version 1 is written, which earlier releases can read.
VERSION = 2

_FIELDS = {
    "seed": int,  # -1 for shuffle=False
    "size": int,
    "fingerprint": str,
    "epoch": int,
    "position": int,
    "started": int,  # whether the epoch's first batch was consumed
    "global_batch_size": int,
    "sampler": int,
    "order": str,  # the digest of the sampler's order, once its epoch has started
    "tables": list,
}


def versioned(identity: Mapping[str, Any]) -> dict[str, Any]:
    """The version, and those of the identity's keys that it has."""
    if identity["subset"]:
        return {"version": VERSION, **identity}
    return {"version": 1, **{key: value for key, value in identity.items() if key != "subset"}}


def check(state: Any, identity: Mapping[str, Any], sampled: bool, tables: int) -> None:
    """Raises ValueError unless `state` can be resumed by an iterator with these properties."""
    check_form(state)
    saved, now = (_checkpoint(one) for one in (state, identity))
    if cause := saved.mismatch(now):
        raise ValueError(cause)
    if bool(state["sampler"]) != sampled:
        then, has = ("without", "one") if sampled else ("with", "none")
        raise ValueError(f"it was saved {then} a sampler, and this iterator has {has}")
    if len(state["tables"]) != tables:
        raise ValueError(
            f"it holds {len(state['tables'])} tracked table(s), and this iterator tracks {tables}"
        )


def _checkpoint(order: Mapping[str, Any]) -> native.Checkpoint:
    subset = order.get("subset", "")
    return native.Checkpoint(order["seed"], order["size"], order["fingerprint"], subset)


def check_form(state: Any) -> None:
    if not isinstance(state, Mapping) or state.get("format") != FORMAT:
        raise ValueError(
            f"it is not the result of an Iterator's state_dict(), but {describe(state)}"
        )
    version = state.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"it has format version {version}, and this release reads up to version {VERSION}; "
            "upgrade dali_sampletrack"
        )
    damaged = [key for key, kind in _FIELDS.items() if not isinstance(state.get(key), kind)]
    if version not in (1, VERSION):
        damaged.append("version")
    subset = state.get("subset", "")
    if not (isinstance(subset, str) and subset.isascii() and bool(subset) == (version == VERSION)):
        damaged.append("subset")
    if not damaged:
        damaged = [key for key in ("epoch", "position") if not 0 <= state[key] < 1 << 62]
        damaged += [key for key in ("seed", "size") if abs(state[key]) >= 1 << 63]
        if not state["fingerprint"].isascii():
            damaged.append("fingerprint")
        if bool(state["order"]) != bool(state["sampler"] and state["started"]):
            damaged.append("order")
    if damaged:
        raise ValueError(f"it is damaged: {damaged[0]!r} is {state.get(damaged[0])!r:.60}")
