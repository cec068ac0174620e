"""From a mixture's shares to whole numbers. Changing this changes released orders."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

from numpy.typing import NDArray

_MOST_TOTAL = 1 << 60
_SIMPLE_DENOMINATOR = 10**6
# Going to a position takes as long as the rarest group's wait for its turn.
_SMALLEST_SHARE = Fraction(1, 10**8)


def whole_weights(shares: NDArray[Any]) -> list[int]:
    """0.7 and 0.3 mean exactly 7 and 3, and 1/6 and 5/6 exactly 1 and 5."""
    written = [Fraction(str(share)) for share in shares]
    total = sum(written)
    parts = [share / total for share in written]
    if 0 < (smallest := min(filter(None, parts))) < _SMALLEST_SHARE:
        raise ValueError(
            f"a share is {float(smallest):.3g} of the whole, and the least is "
            f"{float(_SMALLEST_SHARE):g}; give it 0 to leave that group out"
        )
    simple = [part.limit_denominator(_SIMPLE_DENOMINATOR) for part in parts]
    are_close = all(abs(a - b) * 10**14 <= b for a, b in zip(simple, parts, strict=True))
    if are_close and sum(simple) == 1:
        parts = simple
    scale = min(math.lcm(*(part.denominator for part in parts)), _MOST_TOTAL)
    return [int(part * scale) for part in parts]
