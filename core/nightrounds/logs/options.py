"""How to read a study's data files."""

from pydantic import Field

from nightrounds.settings import Section


class ReadOptions(Section):
    id_column: str | None = Field(None, description="The column that names the participant.")
    time_column: str | None = Field(None, description="The column that holds each event's time.")
    timezone: str | None = Field(None, description="Date events in this IANA zone, not as they are written.")
