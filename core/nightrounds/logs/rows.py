"""Gathering a source's rows under their participants, with an account of every row that is left out."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from nightrounds.errors import InputError
from nightrounds.logs import limits
from nightrounds.logs.columns import DOUBTFUL_ID, ID, listed, recognised, required
from nightrounds.logs.data import Reading, SetAside
from nightrounds.logs.options import ReadOptions
from nightrounds.logs.parts import LINE, SURPLUS, Part
from nightrounds.logs.sources import Source

WHO, FILE = "who", "file"
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "null", "NULL", "None", "<NA>", r"\N", "-", ".")
EXAMPLES = 3
BATCH_CELLS = 1_000_000
ROUNDED_BY_EXCEL = r"^\d([.,]\d{1,5})?E\+\d+$"
PADDING = re.compile(r"^['0]+|\.0+$")

Chooser = Callable[[Part, int | None], Mapping[str, int]]


@dataclass
class Rows:
    """The rows that are still in use: `WHO`, `FILE`, `LINE`, and the columns that the caller chose."""

    name: str
    frame: pl.DataFrame
    places: list[str]
    """For each file, the words before a line's number."""
    facts: dict[str, str]
    notes: list[str]
    doubtful_id: str | None = None
    """The id column, if it was picked by a name that could as well number the rows."""
    aside: list[SetAside] = field(default_factory=list)
    faults: list[SetAside] = field(default_factory=list)

    def set_aside(self, which: pl.Expr, reason: str, show: pl.Expr | None = None, *, fault: bool = True) -> None:
        """A `fault` is a row that should have been usable. Many of them mean that the file is being misread."""
        mask = self.frame.select(which.fill_null(False)).to_series()
        if mask.any():
            self.aside.append(SetAside(reason, int(mask.sum()), self.examples(mask, show)))
            self.faults += self.aside[-1:] * fault
            self.frame = self.frame.filter(~mask)

    def examples(self, mask: pl.Series, show: pl.Expr | None) -> tuple[str, ...]:
        first = self.frame[mask.arg_true().head(EXAMPLES)]
        shown = first.select(FILE, LINE, shown=pl.lit(None) if show is None else show.cast(pl.String))
        return tuple(
            f"{self.places[file]} {line}" + (f": {listed([text])}" if text else "") for file, line, text in shown.rows()
        )

    def participants(self) -> tuple[list[str], pl.Series]:
        """The ids, and each row's index into them."""
        ids, owners = coded(self.frame[WHO])
        if self.doubtful_id and len(ids) == len(owners) > 20:
            raise InputError(
                f"Every row of {self.name} has its own {self.doubtful_id!r}, so that column may only number the rows. "
                f"Name the participants' column with {ID.flag}."
            )
        self.notes += _lookalikes(ids)
        return ids, owners

    def finish(self, options: ReadOptions, advice: str = "") -> Reading:
        faulty = sum(fault.rows for fault in self.faults)
        if self.frame.is_empty():
            raise InputError(
                " ".join([f"{self.name} has no rows that can be used.", *map(str, self.aside), advice]).strip()
            )
        if faulty > max(options.bad_rows * (faulty + self.frame.height), EXAMPLES if options.bad_rows else 0):
            found = "; and ".join(fault.description for fault in self.faults)
            raise InputError(
                f"Too much of {self.name} cannot be used ({faulty / (faulty + self.frame.height):.1%}): {found}. "
                f"{advice or 'Correct them.'} To go on without those rows, raise --bad-rows."
            )
        return Reading(self.facts, tuple(self.aside), tuple(self.notes))


def gather(
    source: Source, options: ReadOptions, choose: Chooser, compact: Callable[[pl.DataFrame], pl.DataFrame]
) -> Rows:
    """`choose` names the columns to keep from each part, given its id column. `compact` shrinks each batch."""
    rows = Rows(source.name, pl.DataFrame(), [], {}, [])
    ids = pl.Categorical(pl.Categories.random())

    def shrink(batch: pl.DataFrame) -> pl.DataFrame:
        batch = compact(batch.with_columns(pl.col(WHO).cast(ids), pl.col(SURPLUS).str.strip_chars() != ""))
        limits.check(distinct_so_far(batch[WHO]), limits.PARTICIPANTS, "ids", source.name)
        return batch

    shrinking: list[Future[pl.DataFrame]] = []
    with ThreadPoolExecutor(1) as worker:  # it shrinks one batch while the next is parsed
        for batch in _joined(_batches(rows, source, options, choose)):
            if shrinking:
                shrinking[-1].result()
            shrinking.append(worker.submit(shrink, batch))
    if not shrinking:
        raise InputError(f"{source.name} has no rows.")
    rows.frame = pl.concat(each.result() for each in shrinking)
    rows.facts["rows"] = f"{rows.frame.height:,}"
    rows.set_aside(pl.col(SURPLUS), "with more cells than the header, as from a separator inside an unquoted cell")
    _clean_ids(rows)
    return rows


