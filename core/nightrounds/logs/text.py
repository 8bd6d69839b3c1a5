"""Delimited text and JSON Lines, plain or gzipped, read a block at a time so that memory stays small."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import polars as pl

from nightrounds.errors import InputError
from nightrounds.logs import limits
from nightrounds.logs.columns import HEADER_WITHIN, find_header, tidy
from nightrounds.logs.options import ReadOptions
from nightrounds.logs.parts import (
    BLOCK_CELLS,
    LINE,
    SURPLUS,
    EmptyFileError,
    Part,
    numbered,
    text_cells,
    without_empty_rows,
)

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
BLOCK_CHARACTERS = 4_000_000
NUMBER_OR_TIME = re.compile(r"-?[0-9][0-9./:TZ +-]{3,}")
ENCODING_HINT = "Name its encoding with --encoding: cp1252 for Excel's CSV on Windows, utf-16 for its Unicode text."


def text_part(path: Path, name: str, options: ReadOptions, *, zipped: bool) -> Part:
    file = _TextFile(path, name, options.encoding, zipped)
    file.check_size()
    with file.open() as stream:
        head = list(islice(file.lines(stream), HEADER_WITHIN))
    if any("\0" in line for line in head):
        raise InputError(f"{name} holds NUL bytes, so it is not {options.encoding} text. {ENCODING_HINT}")
    start = "".join(line.strip() for line in head)[:2]
    if not start and len(head) == HEADER_WITHIN:
        raise InputError(f"{name} has no header in its first {HEADER_WITHIN} lines.")
    if not start:
        raise EmptyFileError(f"{name} is empty.")
    if start == "[{":
        raise InputError(f"{name} is one JSON array. Save it as JSON Lines, with one object on each line.")
    is_json = start in ('{"', "{ ") or path.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson"))
    return _json_part(file) if is_json else _delimited_part(file, head, options)


class _TextFile:
    def __init__(self, path: Path, name: str, encoding: str, zipped: bool) -> None:
        self.path, self.name, self.encoding, self.zipped = path, name, encoding, zipped

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        try:
            with (gzip.open if self.zipped else open)(self.path, "rt", encoding=self.encoding) as stream:
                yield stream
        except UnicodeError as error:
            raise InputError(f"{self.name} is not {self.encoding} text{_near(error)}. {ENCODING_HINT}") from None

    def check_size(self) -> None:
        """Unpacks the file without keeping it, since the size that gzip records is only right below 4 GB."""
        if not self.zipped:
            return
        limit = limits.unpacked_bytes(self.path.stat().st_size)
        try:
            with gzip.open(self.path) as stream:
                while stream.read(1 << 22):
                    limits.check(stream.tell(), limit, "bytes once unpacked", self.name)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{self.name} is a damaged gzip file: {error}.") from None

    def lines(self, stream: TextIO) -> Iterator[str]:
        while line := stream.readline(limits.LINE_CHARACTERS + 1):
            limits.check(len(line), limits.LINE_CHARACTERS, "characters in a line", self.name)
            yield line.removeprefix("\ufeff")

    def blocks(self, stream: TextIO) -> Iterator[str]:
        """Whole lines, each ending in a newline."""
        while block := stream.read(BLOCK_CHARACTERS):
            block = block.removeprefix("\ufeff") + next(self.lines(stream), "")
            yield block if block.endswith("\n") else block + "\n"

    def facts(self, kind: str) -> dict[str, str]:
        return {"format": f"{kind}, {self.encoding}" + ", gzipped" * self.zipped}


def _near(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return ""
    return f" (near {error.object[max(error.start - 12, 0) : error.end + 12]!r})".replace("near b", "near ", 1)


def _delimited_part(file: _TextFile, head: list[str], options: ReadOptions) -> Part:
    candidates = []
    for separator in [each for each in SEPARATORS if any(each in line for line in head)] or [","]:
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        try:
            rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
        except csv.Error as error:
            raise InputError(f"{file.name}, line {reader.line_num}: {error}.") from None
        index, score = find_header(rows, options)
        candidates.append((score, separator, rows[index], ends[index]))
    _, separator, header, header_line = max(candidates, key=lambda candidate: candidate[0])
    limits.check(len(header), limits.COLUMNS, "columns", file.name)
    while header and not header[-1].strip():
        header.pop()
    facts = file.facts(f"text separated by {SEPARATORS[separator]}") | {"header": f"line {header_line}"}
    return Part(file.name, tidy(header), _delimited_batches(file, separator, len(header), header_line), facts)


def _delimited_batches(file: _TextFile, separator: str, width: int, done: int) -> Iterator[pl.LazyFrame]:
    names = [*map(str, range(width)), SURPLUS]
    with file.open() as stream:
        list(islice(file.lines(stream), done))
        for block in file.blocks(stream):
            content = block.encode()
            count = int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))  # twice as quick as `count`
            limits.check(done + count, limits.ROWS, "rows", file.name)
            if count * width > BLOCK_CELLS:
                raise InputError(f"{file.name} has {count:,} lines after line {done:,} that are all but empty.")
            batch = _one_row_to_a_line(content, count, separator, names)
            if batch is None:
                lines = chain(io.StringIO(block), file.lines(stream))
                batch, done = _row_by_row(lines, done, done + count, separator, names, file.name)
            else:
                batch, done = batch.with_row_index(LINE, done + 1), done + count
            yield without_empty_rows(batch)


def _one_row_to_a_line(block: bytes, count: int, separator: str, names: list[str]) -> pl.DataFrame | None:
    """The usual case, at full speed. None where quotes make line numbers, or the cells themselves, uncertain."""
    if b'"' in block and (block.count(b'"') % 2 or separator.encode() + b' "' in block):
        return None
    content = separator.join(names).encode() + b"\n" + block
    try:
        batch = pl.read_csv(content, separator=separator, infer_schema=False, truncate_ragged_lines=True)
    except pl.exceptions.PolarsError:
        return None
    return batch if batch.height == count else None


def _row_by_row(
    lines: Iterable[str], done: int, until: int, separator: str, names: list[str], name: str
) -> tuple[pl.DataFrame, int]:
    """Rows up to the one that includes line `until`, and the last line that was read."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows, padding, line = [], [""] * len(names), done + 1
    try:
        while line <= until:
            if row := next(reader):
                rows.append([line, *(row + padding)[: len(names)]])
            if done + reader.line_num > line and _swallows_rows(row, separator, len(names) - 1):
                raise csv.Error(f"the rows up to line {done + reader.line_num:,} are inside one cell")
            line = done + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, line {line:,}: a quote is unclosed or out of place ({error}).") from None
    return pl.DataFrame(rows, {LINE: pl.UInt32, **dict.fromkeys(names, pl.String)}, orient="row"), line - 1


