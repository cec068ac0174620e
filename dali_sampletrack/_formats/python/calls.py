"""The calls of a source, in whichever process makes them."""

from __future__ import annotations

import atexit
import textwrap
import traceback
from typing import Any, NamedTuple

from ..._base.binding import native
from .items import Fields, Kind, Misjudged, Route, Unfit, kinds_of, widened
from .seeding import Seeds
from .slots import Slot

_MOST_FAULTS, _MOST_WITH_AN_EMPTY_FIELD = 9, 1000

#: A new object for each sample that is being made.
in_progress: object = None
# A thread that is still reading ahead when Python has shut down would abort the process.
_exiting: list[bool] = []
atexit.register(_exiting.append, True)


class Packed(NamedTuple):
    """What follows the values in their slot is the places, as int64."""

    values_bytes: int
    place_count: int
    width: int
    causes: list[str]


def find_kinds(source: Any, least: int) -> dict[Route, Kind] | tuple[int, str]:
    """From so many items, or more while a field is empty; or else an index, and what is wrong."""
    known: dict[Route, Kind] = {}
    faults: list[tuple[int, str]] = []
    for index in range(len(source)):
        is_sure = known and not any(kind.is_empty for kind in known.values())
        if index >= (least if is_sure else max(least, _MOST_WITH_AN_EMPTY_FIELD)):
            break
        try:
            own = kinds_of(source[index])
        except (Exception, SystemExit) as error:
            faults.append((index, _cause_of(error)))
            if not known and len(faults) == _MOST_FAULTS:
                break
            continue
        known = {
            route: widened(kind, own.get(route, kind)) for route, kind in (known or own).items()
        }
    return known or (*faults, (0, "it has no fields"))[0]


def pack(
    source: Any, kinds: dict[Route, Kind], wanted: list[int], slot: Slot, seeds: Seeds | None
) -> Packed:
    """`wanted` has each sample's index and then its key."""
    global in_progress
    fields, causes = Fields(kinds), list[str]()
    packer = native.Packer(fields.forms, fields.fitted, slot.room, fields.width)
    add, flat = packer.add, fields.flat
    seed = seeds.seed if seeds and seeds.used else None
    for number, index in enumerate(wanted[::2]):
        in_progress = wanted, number
        try:
            if _exiting:
                raise Misjudged("the program is ending")
            if seed:
                seed(wanted[2 * number + 1])
            item = source[index]
            add(item if type(item) is tuple and len(item) == flat else fields.values_of(item))
        except (Misjudged, MemoryError, KeyboardInterrupt) as error:  # None is the sample's fault.
            is_ours = isinstance(error, Misjudged)
            cause = error if is_ours else f"it was being made at a {type(error).__name__}"
            raise Misjudged(f"{type(source).__name__}[{index}]: {cause}") from None
        except (Exception, SystemExit) as error:
            packer.add_fault(number, len(causes))
            causes.append(_cause_of(error))
        finally:
            in_progress = None
    if seeds and seeds.finds_more_used():
        return pack(source, kinds, wanted, slot, seeds)
    return Packed(*packer.finish(), fields.width, causes)


def _cause_of(error: BaseException) -> str:
    if isinstance(error, Unfit):
        return str(error)
    frames = error.__traceback__ and error.__traceback__.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    first = f"{type(error).__name__}: {error}".partition("\n")[0]
    return f"its source raised {first}\n{textwrap.indent(text, '  ', lambda _: True)}"
