"""Platt scaling and the decision threshold, fitted to a histogram of logits by label."""

import numpy as np

from nightrounds.vectors import Doubles

PRIOR_STRENGTH = 20.0
"""In devices of full weight. The model has seen far more people than evaluate it, so it gets the benefit of doubt."""


def calibrated(logits: Doubles, slope: float, shift: float) -> Doubles:
    return 0.5 + 0.5 * np.tanh((slope * logits + shift) / 2)


def fit_platt(logits: Doubles, histogram: Doubles, *, shifted: bool, noise: float) -> tuple[float, float]:
    """Newton's method on the log loss, pulled towards no change. Resampling has `shifted` the class balance."""
    inputs, mass = np.stack([logits, np.ones_like(logits)], axis=1), histogram.sum(axis=0)
    strength = PRIOR_STRENGTH * (1 + (10 * noise) ** 2) * np.array([0.25, 0.01 if shifted else 0.25])
    unchanged = np.array([1.0, 0.0])
    fitted = unchanged.copy()
    for _ in range(50):
        high = calibrated(logits, *fitted)
        gradient = inputs.T @ (mass * high - histogram[1]) + strength * (fitted - unchanged)
        curvature = (inputs.T * (mass * high * (1 - high))) @ inputs + np.diag(strength)
        fitted -= np.clip(np.linalg.solve(curvature, gradient), -0.25, 0.25)
    return max(float(fitted[0]), 0.1), float(fitted[1])  # a slope below zero would turn the ranking over


def best_threshold(probabilities: Doubles, histogram: Doubles) -> float:
    """The cut between two bins with the best geometric mean of sensitivity and specificity."""
    below = histogram.cumsum(axis=1)[:, :-1]
    products = below[0] * (histogram[1].sum() - below[1])
    if not products.any():
        return 0.5
    best = np.flatnonzero(products == products.max())
    cut = best[len(best) // 2]
    return float(probabilities[cut : cut + 2].mean())
