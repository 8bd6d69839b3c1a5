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


HISTORY = (
    Feature("tenure", lambda past: past.tenure, 200, logged=True),
    Feature("lifetime_share", lambda past: past.active_so_far / past.tenure, 1),
    Feature("lifetime_rate", lambda past: past.events_so_far / past.tenure, 50, logged=True),
    Feature("quiet", lambda past: past.quiet, 100, logged=True),
    Feature("share_1", lambda past: past.share(1), 1),
    Feature("share_3", lambda past: past.share(3), 1),
    Feature("share_6", lambda past: past.share(6), 1),
    Feature("share_12", lambda past: past.share(12), 1),
    Feature("share_26", lambda past: past.share(26), 1),
)


def dropout_features(length: int, *, history: bool) -> tuple[Feature, ...]:
    """The window's counts, oldest first, and then what the whole history adds."""

    def count(ago: int) -> Feature:
        return Feature(f"count_{ago}_ago", lambda past: past.count(ago), 50, logged=history)

    return (*(count(ago) for ago in reversed(range(length))), *(HISTORY if history else ()))