def _batches(rows: Rows, source: Source, options: ReadOptions, choose: Chooser) -> Iterator[pl.DataFrame]:
    owners: Sequence[str] = ()
    count, empty = 0, []
    for index, part in enumerate(source.parts(options)):
        rows.places.append(f"{listed([part.name])}, {part.unit}" if source.folder else part.unit)
        empty.append(part.name)
        if part.batches is None:
            continue
        if not rows.facts:
            rows.facts.update(part.facts)
            owners = _describe_ids(rows, source, part, options)
        who = None if owners else required(part.columns, ID, options, part.name)
        chosen = {name: pl.col(str(column)).str.strip_chars() for name, column in choose(part, who).items()}
        chosen |= {WHO: pl.lit(owners[index]) if owners else pl.col(str(who)), FILE: pl.lit(index, pl.UInt32)}
        before = count
        for cells in part.batches:
            batch = cells.select(LINE, SURPLUS, **chosen).collect(engine="in-memory")
            count += batch.height
            limits.check(count, limits.ROWS, "rows", source.name)
            yield batch
        if count > before:
            empty.pop()
    if empty:
        rows.notes.append(f"Found no rows in {listed(empty, 5)}.")


def _joined(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Puts small files together, since each batch has a fixed cost."""
    waiting, cells = [], 0
    for batch in batches:
        waiting.append(batch)
        cells += batch.height * batch.width
        if cells >= BATCH_CELLS:
            yield pl.concat(waiting, rechunk=len(waiting) > 8)
            waiting, cells = [], 0
    if cells:
        yield pl.concat(waiting, rechunk=True)


def distinct_so_far(values: pl.Series) -> int:
    """At least how many values this categorical column's batches have held, as codes are given out in order."""
    return (values.to_physical().to_frame().max().item() or 0) + 1


def distinct(values: pl.Series) -> pl.Series:
    """A categorical column's distinct values. Marking its codes takes a fraction of the time of `unique`."""
    present = np.zeros(distinct_so_far(values), bool)
    for codes in values.to_physical().get_chunks():
        present[codes.drop_nulls().to_numpy()] = True
    return pl.Series(np.flatnonzero(present), dtype=pl.UInt32).cat.to(values.dtype)


def coded(values: pl.Series) -> tuple[list[str], pl.Series]:
    """A categorical column's distinct values, and each row's index into them."""
    found = distinct(values)
    lookup = pl.zeros(distinct_so_far(found), pl.UInt32, eager=True)
    lookup.scatter(found.to_physical(), pl.int_range(len(found), dtype=pl.UInt32, eager=True))
    return found.to_list(), lookup.gather(values.to_physical())


def _describe_ids(rows: Rows, source: Source, first: Part, options: ReadOptions) -> Sequence[str]:
    """Records where the ids come from. Gives each file's participant, unless a column does."""
    if source.folder:
        rows.facts["files"] = f"{len(source.files):,}"
    if source.skipped:
        rows.notes.append(f"Did not read {listed(source.skipped, 5)}. To choose files, give --files.")
    id_from = options.id_from or _id_from(source, first, options)
    if id_from == "column":
        column = first.columns[required(first.columns, ID, options, first.name)]
        rows.facts["participant"] = f"column {column!r}"
        rows.doubtful_id = column if not options.id_column and ID.tier(column) == DOUBTFUL_ID else None
        return ()
    owners = source.owners(id_from)
    rows.facts["participant"] = f"the {id_from}'s name"
    if not options.id_from:
        rows.notes.append(f"Found no id column, so each file is one participant: {listed(owners, 3)}.")
    return owners


def _id_from(source: Source, first: Part, options: ReadOptions) -> str:
    if source.folder is None or options.id_column:
        return "column"
    column = recognised(first.columns, ID, options, first.name)
    if column is not None and ID.tier(first.columns[column]) != DOUBTFUL_ID:
        return "column"
    if column is not None or source.nested:
        raise InputError(
            f"What names the participants in {source.name}? Give --id-from file, --id-from folder, "
            f"or {ID.flag} with one of {listed(first.columns)}."
        )
    return "file"


def _clean_ids(rows: Rows) -> None:
    """Works on the distinct ids, which are few beside the rows."""
    kind = rows.frame.schema[WHO]
    written = distinct(rows.frame[WHO]).cast(pl.String)
    cleaned = written.str.strip_chars().str.strip_chars("\ufeff\u200b").str.normalize("NFC")
    cleaned = cleaned.str.replace(r'^="(.*)"$', "$1")  # how exports keep leading zeros from Excel
    if (cleaned != written).any():
        _, codes = coded(rows.frame[WHO])
        rows.frame = rows.frame.with_columns(cleaned.cast(kind).gather(codes).alias(WHO))
    who = pl.col(WHO)
    rows.set_aside(who.is_null() | who.is_in(MISSING), "with no participant", who)
    for pattern, reason in (
        (ROUNDED_BY_EXCEL, "with an id that a spreadsheet has rounded"),
        (r"\p{Cc}|^.{201}", "with an id that holds a control character or is over 200 characters"),
    ):
        if spoilt := cleaned.filter(cleaned.str.contains(pattern)).to_list():
            rows.set_aside(who.is_in(spoilt), reason, who)


def _lookalikes(ids: Sequence[str]) -> list[str]:
    groups = defaultdict(list)
    for name in ids:
        groups[PADDING.sub("", unicodedata.normalize("NFKC", name).casefold())].append(name)
    alike = sorted(sorted(group) for group in groups.values() if len(group) > 1)
    examples = "; ".join(listed(group, 3) for group in alike[:EXAMPLES]) + "; ..." * (len(alike) > EXAMPLES)
    return [f"These ids look alike, and count as different participants: {examples}."] if alike else []
