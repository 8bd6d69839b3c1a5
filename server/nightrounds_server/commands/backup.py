"""`nightrounds backup` and `nightrounds restore`."""

import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from nightrounds.study import load_study
from nightrounds_server.commands.folder import DatabaseOption, FolderArgument, StudyFolder
from nightrounds_server.commands.keyholding import KeyHolderCaOption, keyholder_of
from nightrounds_server.storage import backup as copies
from nightrounds_server.storage.database import Database


def backup(
    out: Annotated[Path, typer.Option(help="The file to write.")],
    folder: FolderArgument = Path(),
    database: DatabaseOption = None,
) -> None:
    """Copy the study into one file, while it runs."""
    with closing(Database(StudyFolder(folder).database(database))) as opened:
        copies.back_up(opened, out)
    typer.echo(f"Wrote {out}. It holds pseudonyms, shared risks and carers' notes, so keep it as you keep those.")


def restore(
    source: Annotated[Path, typer.Option("--from", help="The backup.")],
    folder: FolderArgument = Path(),
    database: DatabaseOption = None,
    keyholder_ca: KeyHolderCaOption = None,
) -> None:
    """Put the study back as it was, without anyone who has withdrawn since. The key holder must be reachable."""
    served = StudyFolder(folder)
    study = load_study(served.study)
    with closing(Database(served.database(database, create=True))) as opened:
        copies.restore(opened, source, keyholder_of(served, study, keyholder_ca), time.time())
    typer.echo("Restored. Anyone who enrolled after the backup needs a new invitation.")
