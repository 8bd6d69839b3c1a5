"""Delimited text and JSON Lines, plain or gzipped, read a block at a time so that memory stays small."""

import io
import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nightrounds.errors import InputError
from nightrounds.logs import limits
from nightrounds.logs.columns import HEADER_WITHIN, tidy
from nightrounds.logs.delimited import SEPARATORS, Header, header_in, rows_in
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
from nightrounds.logs.text_file import TextFile


def text_part(path: Path, name: str, options: ReadOptions, *, zipped: bool) -> Part:
    file = TextFile(path, name, options.encoding, zipped=zipped)
    file.check_size()
    head = file.head()
    start = "".join(line.strip() for line in head)[:2]
    if not start and len(head) == HEADER_WITHIN:
        raise InputError(f"{name} has no header in its first {HEADER_WITHIN} lines.")
    if not start:
        raise EmptyFileError(f"{name} is empty.")
    if start == "[{":
        raise InputError(f"{name} is one JSON array. Save it as JSON Lines, with one object on each line.")
    is_json = start in ('{"', "{ ") or path.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson"))
    return _json_part(file) if is_json else _delimited_part(file, head, options)


def _delimited_part(file: TextFile, head: list[str], options: ReadOptions) -> Part:
    header = header_in(head, options, file.name)
    facts = file.facts(f"text separated by {SEPARATORS[header.separator]}") | {"header": f"line {header.line}"}
    return Part(file.name, header.columns, _delimited_batches(file, header), facts)


def _delimited_batches(file: TextFile, header: Header) -> Iterator[pl.LazyFrame]:
    width, done = len(header.columns), header.line
    names = [*map(str, range(width)), SURPLUS]
    with file.open() as stream:
        list(islice(file.lines(stream), done))
        for block in file.blocks(stream):
            content = block.encode()
            count = int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))  # twice as quick as `count`
            limits.check(done + count, limits.ROWS, "rows", file.name)
            if count * width > BLOCK_CELLS:
                raise InputError(f"{file.name} has {count:,} lines after line {done:,} that are all but empty.")
            batch = _one_row_to_a_line(content, count, header.separator, names)
            if batch is None:
                lines = chain(io.StringIO(block), file.lines(stream))
                batch, done = _row_by_row(rows_in(lines, done, header, file.name), done + count, names)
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


def _row_by_row(rows: Iterable[tuple[int, int, list[str]]], until: int, names: list[str]) -> tuple[pl.DataFrame, int]:
    """Rows up to the one that includes line `until`, and the last line that was read."""
    kept, padding = [], [""] * len(names)
    for first, last, row in rows:
        if row:
            kept.append([first, *(row + padding)[: len(names)]])
        if last >= until:
            break
    return pl.DataFrame(kept, {LINE: pl.UInt32, **dict.fromkeys(names, pl.String)}, orient="row"), last


def _json_part(file: TextFile) -> Part:
    """Its columns are the keys of the first block's objects."""
    shape: dict[str, Any] = {}
    with file.open() as stream:
        for number, line in islice(_json_lines(next(file.blocks(stream)), 1, file.name).iter_rows(), 1000):
            _add_keys(shape, _json_object(line, number, file.name))
    schema = _schema(shape)
    cells = dict(text_cells(schema))
    limits.check(len(cells), limits.COLUMNS, "columns", file.name)
    return Part(file.name, tidy(cells), _json_batches(file, schema, numbered(cells.values())), file.facts("JSON Lines"))


def _json_batches(file: TextFile, schema: pl.Schema, cells: list[pl.Expr]) -> Iterator[pl.LazyFrame]:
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
