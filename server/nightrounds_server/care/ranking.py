"""Which group each person is in, and the order within it. This is the one query that says who may be shown at all.

Ranking by risk alone would fill every list with people who left long ago, since nobody is surer to stay away.
"""

from typing import Any, Literal, get_args

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    Subquery,
    and_,
    case,
    false,
    func,
    literal,
    null,
    or_,
    select,
    union_all,
)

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
_IS_HANDLED = cases.c.handled_at.is_not(None)
_LONG_HIGH = and_(
    risks.c.band == "high",
    or_(risks.c.reported_at - risks.c.band_since > RECENT, and_(~risks.c.rose, risks.c.risk >= ALL_BUT_CERTAIN)),
)


def silent_after(care: Care) -> float:
    return min(care.silent_days, care.expire_days) * DAY


def listed(care: Care, now: float, *, only: Group | Literal["set_aside"] | None = None) -> Subquery:
    """Those who share their risk, and those who never used their invitation. An expired score is already empty here.

    `usual` is a person's group but for a call, a snooze or a closure. `only` spares the rows that an index shows
    cannot be in that group.
    """
    fresh = risks.c.reported_at > now - care.expire_days * DAY
    silent, tests = risks.c.reported_at <= now - silent_after(care), _usual_groups(care, now)
    usual = literal(only) if only in tests else case(*((test, name) for name, test in tests.items()))
    fell_silent_since_handled = and_(silent, risks.c.reported_at + silent_after(care) > cases.c.handled_at)
    score = {name: case((fresh, risks.c[name])) for name in ("risk", "band", "release", "band_since", "rose")}
    about_score = score | {"long_high": case((and_(fresh, _LONG_HIGH), 1), else_=0), "reported_at": risks.c.reported_at}
    sharers = select(
        risks.c.participant.label("id"),
        case(*_set_aside(now, unless=fell_silent_since_handled), else_=usual).label("group"),
        usual.label("usual"),
        case((silent, "silent"), else_=risks.c.state).label("state"),
        null().label("invited_at"),
        cases.c.handled_at,
        cases.c.back_at,
        *(column.label(name) for name, column in about_score.items()),
    ).select_from(risks.outerjoin(cases, cases.c.participant == risks.c.participant))
    if only in tests:
        return sharers.where(tests[only]).subquery()
    invited = select(
        participants.c.id,
        case(*_set_aside(now, unless=false()), else_="not_enrolled"),
        literal("not_enrolled"),
        literal("not_enrolled"),
        participants.c.invited_at,
        cases.c.handled_at,
        cases.c.back_at,
        *(null().label(name) for name in about_score),
    ).select_from(participants.outerjoin(cases, cases.c.participant == participants.c.id))
    if only in ("set_aside", "waiting", "closed"):
        handled = select(cases.c.participant).where(_IS_HANDLED)  # as a list, or SQLite would start from every risk
        sharers, invited = sharers.where(risks.c.participant.in_(handled)), invited.where(_IS_HANDLED)
    return union_all(sharers.where(false()) if only == "not_enrolled" else sharers, invited.where(INVITED)).subquery()


def sizes(connection: Connection, care: Care, now: float) -> dict[Group, int]:
    """Each usual group is counted in an index, and then the few who were set aside are moved."""
    people, tests = listed(care, now, only="set_aside"), _usual_groups(care, now) | {"not_enrolled": INVITED}
    moves = select(people.c.usual, people.c.group, func.count()).group_by(people.c.usual, people.c.group)
    usual = (select(null(), literal(name), func.count()).where(test) for name, test in tests.items())
    found: dict[Group, int] = dict.fromkeys(get_args(Group), 0)
    for left, joined, count in connection.execute(union_all(moves, *usual)):
        found[joined] += count
        if left:
            found[left] -= count
    return found


def members(care: Care, now: float, group: Group) -> Select[Any]:
    """The group's ids, in order."""
    people = listed(care, now, only=group)
    return select(people.c.id).where(people.c.group == group).order_by(*_order(people, group))


def _usual_groups(care: Care, now: float) -> dict[Group, ColumnElement[bool]]:
    """Each sharer passes exactly one of these tests."""
    at, band, quiet_by = risks.c.reported_at, risks.c.band, now - silent_after(care)
    heard = at > quiet_by
    return {
        "silent": and_(at <= quiet_by, at > quiet_by - RECENT),
        "long_silent": at <= quiet_by - RECENT,
        "too_early": and_(heard, band.is_(None)),
        "low": and_(heard, band == "low"),
        "raised": and_(heard, band == "raised"),
        "long_high": and_(heard, _LONG_HIGH),
        "high": and_(heard, band == "high", _LONG_HIGH.is_not(True)),
    }


def _order(people: Subquery, group: Group) -> tuple[ColumnElement[Any], ...]:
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
    handled = and_(_IS_HANDLED, ~unless)
    return (and_(handled, cases.c.back_at.is_(None)), "closed"), (and_(handled, cases.c.back_at > now), "waiting")
