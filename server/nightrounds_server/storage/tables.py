"""Every table. None links a participant to a round: see docs/privacy.md."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, Integer, LargeBinary, MetaData, String, Table, Text

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)

# One row.
study = Table(
    "study",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("settings", Text, nullable=False),
    Column("state", Text, nullable=False),
)

files = Table(
    "files",
    metadata,
    Column("digest", String(64), primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

optimiser = Table(
    "optimiser",
    metadata,
    Column("name", String(32), primary_key=True),
    Column("numbers", LargeBinary, nullable=False),
)

participants = Table(
    "participants",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("pseudonym", String(200), nullable=False, unique=True),
    Column("invited_at", Double, nullable=False),
    Column("code_hash", String(64), unique=True),
    Column("code_expires_at", Double),
    Column("token_hash", String(64), unique=True),
    Column("role", String(16), index=True),  # empty until the first enrolment
    Column("asked_before", Integer),  # rounds that the role had been asked into by the first enrolment
    Column("budget", Integer),
    Column("first_round", Integer),  # a replacement sits out the round that its predecessor may be in
)

# The open round only. A ticket is a keyed hash of the round under the device's token, which is never stored.
tickets = Table(
    "tickets",
    metadata,
    Column("ticket", String(32), primary_key=True),
    Column("status", String(16), nullable=False, index=True),  # working, uploaded, declined or broken
    Column("held_until", Double, nullable=False),
    Column("place", Integer, nullable=False),
    Column("seal", LargeBinary),
    Column("group_number", Integer),
)

uploads = Table(
    "uploads",
    metadata,
    Column("ticket", String(32), primary_key=True),
    Column("words", LargeBinary, nullable=False),
)

rounds = Table(
    "rounds",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("kind", String(16), nullable=False),
    Column("outcome", String(16), nullable=False),  # completed, abandoned or discarded
    Column("opened_at", Double, nullable=False),
    Column("closed_at", Double, nullable=False),
    Column("goal", Integer, nullable=False),
    Column("selected", Integer, nullable=False),
    Column("received", Integer, nullable=False),
    Column("declined", Integer, nullable=False),
    Column("broken", Integer, nullable=False),
    Column("groups_used", Integer, nullable=False),
    Column("groups_dropped", Integer, nullable=False),
    Column("note", Text),
    Column("evaluation", Text),
)

releases = Table(
    "releases",
    metadata,
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("round", Integer),  # the evaluation that accepted it; empty for a starting model
    Column("message", Text, nullable=False),
)

# Each mark has a keyed hash of its own, so one device's marks cannot be joined to each other or to it.
roll = Table(
    "roll",
    metadata,
    Column("week", Integer, primary_key=True, autoincrement=False),
    Column("stub", LargeBinary, primary_key=True),
    sqlite_with_rowid=False,
)

tallies = Table(
    "tallies",
    metadata,
    Column("week", Integer, primary_key=True, autoincrement=False),
    Column("mark", String(32), primary_key=True),
    Column("devices", Integer, nullable=False),
)

staff = Table(
    "staff",
    metadata,
    Column("name", String(100), primary_key=True),
    Column("role", String(16), nullable=False),
    Column("token_hash", String(64), nullable=False, unique=True),
    Column("created_at", Double, nullable=False),
)

# The dashboard's sign-ins. They end with their token.
sign_ins = Table(
    "sign_ins",
    metadata,
    Column("secret_hash", String(64), primary_key=True),
    Column("staff", ForeignKey("staff.name", ondelete="CASCADE"), nullable=False),
    Column("expires_at", Double, nullable=False),
)

# A row exists only while its participant agrees to share their risk.
risks = Table(
    "risks",
    metadata,
    Column("participant", ForeignKey("participants.id", ondelete="CASCADE"), primary_key=True),
    Column("reported_at", Double, nullable=False, index=True),
    # The rest is the score, which is emptied when it expires.
    Column("state", String(16)),
    Column("risk", Double),
    Column("band", String(16)),
    Column("release", Integer),
    Column("band_since", Double),
    Column("rose", Boolean),  # whether the report before `band_since` was in a lower band, or too early for one
    Index(None, "band", "reported_at", "band_since", "rose", "risk"),  # all that the worklist groups and ranks by
    sqlite_with_rowid=False,
)

# The care team's work on one person. It hangs from their consent to share, or else from their unused invitation.
cases = Table(
    "cases",
    metadata,
    Column("participant", ForeignKey("participants.id", ondelete="CASCADE"), primary_key=True),
    Column("sharer", ForeignKey("risks.participant", ondelete="CASCADE"), index=True),
    Column("handled_at", Double),  # empty while the person is on the list
    Column("back_at", Double),  # empty if they were closed
    sqlite_with_rowid=False,
)

notes = Table(
    "notes",
    metadata,
    Column("participant", ForeignKey("cases.participant", ondelete="CASCADE"), primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("at", Double, nullable=False),
    Column("carer", String(100), nullable=False),
    Column("action", String(16), nullable=False),
    Column("text", Text, nullable=False),
)

# An entry outlives the case that it is about, but then names nobody.
audit = Table(
    "audit",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("at", Double, nullable=False),
    Column("carer", String(100), nullable=False),
    Column("action", String(16), nullable=False),
    Column("view", String(16)),
    Column("people", Integer, nullable=False),
    Column("participant", ForeignKey("cases.participant", ondelete="SET NULL"), index=True),
)

# Random ids of people who withdrew and hashes of revoked tokens, so that a restore can erase them again.
erased = Table("erased", metadata, Column("key", String(64), primary_key=True))
