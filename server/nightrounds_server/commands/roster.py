"""A roster: the study's own pseudonyms, one to a line or in a column of a CSV file."""

import unicodedata
from itertools import islice
from pathlib import Path

from nightrounds.errors import InputError
from nightrounds.logs import limits
from nightrounds.logs.columns import named, plain
from nightrounds.logs.delimited import Header, header_in, rows_in
from nightrounds.logs.options import ReadOptions
from nightrounds.logs.text_file import TextFile
from nightrounds.settings import validated

LARGEST_ROSTER = 50_000_000
USUAL_HEADERS = ("pseudonym", "participant_id", "participant", "record_id", "study_id", "subject_id", "subject", "id")


def read_roster(path: Path, column: str | None = None, encoding: str = "utf-8") -> list[str]:
    limits.check(path.stat().st_size, LARGEST_ROSTER, "bytes", str(path))
    file = TextFile(path, str(path), validated(ReadOptions, {"encoding": encoding}, "--encoding").encoding)
    (header, place), names = _header(file, (column,) if column else USUAL_HEADERS), []
    with file.open() as stream:
        for line, _, row in rows_in(islice(file.lines(stream), header.line, None), header.line, header, file.name):
            cells = [cell.strip() for cell in row]
            if not any(cells):
                continue
            if any(cells[len(header.columns) :]):
                raise InputError(f"{path}, line {line}: there are more cells than the header has.")
            if len(cells) <= place or not any(map(str.isalnum, cells[place])):
                raise InputError(f"{path}, line {line}: the pseudonym is missing.")
            if any(unicodedata.category(letter) == "Cc" for letter in cells[place]):
                raise InputError(f"{path}, line {line}: the pseudonym holds a tab, a line break or a control code.")
            names.append(unicodedata.normalize("NFC", cells[place]))
    return names


def _header(file: TextFile, wanted: tuple[str, ...]) -> tuple[Header, int]:
    """A header is required, so that a title or a column of real names is never taken for pseudonyms."""
    head = file.head() or [""]
    for name in wanted:
        header = header_in(head, ReadOptions(id_column=name), file.name)
        # A remark may change a column's meaning, as in `Participant (full name)`.
        columns = ["" if "(" in each and "(" not in name else each for each in header.columns]
        if plain(name) in map(plain, columns):
            return header, named(columns, name, file.name)
    first = next((line.strip() for line in head if line.strip()), "")
    raise InputError(
        f"{file.name} has no header called {wanted[0]!r}; it starts {first[:80]!r}. Add one, or give --column."
    )
