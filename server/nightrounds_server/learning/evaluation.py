"""From an evaluation round's histograms to a verdict on the candidate, and its calibration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import hypot, sqrt
from typing import Literal

import numpy as np

from nightrounds.bundle import Model
from nightrounds.recipe import Recipe
from nightrounds.vectors import (
    BINS,
    LEANING_SHARE,
    LOGIT_RANGE,
    MODEL_SHARE,
    PEOPLE_SHARE,
    RULE_SHARE,
    Doubles,
    EvaluationSum,
)
from nightrounds_server.learning.calibration import best_threshold, calibrated, fit_platt
from nightrounds_server.learning.sums import Sum, pooled

ENOUGH_PEOPLE = 10
LEAST_MARGIN = 0.01
LARGEST_STAND_IN = 5.0
MOST_BLUR = 0.05
"""A score that noise moves by more than this is not given."""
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
    """None if a class is missing, or if noise hides the score."""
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
        return min(self.people) < ENOUGH_PEOPLE or self.candidate is None


@dataclass(frozen=True, eq=False)
class _Histogram:
    cells: Doubles
    """[label, bin]. Noise can take a cell below zero, and it stays so, since raising it would bias every sum."""
    noise: Doubles
    """The standard deviation in each bin's cells."""

    @classmethod
    def merged(cls, layers: Doubles, stand_in: float, noise: float) -> "_Histogram":
        """Of those who have lapsed and those who have not. Stretches of bins that hold only noise are emptied."""
        classes = layers.shape[1]
        nearby = np.array([np.convolve(layer, np.ones(3), "same") for layer in layers.sum(axis=1)])
        weights = (nearby > 2.5 * noise * sqrt(3 * classes)) * np.array([[1], [stand_in]])
        return cls((layers * weights[:, None]).sum(axis=0), noise * np.hypot(*weights))

    def score(self) -> "_Estimate | None":
        """The AUC, or with more than two classes the accuracy."""
        totals, spread = self.cells.sum(axis=1), float(np.linalg.norm(self.noise))
        if len(totals) > 2:
            whole = totals.sum()
            return (
                _Estimate.of(np.trace(self.cells) / whole, spread * sqrt(len(totals)) / 2 / whole)
                if whole > 0
                else None
            )
        if totals.min() <= 0:
            return None
        low, high = self.cells
        return _Estimate.of(high @ (low.cumsum() - low / 2) / totals.prod(), 0.35 * spread * hypot(*1 / totals))


@dataclass(frozen=True)
class _Estimate:
    value: float
    blur: float
    """The standard deviation that noise gives it."""

    @classmethod
    def of(cls, share: float, blur: float) -> "_Estimate":
        return cls(float(np.clip(share, 0, 1)), float(blur))

    def above(self, level: float) -> float:
        """In standard deviations."""
        return (self.value - level) / max(self.blur, 1e-6)


def judge(
    recipe: Recipe, candidate: Model, groups: Sequence[Sum], *, with_release: bool, heard_share: float = 1.0
) -> tuple[Evaluation, Model]:
    """The verdict, and the candidate with its calibration and threshold set."""
    whole, classes, count = pooled(groups), len(recipe.classes), 1 + with_release
    parts = [EvaluationSum.read(classes, part) for part in np.split(whole.total * sqrt(count), count)]
    noise, first = whole.noise * sqrt(count), parts[0]
    stand_in = _stand_in(first.presence, heard_share)
    people = tuple(np.maximum(first.people.round(), 0).astype(int).tolist())
    histograms = [_Histogram.merged(part.model, stand_in, noise / MODEL_SHARE) for part in parts]
    score, release = histograms[0].score(), histograms[1].score() if with_release else None
    rule = _rule(recipe, histograms[0], _Histogram.merged(first.rule, stand_in, noise / RULE_SHARE))

    judges, chance, margin = min(people) if classes == 2 else max(people), 1 / classes, 0.0
    if not judges and _people_noise(classes, noise) < 0.5:
        accepted, score = False, None
        verdict = "The candidate could not be scored, since the evaluating devices hold too little of one class."
    elif not (judges and score) or max(each.blur for each in (score, release) if each) > MOST_BLUR:
        (accepted, verdict), score = _rough_verdict(recipe, score, release, parts, noise), None
    else:
        others = {name: each for name, each in (("the simple rule", rule), ("the current release", release)) if each}
        margin = _margin(score, list(others.values()), judges)
        accepted, verdict = _verdict(score.value, others, margin, chance + 3 * score.blur)

    points: tuple[CalibrationPoint, ...] = ()
    if classes == 2:
        cells, seen = histograms[0].cells, _Histogram.merged(first.model, 1.0, noise / MODEL_SHARE)
        slope, shift = fit_platt(BIN_LOGITS, seen.cells, seen.noise, cells if score else None)
        probabilities = calibrated(BIN_LOGITS, slope, shift)
        candidate = replace(candidate, slope=slope, shift=shift, threshold=best_threshold(probabilities, cells.sum(0)))
        points = _curve(1 - probabilities, cells) if score else ()
    metric: Literal["auc", "accuracy"] = "auc" if classes == 2 else "accuracy"
    own, released, simple = (each.value if score and each else None for each in (score, release, rule))
    return Evaluation(metric, own, released, simple, margin, people, stand_in, points, accepted, verdict), candidate


