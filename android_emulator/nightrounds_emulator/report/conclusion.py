"""A trial's answer to a planner's questions, in plain words."""

from nightrounds_emulator.figures import CLOSE_ENOUGH, Figures, Waits
from nightrounds_emulator.report.wording import decimal, percent, several, size, whole

MISCALIBRATED = 0.05


def setting(found: Figures) -> str:
    """What was emulated, and what stood in for the real thing."""
    data = "synthetic data" if found.synthetic else found.data
    habits = "synthetic habits" if found.synthetic_habits else "habits from recorded intervals"
    if found.task == "table":
        start = "Each phone held its rows from the start."
    elif found.from_start:
        start = f"It started on {found.started} with empty phones, and replayed the log."
    elif found.replayed:
        start = f"It started on {found.started} with each phone's history imported, and replayed the rest of the log."
    else:
        start = "It started at the log's end, with each phone's history imported."
    return f"A trial of {several(found.phones, 'emulated phone')} on {data}, with {habits}. {start}"


def conclusion(found: Figures) -> list[str]:
    said = [_speed(found)]
    if found.releases:
        said += [_quality(found), *_doubts(found)]
    if weeks := [(each.auc, each.rule_auc) for each in found.by_week if each.auc and each.rule_auc]:
        ahead = sum(ours > rule for ours, rule in weeks)
        said.append(f"As they were given at the time, risks beat the rule in {ahead} of {several(len(weeks), 'week')}.")
    if found.from_start and found.waits.first_risk_days is not None:
        said.append(_waits(found.waits))
    costs, evenness = found.costs, found.evenness
    said.append(
        f"A typical phone downloaded {size(costs.received_bytes.median)} and sent {size(costs.sent_bytes.median)}."
    )
    if evenness.busiest_tenth is not None:
        said.append(
            f"Of the phones that could train, {percent(evenness.left_out)} never did, "
            f"and the busiest tenth gave {percent(evenness.busiest_tenth)} of the updates."
        )
    wrongly = found.ineligible_contributions
    said.append(f"{several(wrongly, 'upload') if wrongly else 'No upload'} left a phone in use, on battery or metered.")
    return said


def _speed(found: Figures) -> str:
    effort = f"{several(found.nights, 'night')} and {several(found.rounds, 'training round')}"
    if not found.releases:
        return f"No model was released in {effort}. {found.status} {found.last_note or ''}".strip()
    if found.auc is None or found.centralised_auc is None:
        return f"A model was released in {effort}."
    if found.nights_to_useful is None:
        return f"After {effort}, the release is not within {CLOSE_ENOUGH} AUC of centralised training."
    return (
        f"The model was useful after {several(found.nights_to_useful, 'night')}: "
        f"a release came within {CLOSE_ENOUGH} AUC of centralised training. The trial ran {effort}."
    )


def _quality(found: Figures) -> str:
    judged, quality = f"held-out {'rows' if found.held_out_rows else 'people'}", found.quality[found.measured_on]
    if found.auc is None or found.rule_auc is None:
        return f"The {judged} are all of one class, so the release could not be judged."
    if found.task == "table":
        return (
            f"On {judged}, the release's accuracy is {decimal(quality.accuracy)}, against "
            f"{decimal(quality.majority_accuracy)} for the majority class "
            f"and {decimal(quality.centralised_accuracy)} for centralised training."
        )
    low, high = found.gain_over_rule or (0, 0)
    lead = "clearly ahead of" if low > 0 else "clearly behind" if high < 0 else "too close to tell from"
    return (
        f"On {several(quality.people, 'held-out participant')}, the release's AUC is {decimal(found.auc)}: {lead} "
        f"the best simple rule at {decimal(found.rule_auc)} (95% interval of the gain: {low:+.3f} to {high:+.3f}). "
        f"Centralised training reaches {decimal(found.centralised_auc)}."
    )


def _waits(waits: Waits) -> str:
    said = f"A newcomer typically waited {whole(waits.first_risk_days)} days for a first band"
    if waits.first_model_risk_days is not None:
        said += f", and {whole(waits.first_model_risk_days)} for a risk from a model"
    if waits.first_release_days is not None:
        said += f". The study's own first release took {whole(waits.first_release_days)} days"
    return said + "."


def _doubts(found: Figures) -> list[str]:
    said, quality = [], found.quality["all"]
    if found.standing == "provisional":
        said.append("The release is provisional: too few people evaluated it for the coordinator to be sure.")
    if found.standing == "unchecked":
        said.append(f"That is still the starting model. {found.status}")
    if abs((quality.mean_risk or 0) - (quality.low_adherence or 0)) > MISCALIBRATED:
        said.append(
            f"Read its risks with care: they average {percent(quality.mean_risk)}, "
            f"and {percent(quality.low_adherence)} of the held-out windows had low adherence."
        )
    if found.epsilon:
        said.append(
            f"It bears the noise of differential privacy at epsilon = {found.epsilon:g}, but not the guarantee: "
            "a trial draws its noise from the seed."
        )
    return said
