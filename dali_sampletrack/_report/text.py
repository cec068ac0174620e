"""Names and numbers as people read them."""

import numpy as np


def printable(text: str) -> str:
    """Spells out what would be invisible, break a line, reorder text or fail to encode."""
    return text if text.isprintable() else "".join(map(_spelled, text))


def _spelled(character: str) -> str:
    if character.isprintable():
        return character
    if "\udc80" <= character <= "\udcff":  # how Python carries a byte that is not UTF-8
        return f"\\x{ord(character) - 0xDC00:02x}"
    return ascii(character)[1:-1]


def number(value: float) -> str:
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    text = f"{value:,.0f}" if 999.5 <= abs(value) < 1e6 else f"{value + 0.0:.3g}"
    return text.replace("-", "\N{MINUS SIGN}")


def share(part: int, whole: int) -> str:
    """A percentage that says 0% or 100% only when that is exact."""
    if part in (0, whole):
        return "100%" if part else "0%"
    ratio = part / whole
    return "under 0.1%" if ratio < 0.001 else "over 99.9%" if ratio > 0.999 else f"{ratio:.1%}"
