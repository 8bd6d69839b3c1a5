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
    with opened(source, options) as found:
        return log_from(found, options)


def read_table(
    source: Any, options: ReadOptions | None = None, *, classes: tuple[str, ...] = (), labelled: bool = True
) -> Table:
    """The rows in a file, a folder, or a pandas or polars DataFrame.

    `classes` fixes the classes and their order. Unless `labelled`, a row needs no label, and one without gets -1.
    """
    from nightrounds.logs.features import table_from

    options = options or ReadOptions()
    with opened(source, options) as found:
        return table_from(found, options, classes, labelled)


@contextmanager
def opened(source: Any, options: ReadOptions) -> Iterator["Source"]:
    """Whatever goes wrong while it is read becomes an `InputError`."""
    from polars.exceptions import PanicException, PolarsError

    from nightrounds.logs.sources import Source

    found = Source.of(source, options)
    try:
        yield found
    except (PolarsError, PanicException) as error:
        raise InputError(f"Cannot read {found.name}: {str(error).splitlines()[0]}.") from error
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or found.name}: {error.strerror or error}.") from error
