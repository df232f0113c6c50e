"""95% confidence intervals over queries, in percent."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

type Scores = NDArray[np.float64]
"""One score from 0 to 1 for each query. NaN marks a query that the measure skips."""


@dataclass(frozen=True)
class Estimate:
    """A mean and the half-width of its confidence interval."""

    value: float
    margin: float

    @property
    def is_measurable(self) -> bool:
        """Whether the interval excludes zero."""
        return abs(self.value) > self.margin

    @property
    def verdict(self) -> str:
        """For a difference: "better", "worse" or "no measurable difference"."""
        if not self.is_measurable:
            return "no measurable difference"
        return "better" if self.value > 0 else "worse"

    def to_difference_dict(self) -> dict[str, float | str]:
        return {
            "difference": round(self.value, 2),
            "low": round(self.value - self.margin, 2),
            "high": round(self.value + self.margin, 2),
            "verdict": self.verdict,
        }


def estimate_mean(scores: Scores) -> Estimate:
    return _estimate_interval(scores, minimum=0)


def estimate_paired_difference(first: Scores, second: Scores) -> Estimate:
    """Return the mean of `first - second`, which list the same queries in the same order."""
    return _estimate_interval(first - second, minimum=-1)


def pair_scores[Key: Hashable](
    first: Mapping[Key, float], second: Mapping[Key, float]
) -> tuple[list[Key], Scores, Scores]:
    """Return the keys that both mappings have, and each mapping's scores in that order."""
    keys = [key for key in first if key in second]
    return keys, np.array([first[key] for key in keys]), np.array([second[key] for key in keys])


def _estimate_interval(values: Scores, minimum: int) -> Estimate:
    values = values[~np.isnan(values)]
    count, mean, span = len(values), float(values.mean()), 1 - minimum
    if count < 2:
        return Estimate(100 * mean, 100 * span)
    # Half a pseudo-observation at each extreme keeps a few equal values from giving zero variance.
    squares = ((values - mean) ** 2).sum() + ((1 - mean) ** 2 + (minimum - mean) ** 2) / 2
    margin = float(stdtrit(count - 1, 0.975)) * math.sqrt(squares / (count - 1) / count)
    return Estimate(100 * mean, 100 * min(margin, span))
