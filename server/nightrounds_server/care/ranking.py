"""Which group each person is in, and the order within it. This is the one query that says who may be shown at all.

Ranking by risk alone would fill every list with people who left long ago, since nobody is surer to stay away.
"""

from typing import Any, Literal, get_args

from sqlalchemy import ColumnElement, Subquery, and_, case, false, func, literal, null, or_, select, true, union_all

from nightrounds.messages import Band
from nightrounds.operations import Care
from nightrounds_server.storage.tables import cases, participants, risks

DAY = 86_400
RECENT = 14 * DAY
"""For how long a high band or a silence is news."""
ALL_BUT_CERTAIN = 0.95
"""Someone with a risk this high has most likely stopped already."""

Group = Literal[
    "high", "silent", "raised", "not_enrolled", "long_high", "long_silent", "low", "too_early", "waiting", "closed"
]
View = Literal["today", Group]
URGENT: tuple[Group, ...] = ("high", "silent")
"""These take turns at the top of today's list, so that a flood of one cannot hide the other."""
IF_THERE_IS_ROOM: tuple[Group, ...] = ("raised", "not_enrolled", "long_high", "long_silent")

INVITED = and_(participants.c.role.is_(None), participants.c.code_hash.is_not(None))


def silent_after(care: Care) -> float:
    return min(care.silent_days, care.expire_days) * DAY


def listed(care: Care, now: float) -> Subquery:
    """Those who share their risk, and those who never used their invitation. An expired score is already empty here."""
    fresh = risks.c.reported_at > now - care.expire_days * DAY
    quiet_by = now - silent_after(care)
    silent = risks.c.reported_at <= quiet_by
    long_high = and_(
        risks.c.band == "high",
        or_(risks.c.reported_at - risks.c.band_since > RECENT, and_(~risks.c.rose, risks.c.risk >= ALL_BUT_CERTAIN)),
    )
    fell_silent_since_handled = and_(silent, risks.c.reported_at + silent_after(care) > cases.c.handled_at)
    group = case(
        *_set_aside(now, unless=fell_silent_since_handled),
        (silent, case((risks.c.reported_at > quiet_by - RECENT, "silent"), else_="long_silent")),
        (risks.c.band.is_(None), "too_early"),
        (long_high, "long_high"),
        else_=risks.c.band,
    )
    score = {name: case((fresh, risks.c[name])) for name in ("risk", "band", "release", "band_since", "rose")}
    about_score = score | {"long_high": case((and_(fresh, long_high), 1), else_=0), "reported_at": risks.c.reported_at}
    sharers = select(
        risks.c.participant.label("id"),
        group.label("group"),
        case((silent, "silent"), else_=risks.c.state).label("state"),
        null().label("invited_at"),
        cases.c.handled_at,
        cases.c.back_at,
        *(column.label(name) for name, column in about_score.items()),
    ).select_from(risks.outerjoin(cases, cases.c.participant == risks.c.participant))
    invited = select(
        participants.c.id,
        case(*_set_aside(now, unless=false()), else_="not_enrolled"),
        literal("not_enrolled"),
        participants.c.invited_at,
        cases.c.handled_at,
        cases.c.back_at,
        *(null().label(name) for name in about_score),
    ).select_from(participants.outerjoin(cases, cases.c.participant == participants.c.id))
    return union_all(sharers, invited.where(INVITED)).subquery()


def members(people: Subquery, group: Group) -> ColumnElement[bool]:
    # The first test follows from the second. It halves the time, by sparing most rows the look-up of their case.
    likely = people.c.band == group if group in get_args(Band) else true()
    return and_(people.c.state == "silent" if group == "silent" else likely, people.c.group == group)


def order(people: Subquery, group: Group) -> tuple[ColumnElement[Any], ...]:
    of, risk = people.c, func.coalesce(people.c.risk, 0)
    keys: dict[Group, tuple[ColumnElement[Any], ...]] = {
        "high": (of.rose.desc(), risk >= ALL_BUT_CERTAIN, risk.desc(), of.band_since.desc()),
        "silent": (of.long_high, of.reported_at.desc()),
        "not_enrolled": (of.invited_at,),
        "long_high": (risk, of.band_since.desc()),
        "long_silent": (of.reported_at.desc(),),
        "waiting": (of.back_at,),
        "closed": (of.handled_at.desc(),),
    }
    return *keys.get(group, (risk.desc(),)), of.id


def _set_aside(now: float, *, unless: ColumnElement[bool]) -> tuple[tuple[ColumnElement[bool], str], ...]:
    handled = and_(cases.c.handled_at.is_not(None), ~unless)
    return (and_(handled, cases.c.back_at.is_(None)), "closed"), (and_(handled, cases.c.back_at > now), "waiting")
