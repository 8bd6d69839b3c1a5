"""What a study is doing, and why it is waiting."""

from datetime import UTC, datetime
from typing import Literal

from sqlalchemy import select

from nightrounds.messages import Kind, Message, Release
from nightrounds.study import Study
from nightrounds_server import accounting, roll
from nightrounds_server.learning import schedule
from nightrounds_server.storage import tables
from nightrounds_server.storage.ledger import Ledger
from nightrounds_server.storage.state import State

Phase = Literal["enrolling", "collecting", "closing", "waiting_for_keyholder", "paused", "resting", "ended"]
OBSTACLES = {
    "not_charging": "not charging",
    "in_use": "in use",
    "metered": "on a metered network",
    "low_battery": "low on battery",
    "outside_hours": "outside the agreed hours",
    "unhealthy": "too hot or short of power",
    "no_consent": "without consent to train",
    "no_rows": "without labelled rows yet",
    "nightly_cap": "at their nightly cap",
    "budget_spent": "out of privacy budget",
    "already_given": "waiting for a session to end",
    "failed": "unable to finish their work",
}


class RoundStatus(Message):
    number: int
    kind: Kind
    goal: int
    received: int
    needed: int
    deadline: float


class PrivacyStatus(Message):
    epsilon: float | None
    delta: float | None
    epsilon_spent: float | None
    minimum_cohort: int


class Status(Message):
    study: str
    state: Phase
    reason: str
    round: RoundStatus | None
    training_rounds: int
    last_note: str | None
    release: Release | None
    enrolled: int
    privacy: PrivacyStatus


def status_of(ledger: Ledger) -> Status:
    (study, state), now = ledger.recent(), ledger.clock()
    with ledger.database.read() as connection:
        marks = roll.counts(connection, now)
        last_note = connection.scalar(select(tables.rounds.c.note).order_by(tables.rounds.c.number.desc()).limit(1))
    phase, reason = _explain(study, state, marks)
    current, plan, privacy = state.round, state.schedule, study.privacy
    return Status(
        study=study.name,
        state=phase,
        reason=reason,
        round=current and RoundStatus(**vars(current), needed=max(current.goal - current.received, 0)),
        training_rounds=state.steps,
        last_note=last_note,
        release=state.release,
        enrolled=state.fleet,
        privacy=PrivacyStatus(
            epsilon=privacy.epsilon,
            delta=privacy.delta if privacy.epsilon else None,
            epsilon_spent=accounting.epsilon_spent(study, plan.learning_sums, plan.evaluation_sums),
            minimum_cohort=privacy.minimum_cohort,
        ),
    )


def _explain(study: Study, state: State, marks: dict[str, int]) -> tuple[Phase, str]:
    current, least = state.round, study.privacy.minimum_cohort
    if state.trouble:
        return "waiting_for_keyholder", f"{state.trouble} The round keeps its uploads, and closes when that is mended."
    if state.paused:
        return "paused", "The operator has paused the study."
    if current and current.phase != "collecting":
        return "closing", f"Round {current.number} is being unmasked."
    if current:
        reason = f"Round {current.number} ({current.kind}) needs {current.goal - current.received} more devices."
        held_up = sorted(((marks[name], words) for name, words in OBSTACLES.items() if marks.get(name)), reverse=True)
        if not marks.get(roll.ELIGIBLE):
            reason += " No device has been idle, charging and unmetered with rows to give."
        if shown := [f"{count} {words}" for count, words in held_up[:3] if count >= least]:
            reason += f" Devices lately held up: {', '.join(shown)}."
        return "collecting", reason
    if kind := schedule.next_kind(study, state.schedule):
        missing = least - state.enrolled.get(accounting.role_for(study, kind), 0)
        if missing <= 0:
            return "closing", "The next round is about to open."
        return "enrolling", f"The next round ({kind}) needs {missing} more devices in its role to enrol."
    if (due := schedule.resumes_at(study, state.schedule)) is not None:
        return "resting", f"Training resumes on {datetime.fromtimestamp(due, UTC):%Y-%m-%d at %H:%M} UTC."
    cause = "the privacy budget allows no more" if study.privacy.epsilon else "the study asks for no retraining"
    return "ended", f"Training has ended, since {cause}. Devices go on giving risks."
