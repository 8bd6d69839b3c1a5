"""CSV that is safe to open in a spreadsheet: text that came from a user never runs as a formula."""

import csv
import io
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # also in full width, which Japanese Excel accepts


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Pass numbers as numbers: only text is guarded, and None is an empty cell.

    Text is always quoted, so that a spreadsheet which splits at semicolons finds no new cell inside it.
    """
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_guarded, row) for row in chain([header], rows))
    content = text.getvalue()
    # Excel needs a byte-order mark to read accents, but other programs trip over one, so plain ASCII goes without.
    return content.encode("ascii" if content.isascii() else "utf-8-sig")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(csv_bytes(header, rows))


def _guarded(cell: object) -> object:
    if isinstance(cell, str) and (cell.lstrip().startswith(FORMULA_STARTS) or cell.startswith(("\t", "\r", "\n"))):
        return "'" + cell
    return cell
