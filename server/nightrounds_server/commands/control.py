"""`nightrounds study`: the operator's controls."""

from pathlib import Path
from typing import Annotated

import typer

from nightrounds_server.commands.client import CaOption, StaffClient, TokenOption, UrlOption
from nightrounds_server.commands.folder import FolderArgument

app = typer.Typer(help="Control a running study.")
Who = Annotated[str, typer.Option(help="The participant.")]


@app.command()
def pause(
    folder: FolderArgument = Path(), url: UrlOption = None, token_file: TokenOption = None, ca_file: CaOption = None
) -> None:
    """Select no devices and open no rounds."""
    StaffClient(folder, url, token_file, ca_file).call("POST", "/v1/pause")
    typer.echo("Paused. Devices go on giving risks from the current release.")


@app.command()
def resume(
    folder: FolderArgument = Path(), url: UrlOption = None, token_file: TokenOption = None, ca_file: CaOption = None
) -> None:
    """Go on after a pause."""
    StaffClient(folder, url, token_file, ca_file).call("POST", "/v1/resume")
    typer.echo("Resumed.")


@app.command()
def rollback(
    to: Annotated[int, typer.Option(help="The release's version.")],
    folder: FolderArgument = Path(),
    url: UrlOption = None,
    token_file: TokenOption = None,
    ca_file: CaOption = None,
) -> None:
    """Make an earlier release the current one."""
    StaffClient(folder, url, token_file, ca_file).call("POST", "/v1/rollback", {"version": to})
    typer.echo(f"Release {to} is current. Each device fetches it at its next call.")


@app.command()
def revoke(
    pseudonym: Who,
    folder: FolderArgument = Path(),
    url: UrlOption = None,
    token_file: TokenOption = None,
    ca_file: CaOption = None,
) -> None:
    """End a lost phone's token, and keep the participant's place."""
    StaffClient(folder, url, token_file, ca_file).call("POST", "/v1/revocations", {"pseudonym": pseudonym})
    typer.echo("Revoked. `nightrounds invite --replace` lets a new phone take the place.")


@app.command()
def withdraw(
    pseudonym: Who,
    folder: FolderArgument = Path(),
    url: UrlOption = None,
    token_file: TokenOption = None,
    ca_file: CaOption = None,
) -> None:
    """Erase a participant who cannot do so from their phone."""
    reply = StaffClient(folder, url, token_file, ca_file).call("POST", "/v1/withdrawals", {"pseudonym": pseudonym})
    typer.echo(f"Erased. If the phone ever calls again, it erases itself too. {reply['remains']}")
