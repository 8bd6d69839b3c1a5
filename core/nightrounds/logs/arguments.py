"""What every command that reads data shares: its options, and the loading of the data that they describe."""

import functools
import inspect
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from nightrounds.errors import InputError
from nightrounds.logs.data import Log, Table
from nightrounds.logs.options import ReadOptions
from nightrounds.sessions import date_of, day_number
from nightrounds.study import Study, load_study
from nightrounds.terminal import console

METAVARS = {"files": "PATTERN", "bad_rows": "SHARE", "timezone": "ZONE", "since": "YYYY-MM-DD", "until": "YYYY-MM-DD"}


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces a typer function's `study: Study` parameter with --study, --preset, --seed and the reading options."""

    @functools.wraps(command)
    def with_study(*, study: Path | None, preset: str | None, seed: int | None, **arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in ReadOptions.model_fields}
        data = {name: _listed(value) if isinstance(value, list) else value for name, value in given.items() if value}
        changes = {"data": data} if seed is None else {"data": data, "seed": seed}
        command(study=load_study(study, preset=preset).changed(**changes), **arguments)

    own = inspect.signature(command, eval_str=True).parameters.values()
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in own if each.name != "study"] + _shared_options()
    with_study.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_study.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_study


def load(source: Any, study: Study, *, quiet: bool = False) -> tuple[Study, Log | Table]:
    """The data at a path or in a DataFrame, or the synthetic cohort for None; and the study, completed from it.

    Unless `quiet`, standard error gets the features used and any rows set aside.
    """
    study, data = _read(source, study)
    if not quiet:
        announce(data)
    return study, data


def announce(data: Log | Table) -> None:
    features = [f"Features ({len(data.features)}): {', '.join(data.features)}."] if isinstance(data, Table) else []
    for line in (*features, *data.reading.notes, *data.reading.set_aside):
        console(stderr=True).print(str(line))


def _read(source: Any, study: Study) -> tuple[Study, Log | Table]:
    from nightrounds import synthetic
    from nightrounds.logs.reading import read_log, read_table

    if study.task == "dropout" and not study.data.label_column:
        if study.data.features or study.data.ignore_columns or study.data.split_column:
            raise InputError(
                "--features, --ignore-columns and --split-column are for a table. Give --label-column too."
            )
        if source is not None:
            return study, read_log(source, study.data)
        return study, _cut(synthetic.cohort(study.seed), study.data.until)
    if source is None:
        raise InputError("The synthetic cohort is an activity log. For the table task, name a file or a folder.")
    options = study.data.model_copy(update={"features": study.data.features or study.table.features})
    table = read_table(source, options, classes=study.table.classes)
    return study.changed(task="table", table={"features": table.features, "classes": table.classes}), table


def _cut(cohort: Log, until: date | None) -> Log:
    first, last = date_of(cohort.first_day), date_of(cohort.last_day)
    if until and not first <= until <= last:
        raise InputError(f"The synthetic cohort runs from {first} to {last}, so --until must be in that time.")
    return cohort.before(day_number(until) + 1) if until else cohort


def _shared_options() -> list[inspect.Parameter]:
    options = [
        _option("study", Path, "FILE", "The study file."),
        _option("preset", str, "NAME", "A built-in study, in place of a file."),
        _option("seed", int, "N", "Overrides the study's seed."),
    ]
    for name, field in ReadOptions.model_fields.items():
        kind, about = field.annotation, field.description or ""
        if get_origin(kind) is tuple:
            options.append(_option(name, list[str], "A,B", about))
        elif get_origin(first := (*get_args(kind), kind)[0]) is Literal:
            options.append(_option(name, str, "|".join(get_args(first)), about))
        else:
            options.append(_option(name, str, METAVARS.get(name, "NAME"), about))
    return options


def _option(name: str, kind: Any, metavar: str, about: str) -> inspect.Parameter:
    option = typer.Option("--" + name.replace("_", "-"), metavar=metavar, help=about, show_default=False)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _listed(values: list[str]) -> list[str]:
    return [item.strip() for value in values for item in value.split(",") if item.strip()]
