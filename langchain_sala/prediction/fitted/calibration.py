"""Logistic regression, which turns a fragment's features into a calibrated probability."""

import numpy as np

from langchain_sala.utils.arrays import FloatArray

L2_PENALTY = 1.0
"""Pulls the coefficients towards their prior, which then decides for a very small pool."""
MAX_ITERATIONS = 8
MIN_LOSS_DECREASE = 0.05
_STEP_SIZES = (1, 0.5, 0.25, 0.1, 0.02)


def compute_probabilities(logits: FloatArray) -> FloatArray:
    probabilities: FloatArray = 0.5 + 0.5 * np.tanh(0.5 * logits)  # cannot overflow, unlike exp
    return probabilities


def fit_coefficients(features: FloatArray, labels: FloatArray, prior: FloatArray) -> FloatArray:
    """Fit by Newton's method.

    Args:
        features: Shaped (feature, sample).
        labels: 0 or 1 for each sample.
        prior: The initial coefficients, and the centre of the L2 penalty.
    """

    def compute_loss(coefficients: FloatArray) -> float:
        logits, offset = coefficients @ features, coefficients - prior
        log_loss = np.logaddexp(0, logits).sum() - labels @ logits
        return float(log_loss + L2_PENALTY * offset @ offset / 2)

    coefficients, loss = prior, compute_loss(prior)
    for _ in range(MAX_ITERATIONS):
        probabilities = compute_probabilities(coefficients @ features)
        gradient = features @ (probabilities - labels) + L2_PENALTY * (coefficients - prior)
        hessian = (features * (probabilities * (1 - probabilities))) @ features.T
        step = np.linalg.solve(hessian + L2_PENALTY * np.eye(len(prior)), gradient)
        if step @ gradient / 2 < MIN_LOSS_DECREASE:
            break
        for step_size in _STEP_SIZES:  # a full step can overshoot
            if (new_loss := compute_loss(coefficients - step_size * step)) < loss:
                coefficients, loss = coefficients - step_size * step, new_loss
                break
    return coefficients
