"""The one reader of activity logs and feature tables."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nightrounds.logs.data import Log, Table, ranked, starts_of
from nightrounds.logs.options import ReadOptions
from nightrounds.sessions import day_number


def _frame(source: Any) -> Any:
    import polars as pl

    with Path(source).open() as file:
        return pl.read_csv(source, infer_schema=False, separator=";" if ";" in file.readline() else ",")


def read_log(source: Any, options: ReadOptions | None = None) -> Log:
    options, frame = options or ReadOptions(), _frame(source)
    ids, owners = np.unique(frame[options.id_column or frame.columns[0]].to_list(), return_inverse=True)
    days = frame[options.time_column or "timestamp"].str.head(10).str.to_date().to_physical().to_numpy()
    log = Log.from_events(ids.tolist(), owners, days, name=Path(source).name)
    log = replace(log, synthetic=all(name.startswith("synthetic-") for name in log.ids))
    return log.before(day_number(options.until) + 1) if options.until else log


def read_table(source: Any, options: ReadOptions | None = None) -> Table:
    options, frame = options or ReadOptions(), _frame(source)
    who, label = options.id_column or frame.columns[0], options.label_column or "label"
    others = (who, label, "row", "split", options.split_column, *options.ignore_columns)
    features = options.features or tuple(name for name in frame.columns if name not in others)
    names, codes = np.unique(frame[who].to_list(), return_inverse=True)
    ids, owners = ranked(names.tolist(), codes)
    frame = frame[np.argsort(owners, kind="stable")]
    classes, labels = np.unique(frame[label].to_list(), return_inverse=True)
    return Table(
        ids=ids,
        features=features,
        classes=tuple(classes.tolist()),
        x=frame.select(features).to_numpy().astype(np.float32, order="C"),
        labels=labels.astype(np.int32),
        starts=starts_of(np.bincount(owners)),
        test=(frame[options.split_column] == "test").to_numpy() if options.split_column else None,
        name=Path(source).name,
    )
