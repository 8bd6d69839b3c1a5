"""From a column of times to local days.

A written time is split into its date, of which a log has few distinct ones, and its clock, which matters only when
a time zone is named. A number's size gives its unit.
"""

import polars as pl

from nightrounds.errors import InputError
from nightrounds.logs.dates import ORDERS, read_dates
from nightrounds.logs.options import ReadOptions
from nightrounds.logs.rows import MISSING, ROUNDED_BY_EXCEL, Rows, coded, distinct_so_far

DAY = "day"
SECONDS_IN_DAY = 86_400
DISTINCT_DATES = 200_000

ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9:.]{5,18}(Z|[+-][0-9:]{2,5})?)?$"
CLOCK = (
    r"(?i)(?:T|^|[\s,_:]+(?:at\s|-\s)?)(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})(?::(?<second>[0-9]{2})(?:[.,:][0-9]+)?)?"
    r"\s*(?:(?<half>[ap])\.?\s?m\b\.?)?\s*(?<zone>(?-i:Z|UTC|GMT|[A-Z]{2,4}T)\b)?"
    r"\s*(?:(?<sign>[+-])(?<hours>[0-9]{1,2}):?(?<minutes>[0-9]{2})?)?(?:\s*[\[(].*)?"
)
BARE_CLOCK = r"(?:(T)|([/.-][0-9]{2,4}\.?,? ))([0-9]{2}|[0-9]\b)\.?([0-9]{2})(?:\.?([0-9]{2}))?"  # T101500 or 10.15.00
COMPACT_DATE = r"^(19|20)[0-9]{6}([0-9]{6})?$"

UNIX_UNITS = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
UNIX_RANGE = (631_152_000, 4_102_444_800)  # 1990 to 2100, in which no two units overlap
EXCEL_RANGE = (32_874, 73_051)  # the same years
EXCEL_1970 = 25_569


