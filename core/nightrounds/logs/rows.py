"""Gathering a source's rows under their participants, with an account of every row that is left out."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from nightrounds.errors import InputError
from nightrounds.logs import limits
from nightrounds.logs.columns import DOUBTFUL_ID, ID, listed, recognised, required
from nightrounds.logs.data import Reading, SetAside
from nightrounds.logs.options import ReadOptions
from nightrounds.logs.parts import BATCH_ROWS, LINE, SURPLUS, Part
from nightrounds.logs.sources import Source

WHO, FILE = "who", "file"
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "null", "NULL", "None", "<NA>", r"\N", "-", ".")
EXAMPLES = 3
ROUNDED_BY_EXCEL = r"^\d([.,]\d{1,5})?E\+\d+$"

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
    done: list[pl.DataFrame] = []
    waiting: list[pl.DataFrame] = []
    owners: Sequence[str] = ()
    count = flushed = 0

    def flush() -> None:
        batch = pl.concat(waiting).with_columns(pl.col(WHO).cast(ids), pl.col(SURPLUS).str.strip_chars() != "")
        done.append(compact(batch))
        limits.check(done[-1][WHO].to_physical().to_frame().max().item() or 0, limits.PARTICIPANTS, "ids", source.name)
        waiting.clear()

    for index, part in enumerate(source.parts(options)):
        if index == 0:
            rows.facts.update(part.facts)
            owners = _describe_ids(rows, source, part, options)
        who = None if owners else required(part.columns, ID, options, part.name)
        chosen = {name: pl.col(str(column)).str.strip_chars() for name, column in choose(part, who).items()}
        chosen |= {WHO: pl.lit(owners[index]) if owners else pl.col(str(who)), FILE: pl.lit(index, pl.UInt32)}
        rows.places.append(f"{listed([part.name])}, {part.unit}" if source.folder else part.unit)
        for batch in part.batches:
            waiting.append(batch.select(LINE, SURPLUS, **chosen).collect(engine="in-memory"))
            count += waiting[-1].height
            limits.check(count, limits.ROWS, "rows", source.name)
            if (count - flushed) * len(chosen) >= BATCH_ROWS:
                flush()
                flushed = count
    if not count:
        raise InputError(f"{source.name} has a header, but no rows.")
    if waiting:
        flush()
    rows.frame = pl.concat(done)
    rows.facts["rows"] = f"{count:,}"
    rows.set_aside(pl.col(SURPLUS), "with more cells than the header, as from a separator inside an unquoted cell")
    _clean_ids(rows)
    return rows


def coded(values: pl.Series) -> tuple[list[str], pl.Series]:
    """A categorical column's distinct values, and each row's index into them."""
    distinct = values.unique().drop_nulls()
    codes = distinct.to_physical()
    lookup = pl.zeros((codes.to_frame().max().item() or 0) + 1, pl.UInt32, eager=True)
    lookup.scatter(codes, pl.int_range(len(codes), dtype=pl.UInt32, eager=True))
    return distinct.to_list(), lookup.gather(values.to_physical())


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
    written, codes = coded(rows.frame[WHO])
    cleaned = pl.Series(written, dtype=pl.String).str.strip_chars().str.strip_chars("\ufeff\u200b").str.normalize("NFC")
    cleaned = cleaned.str.replace(r'^="(.*)"$', "$1")  # how exports keep leading zeros from Excel
    if cleaned.to_list() != written:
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
        groups[re.sub(r"^['0]+|\.0+$", "", unicodedata.normalize("NFKC", name).casefold())].append(name)
    alike = sorted(sorted(group) for group in groups.values() if len(group) > 1)
    examples = "; ".join(listed(group, 3) for group in alike[:EXAMPLES]) + "; ..." * (len(alike) > EXAMPLES)
    return [f"These ids look alike, and count as different participants: {examples}."] if alike else []
