"""Risks from participants who agreed to share them."""

from sqlalchemy import delete, insert, select

from nightrounds.messages import RiskReport
from nightrounds_server.storage.ledger import Ledger
from nightrounds_server.storage.tables import participants, risks


def report_risk(ledger: Ledger, participant: str, report: RiskReport) -> None:
    values = {**report.model_dump(), "reported_at": ledger.clock()}
    with ledger.database.write() as connection:
        if connection.execute(risks.update().where(risks.c.participant == participant), values).rowcount:
            return
        if connection.scalar(select(participants.c.id).where(participants.c.id == participant)):
            connection.execute(insert(risks), {"participant": participant, **values})


def stop_sharing(ledger: Ledger, participant: str) -> None:
    with ledger.database.write() as connection:
        connection.execute(delete(risks).where(risks.c.participant == participant))
    ledger.database.scrub()