class Times:
    """Shrinks each batch's `time` column to `date`, `number` and `shift`, and dates the rows once all are in."""

    def __init__(self, options: ReadOptions, name: str) -> None:
        self.options, self.name = options, name
        self.written_in_utc = False
        self._dates = pl.Categorical(pl.Categories.random())

    def compact(self, batch: pl.DataFrame) -> pl.DataFrame:
        """`shift` is the seconds from the written date's midnight, in UTC, to the event; null where unknown."""
        text, number = pl.col("time"), pl.lit(None, pl.Float64)
        if batch["time"].str.contains(ISO).all():
            written = text.str.head(10)
        else:
            batch = batch.with_columns(number=_number(text), time=pl.when(~text.is_in(MISSING)).then(text))
            number = pl.col("number")
            batch = batch.with_columns(time=pl.when(number.is_null()).then(text))
            if not (batch["time"].str.contains(":", literal=True)).all():
                colons = text.str.replace(BARE_CLOCK, "${1}${2}${3}:${4}")
                batch = batch.with_columns(time=pl.when(text.str.contains(":")).then(text).otherwise(colons))
            written = text.str.replace(CLOCK, " ").str.strip_chars().replace("", None).fill_null(text).str.head(60)
        shift = pl.lit(None, pl.Int32)
        if self.options.timezone:
            batch = batch.with_columns(clock=text.str.extract_groups(CLOCK))
            shift, unknown_zone = _shift(pl.col("clock"), self.written_in_utc)
            written = pl.when(unknown_zone).then(text.str.head(60)).otherwise(written)
        batch = batch.with_columns(date=written.cast(self._dates), number=number, shift=shift)
        if distinct_so_far(batch["date"]) > DISTINCT_DATES:
            example = batch["time"].drop_nulls()[-1][:60]
            raise InputError(f"{self.name} has too many times that cannot be read, such as {example!r}.")
        return batch.drop("time", "clock", strict=False)

    def date(self, rows: Rows) -> None:
        """Adds `DAY`, and sets aside the rows that have none."""
        written, number = pl.col("date"), pl.col("number")
        # A column that the user picked may be one form's among many, as in REDCap, where most rows lack its time.
        rows.set_aside(written.is_null() & number.is_null(), "with no time", fault=self.options.time_column is None)
        rows.set_aside(written.is_in(["[not completed]"]), "for a survey that was not completed", fault=False)

        def place(text: str) -> str:
            return f"{text!r} ({rows.examples(rows.frame['date'].cast(pl.String) == text, None)[0]})"

        texts, codes = coded(rows.frame["date"])
        ordered = sorted(texts)  # so that a refusal quotes the same date every time
        days, order = read_dates(ordered, self.options.date_order, place)
        day_of = dict(zip(ordered, days, strict=True))
        day = pl.Series(DAY, [day_of[text] for text in texts] or [None], pl.Int32).gather(codes)
        forms = [f"dates, {ORDERS[order]}" if order else "dates"] * any(each is not None for each in days)
        rows.frame = rows.frame.with_columns(day)

        instant = pl.col(DAY).cast(pl.Int64) * SECONDS_IN_DAY + pl.col("shift")
        local = pl.col(DAY)
        if rows.frame["number"].count():
            if rows.frame["number"].is_between(*EXCEL_RANGE).any():
                forms.append("Excel's day numbers")
                local = local.fill_null(pl.when(number.is_between(*EXCEL_RANGE)).then(number.floor() - EXCEL_1970))
            for unit, size in UNIX_UNITS.items():
                fits = number.is_between(float(UNIX_RANGE[0] * size), float(UNIX_RANGE[1] * size))
                if rows.frame.select(fits.any()).item():
                    forms.append(f"Unix {unit}")
                    instant = instant.fill_null(pl.when(fits).then((number // size).cast(pl.Int64, strict=False)))
        unix = any(form.startswith("Unix") for form in forms)
        if unix or self.options.timezone:
            zoned = (instant * 1000).cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(self.options.timezone or "UTC")
            local = zoned.dt.date().cast(pl.Int32).fill_null(local)
        rows.frame = rows.frame.lazy().with_columns(local.cast(pl.Int32).alias(DAY)).collect(engine="streaming")
        rows.set_aside(
            pl.col(DAY).is_null(), "with a time that cannot be read", pl.coalesce(written.cast(pl.String), number)
        )
        rows.frame = rows.frame.drop("date", "number", "shift")

        zone = f"in {self.options.timezone}" if self.options.timezone else "in UTC" if unix else "as written"
        rows.facts["time"] += f": {' and '.join(forms)}; days {zone}"
        if unix and not self.options.timezone:
            rows.notes.append("Unix times are dated in UTC. For the participants' own days, give --timezone.")


def _number(text: pl.Expr) -> pl.Expr:
    number = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return pl.when(number.is_finite() & ~text.str.contains(f"{COMPACT_DATE}|{ROUNDED_BY_EXCEL}")).then(number)


def _shift(clock: pl.Expr, written_in_utc: bool) -> tuple[pl.Expr, pl.Expr]:
    """Also marks the times whose zone has only a name such as CST, which is not enough to place them."""

    def part(name: str) -> pl.Expr:
        return clock.struct[name].cast(pl.Int32)

    half, zone = clock.struct["half"].str.to_lowercase(), clock.struct["zone"]
    hour = pl.when(half.is_null()).then(part("hour")).otherwise(part("hour") % 12 + 12 * (half == "p"))
    offset = (part("hours") * 3600 + part("minutes").fill_null(0) * 60) * (1 - 2 * (clock.struct["sign"] == "-"))
    offset = offset.fill_null(pl.when(zone.is_in(["Z", "UTC", "GMT"]) | (zone.is_null() & written_in_utc)).then(0))
    shift = hour * 3600 + part("minute") * 60 + part("second").fill_null(0).clip(0, 59) - offset
    return shift.cast(pl.Int32), zone.is_not_null() & offset.is_null()