def _swallows_rows(row: list[str], separator: str, width: int) -> bool:
    """Two stray quotes, such as ditto marks, make one well-formed cell of all the rows between them."""
    inner = (line.split(separator) for cell in row for line in cell.split("\n")[1:])
    return any(len(cells) == width > 1 and any(map(NUMBER_OR_TIME.fullmatch, cells)) for cells in inner)


def _json_part(file: _TextFile) -> Part:
    """Its columns are the keys of the first block's objects."""
    shape: dict[str, Any] = {}
    with file.open() as stream:
        for number, line in islice(_json_lines(next(file.blocks(stream)), 1, file.name).iter_rows(), 1000):
            _add_keys(shape, _json_object(line, number, file.name))
    schema = _schema(shape)
    cells = dict(text_cells(schema))
    limits.check(len(cells), limits.COLUMNS, "columns", file.name)
    return Part(file.name, tidy(cells), _json_batches(file, schema, numbered(cells.values())), file.facts("JSON Lines"))


def _json_batches(file: _TextFile, schema: pl.Schema, cells: list[pl.Expr]) -> Iterator[pl.LazyFrame]:
    done = 0
    with file.open() as stream:
        for block in file.blocks(stream):
            lines = _json_lines(block, done + 1, file.name)
            done += block.count("\n")
            limits.check(done, limits.ROWS, "rows", file.name)
            limits.check(lines.height * len(cells), BLOCK_CELLS, "missing keys in 4 MB of lines", file.name)
            if lines.is_empty():
                continue
            try:
                batch = pl.read_ndjson(lines["text"].str.join("\n").item().encode(), schema=schema)
                yield batch.select(cells).hstack([lines[LINE]]).lazy()
            except pl.exceptions.PolarsError as error:
                for number, line in lines.iter_rows():
                    _json_object(line, number, file.name)
                where = f"lines {lines[LINE][0]:,} to {done:,}"
                raise InputError(
                    f"{file.name}, {where}: objects differ in shape ({str(error).splitlines()[0]})."
                ) from None


def _json_lines(block: str, first: int, name: str) -> pl.DataFrame:
    text = pl.col("text")
    lines = pl.Series("text", [block]).str.split("\n").explode().str.strip_chars().to_frame()
    long = lines.filter(text.str.len_bytes() > limits.JSON_BRACKETS)
    brackets = long.select(text.str.count_matches(r"[\[{]").max()).item()
    limits.check(brackets or 0, limits.JSON_BRACKETS, "objects and lists in a line", name)
    return lines.with_row_index(LINE, first).filter(text != "")


def _json_object(line: str, number: int, name: str) -> dict[str, Any]:
    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON; write null")

    try:
        found = json.loads(line, parse_constant=refuse)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}, line {number:,} is not a JSON object: {getattr(error, 'msg', error)}.") from None
    if not isinstance(found, dict):
        raise InputError(f"{name}, line {number:,} is not a JSON object.")
    return found


def _add_keys(shape: dict[str, Any], record: dict[str, Any], depth: int = 3) -> None:
    for key, value in record.items():
        if isinstance(value, dict) and depth:
            shape[key] = shape.get(key) or {}
            _add_keys(shape[key], value, depth - 1)
        elif isinstance(value, dict | list):
            shape.setdefault(key, {})
        else:
            shape.setdefault(key, None)


def _schema(shape: dict[str, Any]) -> pl.Schema:
    inner = {key: None if fields is None else _schema(fields) for key, fields in shape.items()}
    return pl.Schema({key: pl.Struct(fields) if fields else pl.String for key, fields in inner.items() if fields != {}})
