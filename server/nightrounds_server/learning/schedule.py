"""Which kind of round comes next. A cycle is statistics, then training with evaluations, and then a rest."""

from dataclasses import dataclass, replace

from nightrounds.messages import Kind
from nightrounds.study import Study

DAY = 86_400
SESSION = 3.5 * DAY


@dataclass(frozen=True)
class Schedule:
    statistics_due: bool = True
    cycle: int = 1
    trained: int = 0
    """Training rounds in this cycle."""
    unevaluated: int = 0
    """Training rounds since the last evaluation."""
    resting_since: float | None = None
    put_off_until: float | None = None
    """The first cycle waits for more rows, and takes its statistics again then."""
    learning_sums: int = 0
    """Statistics and training rounds that were ever unmasked. With differential privacy, each one spends budget."""
    evaluation_sums: int = 0


def next_kind(study: Study, schedule: Schedule) -> Kind | None:
    """None while resting, or once training has ended."""
    evaluations = evaluations_left(study, schedule)
    if schedule.resting_since is not None or schedule.put_off_until is not None or not evaluations:
        return None
    wanted = study.rounds.train if schedule.cycle == 1 else study.rounds.retrain
    if schedule.trained >= wanted or not uploads_left(study, schedule):
        return "evaluate" if schedule.unevaluated else None
    if schedule.statistics_due:
        return "statistics"
    # The last evaluation in a privacy budget is kept for the end of the cycle.
    return "evaluate" if schedule.unevaluated >= study.rounds.evaluate_every and evaluations > 1 else "train"


def after_round(study: Study, schedule: Schedule, kind: Kind, now: float) -> Schedule:
    match kind:
        case "statistics":
            schedule = replace(schedule, statistics_due=False)
        case "train":
            schedule = replace(schedule, trained=schedule.trained + 1, unevaluated=schedule.unevaluated + 1)
        case "evaluate":
            schedule = replace(schedule, unevaluated=0)
    schedule = after_unmasking(schedule, kind)
    return schedule if next_kind(study, schedule) else replace(schedule, resting_since=now)


def put_off(schedule: Schedule, now: float) -> Schedule:
    """After a statistics round that found too few rows. Each device gains one with each session."""
    return replace(after_unmasking(schedule, "statistics"), put_off_until=now + SESSION)


def after_unmasking(schedule: Schedule, kind: Kind) -> Schedule:
    """A sum spends budget once it has been seen, even if it is then discarded."""
    if kind == "evaluate":
        return replace(schedule, evaluation_sums=schedule.evaluation_sums + 1)
    return replace(schedule, learning_sums=schedule.learning_sums + 1)


def after_failure(study: Study, schedule: Schedule, kind: Kind) -> Schedule:
    """The round is tried again, unless it is an evaluation that would hold up training."""
    postponed = replace(schedule, unevaluated=1)
    return postponed if kind == "evaluate" and next_kind(study, postponed) == "train" else schedule


def resumes_at(study: Study, schedule: Schedule) -> float | None:
    """When the next cycle begins; None if there will be none."""
    if schedule.put_off_until is not None:
        return schedule.put_off_until
    if not study.rounds.retrain or uploads_left(study, schedule) < 2 or not evaluations_left(study, schedule):
        return None
    return 0.0 if schedule.resting_since is None else schedule.resting_since + study.rounds.retrain_days * DAY


def woken(study: Study, schedule: Schedule, now: float) -> Schedule:
    due = None if next_kind(study, schedule) else resumes_at(study, schedule)
    if due is None or now < due:
        return schedule
    if schedule.put_off_until is not None:
        return replace(schedule, put_off_until=None)
    return replace(schedule, statistics_due=True, cycle=schedule.cycle + 1, trained=0, resting_since=None)


def uploads_left(study: Study, schedule: Schedule) -> float:
    return max(study.privacy.contributions - schedule.learning_sums, 0) if study.privacy.epsilon else float("inf")


def evaluations_left(study: Study, schedule: Schedule) -> float:
    return max(study.privacy.evaluations - schedule.evaluation_sums, 0) if study.privacy.epsilon else float("inf")


def round_seed(study: Study, number: int) -> int:
    return (study.seed * 1_000_003 + number) % 2**31
