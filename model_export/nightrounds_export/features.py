"""The features of the `dropout` task. The graph computes them, so a change here reaches phones with the next bundle."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nightrounds_export.graph.examples import History


@dataclass(frozen=True)
class Feature:
    name: str
    value: Callable[["History"], Any]
    """One number for each ended session, from that session and earlier ones only."""
    high: float
    """Statistics are taken between 0 and this. The tighter it is, the less differential privacy's noise matters."""
    logged: bool = False
    """The network sees `log(1 + value)`."""


def fading(kept: float, sessions: int) -> tuple[float, ...]:
    return tuple(kept**ago for ago in range(sessions))


FAST, MEDIUM, SLOW = fading(0.6, 12), fading(0.85, 32), fading(0.96, 80)
SAME_DAYS = tuple(weight * (ago % 2) for ago, weight in enumerate(fading(0.9, 40)))
"""The sessions that fall on the same days of the week as the next one."""
BUSY = 30

# Sixteen, so that the default network can start with a pair of units for each. docs/recipe.md describes them.
HISTORY = (
    Feature("volume_last", lambda past: past.volume(BUSY), 3.5),
    Feature("volume_fast", lambda past: past.faded_mean(past.volume(BUSY), FAST), 3),
    Feature("volume_slow", lambda past: past.faded_mean(past.volume(BUSY), SLOW), 3),
    Feature("share_fast", lambda past: past.faded_mean(past.active, FAST), 1),
    Feature("share_medium", lambda past: past.faded_mean(past.active, MEDIUM), 1),
    Feature("share_slow", lambda past: past.faded_mean(past.active, SLOW), 1),
    Feature("share_lifetime", lambda past: past.active_so_far / past.tenure, 1),
    Feature("share_same_days", lambda past: past.faded_mean(past.active, SAME_DAYS, pseudo=0.5), 1),
    Feature("odds_medium", lambda past: 3 + past.log_odds(MEDIUM), 6),
    Feature("odds_slow", lambda past: 4 + past.log_odds(SLOW), 8),
    Feature("quiet", lambda past: past.quiet, 60, logged=True),
    Feature("streak", lambda past: past.since(1 - past.active), 60, logged=True),
    Feature("newness", lambda past: past.tenure**-0.5, 0.75),
    Feature("second_month", lambda past: past.stage(8, 16), 1),
    Feature("third_month", lambda past: past.stage(16, 24), 1),
    Feature("later_months", lambda past: past.stage(24, 52), 1),
)


def dropout_features(length: int, *, history: bool) -> tuple[Feature, ...]:
    """Summaries of the whole history, or the window's counts, oldest first."""

    def count(ago: int) -> Feature:
        return Feature(f"count_{ago}_ago", lambda past: past.count(ago), 50)

    return HISTORY if history else tuple(count(ago) for ago in reversed(range(length)))