def _stand_in(presence: Doubles, heard_share: float) -> float:
    """Those who leave often uninstall, and take their labels along. Those who lapsed but kept the app stand in."""
    if presence[1] < 2:
        return 1.0
    lapsed_share = presence[1] / (presence[1] + max(presence[0], 0))
    return float(min(1 + (1 - heard_share) / max(heard_share * lapsed_share, 1e-9), LARGEST_STAND_IN))


def _rule(recipe: Recipe, model: _Histogram, rule: _Histogram) -> _Estimate | None:
    """A table's rule is the majority class."""
    if recipe.task == "dropout":
        return rule.score()
    totals = model.cells.sum(axis=1)
    return _Estimate.of(0.5 if len(totals) == 2 else totals.max() / max(totals.sum(), 1e-9), 0)


def _margin(score: _Estimate, others: Sequence[_Estimate], judges: int) -> float:
    """Half a standard error over the people, as all are scored on the same rows, and three of the noise."""
    best = max(others, key=lambda other: other.value, default=score)
    return max(hypot(sqrt(best.value * (1 - best.value) / judges) / 2, 3 * score.blur, 3 * best.blur), LEAST_MARGIN)


def _verdict(score: float, others: Mapping[str, _Estimate], margin: float, chance: float) -> tuple[bool, str]:
    for name, other in others.items():
        if score < other.value - margin:
            return False, f"The candidate scored {score:.3f}, clearly below {name} at {other.value:.3f}."
    if score <= chance:
        return False, f"The candidate scored {score:.3f}, which is not clearly better than chance."
    return True, f"The candidate scored {score:.3f}, and was released."


def _people_noise(classes: int, noise: float) -> float:
    return noise * sqrt(classes + 1) / PEOPLE_SHARE


def _separation(part: EvaluationSum, noise: float) -> _Estimate:
    """The mean probability given to a person's true class, less what a constant model gives (after Tjur, 2009).

    Each device adds to it in one number for each class, so it survives noise that drowns a histogram.
    """
    classes = len(part.people)
    people = np.maximum(part.people, _people_noise(classes, noise))
    held = people >= 0.5
    if (count := held.sum()) < 2:
        return _Estimate(0, float("inf"))
    leaning = np.clip(part.leaning[held] / people[held], -1, 1)
    errors = np.hypot(noise * sqrt(classes) / LEANING_SHARE, leaning * _people_noise(classes, noise)) / people[held]
    return _Estimate(float((leaning.mean() + 1) / 2 - 1 / count), float(np.linalg.norm(errors) / 2 / count))


def _rough_verdict(
    recipe: Recipe, score: _Estimate | None, release: _Estimate | None, parts: Sequence[EvaluationSum], noise: float
) -> tuple[bool, str]:
    """The separation speaks when a class is rare, and the blurred score when most people hold both classes.

    A privacy budget may allow one evaluation only, so a first candidate needs no more than the balance of the
    evidence. It must be clear to replace a release, or if the recipe is of a kind that can come out upside down.
    """
    hidden, chance = "Noise hides the candidate's score, given so few evaluating devices", 1 / len(parts[0].people)
    separation, released = _separation(parts[0], noise), _separation(parts[-1], noise)
    evidence = [separation.above(0), score.above(chance) if score else 0]
    clear = min(max(evidence), sum(evidence)) > 3
    mostly_right = parts[0].leaning.sum() > (2 * chance - 1) * parts[0].people.sum()
    steady = recipe.network.standardise and recipe.network.start == "base_rate" and recipe.training.optimiser == "sgd"
    if not (clear or (len(parts) == 1 and steady and sum(evidence) > 0 and mostly_right)):
        return False, f"{hidden}, and it does not clearly tell the classes apart."
    if separation.above(released.value / 2) < -3 or (score and release and score.above(release.value) < -4):
        return False, f"{hidden}, and it tells the classes apart far less than the current release."
    return True, f"{hidden}. It {'clearly tells' if clear else 'seems to tell'} the classes apart, and was released."


def _curve(risks: Doubles, cells: Doubles) -> tuple[CalibrationPoint, ...]:
    fifths = np.minimum(risks * 5, 4).astype(int)
    mass = np.maximum(cells.sum(axis=0), 0)
    totals = (np.bincount(fifths, values) for values in (risks * mass, cells[0] * (mass > 0), mass))
    return tuple(
        CalibrationPoint(float(predicted / held), float(np.clip(observed / held, 0, 1)), float(held / mass.sum()))
        for predicted, observed, held in zip(*totals, strict=True)
        if held > 0
    )
