"""From an evaluation round's histograms to a verdict on the candidate, and its calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import hypot, sqrt
from typing import Literal

import numpy as np

from nightrounds import metrics
from nightrounds.bundle import Model
from nightrounds.recipe import Recipe
from nightrounds.vectors import BINS, LOGIT_RANGE, MODEL_SHARE, RULE_SHARE, Doubles, EvaluationSum
from nightrounds_server.learning.calibration import best_threshold, calibrated, fit_platt
from nightrounds_server.learning.sums import Sum, pooled

ENOUGH_PEOPLE = 10
LEAST_MARGIN = 0.01
LARGEST_STAND_IN = 5.0
BIN_LOGITS = (np.arange(BINS) + 0.5) * (2 * LOGIT_RANGE / BINS) - LOGIT_RANGE


@dataclass(frozen=True)
class CalibrationPoint:
    predicted: float
    observed: float
    share: float


@dataclass(frozen=True)
class Evaluation:
    """Figures on the evaluating devices' rows. They gate the candidate, so they are no unbiased report of it."""

    metric: Literal["auc", "accuracy"]
    candidate: float | None
    release: float | None
    rule: float | None
    margin: float
    """How far below the other two the candidate may fall before it is clearly worse."""
    people: tuple[int, ...]
    stand_in: float
    """How many people each lapsed participant stands for, counting those whose devices have gone."""
    calibration: tuple[CalibrationPoint, ...]
    """Of the first class's probability, which for the dropout task is the risk."""
    accepted: bool
    verdict: str

    @property
    def provisional(self) -> bool:
        return min(self.people) < ENOUGH_PEOPLE


def judge(
    recipe: Recipe, candidate: Model, groups: Sequence[Sum], *, with_release: bool, heard_share: float = 1.0
) -> tuple[Evaluation, Model]:
    """The verdict, and the candidate with its calibration and threshold set."""
    whole, classes, count = pooled(groups), len(recipe.classes), 1 + with_release
    parts = [EvaluationSum.read(classes, part) for part in np.split(whole.total * sqrt(count), count)]
    noise, first = whole.noise * sqrt(count), parts[0]
    stand_in = _stand_in(first.presence, heard_share)
    people = tuple(np.maximum(first.people.round(), 0).astype(int).tolist())
    histogram = _merged(first.model, stand_in, noise / MODEL_SHARE)
    scores = [_score(_merged(part.model, stand_in, noise / MODEL_SHARE)) for part in parts]
    score, release = scores[0], scores[1] if with_release else None
    points: tuple[CalibrationPoint, ...] = ()
    if classes == 2:
        rule = _score(_merged(first.rule, stand_in, noise / RULE_SHARE)) if recipe.task == "dropout" else 0.5
        rarer, rarer_mass = min(people), histogram.sum(axis=1).min()
        slope, shift = fit_platt(BIN_LOGITS, histogram, shifted=recipe.training.resample != "none", noise=noise)
        probabilities = calibrated(BIN_LOGITS, slope, shift)
        candidate = replace(candidate, slope=slope, shift=shift, threshold=best_threshold(probabilities, histogram))
        points = _curve(1 - probabilities, histogram)
    else:
        rarer, rarer_mass = max(people), histogram.sum()
        rule = float(histogram.sum(axis=1).max() / rarer_mass) if rarer_mass else None
    if not rarer:
        score = release = rule = None
    best = max(rule or 0, release or 0)
    # One standard error, from the people of the rarer class and from the noise.
    error = hypot(sqrt(best * (1 - best) / max(rarer, 1)) / 2, 2 * noise / max(rarer_mass, 1e-9))
    margin = float(np.clip(error, LEAST_MARGIN, 0.2))
    accepted, verdict = _verdict(score, release, rule, margin)
    metric: Literal["auc", "accuracy"] = "auc" if classes == 2 else "accuracy"
    return Evaluation(metric, score, release, rule, margin, people, stand_in, points, accepted, verdict), candidate


def _stand_in(presence: Doubles, heard_share: float) -> float:
    """Those who leave often uninstall, and take their labels along. Those who lapsed but kept the app stand in."""
    if presence[1] < 2:
        return 1.0
    lapsed_share = presence[1] / (presence[1] + max(presence[0], 0))
    return float(min(1 + (1 - heard_share) / max(heard_share * lapsed_share, 1e-9), LARGEST_STAND_IN))


def _merged(histograms: Doubles, stand_in: float, noise: float) -> Doubles:
    """[label, bin]. Cells that noise alone could explain are emptied, or they would blur every figure."""
    kept = np.where(histograms > 2 * noise, histograms, 0)
    return kept[0] + stand_in * kept[1]


def _score(histogram: Doubles) -> float | None:
    classes, bins = histogram.shape
    if classes > 2:
        return float(np.trace(histogram) / histogram.sum()) if histogram.any() else None
    return metrics.auc(np.repeat([0, 1], bins), np.tile(np.arange(bins), 2), histogram.ravel())


def _curve(risks: Doubles, histogram: Doubles) -> tuple[CalibrationPoint, ...]:
    fifths, mass = np.minimum(risks * 5, 4).astype(int), histogram.sum(axis=0)
    totals = (np.bincount(fifths, values) for values in (risks * mass, histogram[0], mass))
    return tuple(
        CalibrationPoint(float(predicted / held), float(observed / held), float(held / mass.sum()))
        for predicted, observed, held in zip(*totals, strict=True)
        if held > 0
    )


def _verdict(score: float | None, release: float | None, rule: float | None, margin: float) -> tuple[bool, str]:
    if score is None:
        return False, "The candidate could not be scored, since the evaluating devices hold too little of one class."
    for name, other in (("the simple rule", rule), ("the current release", release)):
        if other is not None and score < other - margin:
            return False, f"The candidate scored {score:.3f}, clearly below {name} at {other:.3f}."
    return True, f"The candidate scored {score:.3f}, and was released."
