"""A roster: the study's own pseudonyms, one to a line or in a column of a CSV file."""

import csv
import io
import unicodedata
from pathlib import Path

from nightrounds.errors import InputError

LARGEST_ROSTER = 50_000_000
USUAL_HEADERS = ("pseudonym", "participant_id", "participant", "record_id", "study_id", "subject_id", "subject", "id")


def read_roster(path: Path, column: str | None = None) -> list[str]:
    """A header is required, so that a title or a column of real names is never taken for pseudonyms."""
    if path.stat().st_size > LARGEST_ROSTER:
        raise InputError(f"{path} is over {LARGEST_ROSTER:,} bytes, too large for a roster.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    wanted = [_plain(column)] if column else USUAL_HEADERS
    top = text.splitlines()[:20]
    for name in wanted:
        for skipped, line in enumerate(top):
            delimiter = max(",;\t", key=line.count)
            header = [_plain(cell) for cell in next(csv.reader([line], delimiter=delimiter), [])]
            if name in header:
                return _column(path, text, skipped + 1, delimiter, header.index(name), len(header))
    first = next((line for line in top if line.strip()), "")
    raise InputError(f"{path} has no header called {wanted[0]!r}; it starts {first[:80]!r}. Add one, or give --column.")


def _column(path: Path, text: str, header_line: int, delimiter: str, place: int, width: int) -> list[str]:
    names, reader = [], csv.reader(io.StringIO(text), delimiter=delimiter, strict=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if reader.line_num <= header_line or not any(cells):
                continue
            if any(cells[width:]):
                raise InputError(f"{path}, line {reader.line_num}: there are more cells than the header has.")
            if len(cells) <= place or not any(map(str.isalnum, cells[place])):
                raise InputError(f"{path}, line {reader.line_num}: the pseudonym is missing.")
            names.append(unicodedata.normalize("NFC", cells[place]))
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from None
    return names


def _plain(header: str) -> str:
    return "_".join(header.lower().replace("-", " ").split())
