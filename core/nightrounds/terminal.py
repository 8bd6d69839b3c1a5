"""What commands print: one JSON object or a readable report on standard output, and progress on standard error."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from rich.console import Console

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def print_json(report: dict[str, Any]) -> None:
    sys.stdout.write(json.dumps(report, allow_nan=False, default=str) + "\n")


def console(*, stderr: bool = False) -> "Console":
    """Markup is off, so that a participant's id or a study's name is printed as written."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
