"""What a log or a table holds: its windows, each participant's class balance, and retention.

The bundle's graph defines windows and labels for training. They are counted again here so that looking at a file
needs no TensorFlow, and a test holds the two to the same answers.
"""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nightrounds.logs.data import Integers, Log, Table
from nightrounds.recipe import Recipe, Windows
from nightrounds.sessions import date_of, session_of

SESSIONS_AT_ONCE = 500_000


@dataclass(frozen=True, eq=False)
class Summary:
    data: Log | Table
    classes: tuple[str, ...]
    balance: Integers
    """[participants, classes]: labelled full windows, or a table's rows."""
    active_windows: int = 0
    retention: tuple[float, ...] = ()
    """For each week since joining, the share of people who were active in it, among those for whom it has ended."""
    followed: tuple[int, ...] = ()
    """The number of those people."""

    @property
    def one_class_only(self) -> int:
        return int(((self.balance > 0).sum(axis=1) == 1).sum())

    def report(self) -> dict[str, Any]:
        """What `inspect --json` prints."""
        data, totals = self.data, self.balance.sum(axis=0).tolist()
        if isinstance(data, Log):
            contents = {
                "events": data.events,
                "full_windows": sum(totals),
                "high_adherence_windows": totals[1],
                "active_windows": self.active_windows,
                "first_day": date_of(data.first_day).isoformat(),
                "last_day": date_of(data.last_day).isoformat(),
                "retention": list(self.retention),
            }
        else:
            contents = {
                "rows": len(data.x),
                "features": list(data.features),
                "classes": dict(zip(self.classes, totals, strict=True)),
                "test_rows": None if data.test is None else int(data.test.sum()),
            }
        return {
            "participants": len(data),
            **contents,
            "participants_with_rows": int(self.balance.any(axis=1).sum()),
            "participants_with_one_class": self.one_class_only,
            "synthetic": data.synthetic,
            "read": dict(data.reading.facts),
            "set_aside": [asdict(rows) for rows in data.reading.set_aside],
            "notes": list(data.reading.notes),
        }


def summarise(data: Log | Table, recipe: Recipe) -> Summary:
    if isinstance(data, Table):
        owners, classes = np.repeat(np.arange(len(data)), np.diff(data.starts)), len(data.classes)
        balance = np.bincount(owners * classes + data.labels, minlength=len(data) * classes)
        return Summary(data, data.classes, balance.reshape(-1, classes))
    lengths = data.current - session_of(data.event_days[data.starts[:-1]])
    longest = int(lengths.max(initial=0))
    balance, active_windows, active_weeks = np.zeros((len(data), 2), np.int64), 0, np.zeros(longest // 2, np.int64)
    step = SESSIONS_AT_ONCE // max(longest, 1)
    for start in range(0, len(data), step):
        people = range(start, min(start + step, len(data)))
        counts = _series(data.subset(people), longest)
        ended = np.arange(1, longest + 1) <= lengths[people, None]
        labelled, high, active = _windows(counts, ended, recipe.windows)
        balance[people] = np.column_stack([(labelled & ~high).sum(axis=1), (labelled & high).sum(axis=1)])
        active_windows += int((labelled & active).sum())
        active_weeks += ((counts[:, :-1:2] + counts[:, 1::2] > 0) & ended[:, 1::2]).sum(axis=0)
    followed = np.cumsum(np.bincount(lengths // 2)[::-1])[::-1][1:]
    retention = tuple((active_weeks / followed).tolist())
    return Summary(data, Recipe().classes, balance, active_windows, retention, tuple(followed.tolist()))


def _series(log: Log, width: int) -> Integers:
    """[participants, width]: events in each ended session, counted from each participant's first."""
    sessions, sizes = session_of(log.event_days), np.diff(log.starts)
    cells = sessions + np.repeat(np.arange(len(log)) * width - sessions[log.starts[:-1]], sizes)
    return np.bincount(cells[sessions < log.current], minlength=len(log) * width).reshape(len(log), width)


def _windows(counts: Integers, ended: NDArray[np.bool_], windows: Windows) -> tuple[NDArray[np.bool_], ...]:
    """For each full window: whether its horizon has ended, its label, and whether it holds any activity."""
    span = windows.length + windows.horizon
    scored = counts if windows.count == "events" else counts > 0
    so_far: Integers = np.pad(np.cumsum(scored, axis=1, dtype=np.int64), ((0, 0), (1, 0)))
    count = max(counts.shape[1] - span + 1, 0)
    start, middle, end = (so_far[:, offset : offset + count] for offset in (0, windows.length, span))
    return ended[:, span - 1 :], end - middle >= windows.needed, middle > start
