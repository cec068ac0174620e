"""Prints native/base/unicode_table.inc from this Python's Unicode data.

Unicode never changes a character's decomposition or class, so a newer Python only adds to it.
"""

import sys
import textwrap
import unicodedata


def table(kind: str, name: str, rows: list[tuple[int, ...]]) -> str:
    cells = " ".join("{" + ",".join(f"0x{number:X}" for number in row) + "}," for row in rows)
    return f"constexpr {kind} {name}[] = {{\n{textwrap.fill(cells, 100)}\n}};"


def main() -> None:
    decompositions: list[tuple[int, ...]] = []
    marks: list[tuple[int, ...]] = []
    for code in range(sys.maxunicode + 1):
        parts = unicodedata.decomposition(chr(code)).split()
        is_hangul = 0xAC00 <= code <= 0xD7A3  # These decompose by arithmetic.
        if parts and not parts[0].startswith("<") and not is_hangul:
            first, second = [*(int(part, 16) for part in parts), 0][:2]
            decompositions.append((code, first, second))
        if rank := unicodedata.combining(chr(code)):
            continues = marks and marks[-1][1:] == (code - 1, rank)
            marks.append((marks.pop()[0] if continues else code, code, rank))
    version = unicodedata.unidata_version
    print(f"// Unicode {version}, as printed by native/packaging/unicode_table.py.")
    print(table("Decomposition", "kDecompositions", decompositions))
    print(table("Marks", "kMarks", marks))


if __name__ == "__main__":
    main()
