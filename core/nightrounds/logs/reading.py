"""The one reader of activity logs and feature tables. polars is imported only when it is called."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from nightrounds.errors import InputError
from nightrounds.logs.data import Log, Table
from nightrounds.logs.options import ReadOptions

if TYPE_CHECKING:
    from nightrounds.logs.sources import Source


def read_log(source: Any, options: ReadOptions | None = None) -> Log:
    """The events in a file, a folder, or a pandas or polars DataFrame.

    For one person's history, which needs no id column, pass `id_from="file"` in the options.
    """
    from nightrounds.logs.events import log_from

    options = options or ReadOptions()
    with _opened(source, options) as opened:
        return log_from(opened, options)


def read_table(
    source: Any, options: ReadOptions | None = None, *, classes: tuple[str, ...] = (), labelled: bool = True
) -> Table:
    """The rows in a file, a folder, or a pandas or polars DataFrame.

    `classes` fixes the classes and their order. Unless `labelled`, a row needs no label, and one without gets -1.
    """
    from nightrounds.logs.features import table_from

    options = options or ReadOptions()
    with _opened(source, options) as opened:
        return table_from(opened, options, classes, labelled)


@contextmanager
def _opened(source: Any, options: ReadOptions) -> Iterator["Source"]:
    from polars.exceptions import PanicException, PolarsError

    from nightrounds.logs.sources import Source

    opened = Source.of(source, options)
    try:
        yield opened
    except (PolarsError, PanicException) as error:
        raise InputError(f"Cannot read {opened.name}: {str(error).splitlines()[0]}.") from error
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or opened.name}: {error.strerror or error}.") from error
