"""A week has two sessions: Monday to Thursday, and Friday to Sunday. Days and sessions are counted from 1970."""

from datetime import date, timedelta
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

EPOCH = date(1970, 1, 1)  # a Thursday, in session 0

Days = TypeVar("Days", int, NDArray[np.int64])


def day_number(day: date) -> int:
    return day.toordinal() - EPOCH.toordinal()


def date_of(day: int) -> date:
    return EPOCH + timedelta(days=day)


def session_of(day: Days) -> Days:
    return (day + 3) // 7 * 2 + (day + 3) % 7 // 4


def first_day(session: int) -> date:
    return date_of(session // 2 * 7 + session % 2 * 4 - 3)


def session_counts(days: ArrayLike, current: int, events: ArrayLike | None = None) -> NDArray[np.float32]:
    """One participant's series: events in each session from their first until, but without, the `current` one.

    Each of `days` is one event, unless `events` gives its number. The series is empty before a session has ended.
    """
    sessions = session_of(np.asarray(days, np.int64))
    ended = sessions < current
    if not ended.any():
        return np.zeros(0, np.float32)
    first = int(sessions.min())
    weights = None if events is None else np.asarray(events)[ended]
    return np.bincount((sessions[ended] - first).astype(np.intp), weights, current - first).astype(np.float32)
