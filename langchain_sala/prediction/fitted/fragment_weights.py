"""How much each of a pool's fragments counts, in coverage and in a fit."""

import math

import numpy as np

from langchain_sala.prediction.fitted.item_index import ItemIndex
from langchain_sala.solutions.fragments import Fragment, FragmentKind
from langchain_sala.utils.arrays import FloatArray, IntArray

MIN_ABSENCE_RATE = 0.14
"""A fragment that is absent from a smaller fraction of the solutions weighs less in a fit."""

WHOLE_KINDS = (FragmentKind.TEMPLATE, FragmentKind.SEQUENCE)
"""A solution has at most one fragment of each of these kinds."""


def list_kinds(fragments: list[Fragment]) -> IntArray:
    return np.array([fragment[0] for fragment in fragments], np.uint8)


def compute_fragment_weights(fragments: ItemIndex[Fragment]) -> list[FloatArray]:
    """Return the fragments' part of a vocabulary's `weights`, `fit_weights` and `size_weights`.

    A model must get every token right, so in a fit a rare fragment counts no more than a frequent
    one. It copies an example's frequent fragments, while a rare one is mostly a harmless value.
    """
    kinds, counts = list_kinds(fragments.items), fragments.counts
    example_count = len(fragments.rows)

    def normalize_by_kind(weights: FloatArray) -> FloatArray:
        mean_totals = np.bincount(kinds, weights * counts) / example_count
        normalized: FloatArray = weights / np.maximum(mean_totals, 1)[kinds]
        return normalized

    # Weighting a whole solution by its IDF would prefer the rarer of two equally likely ones.
    is_whole = np.isin(kinds, WHOLE_KINDS)
    weights = normalize_by_kind(np.where(is_whole, np.minimum(fragments.idf, 1), fragments.idf))
    fit_weights = normalize_by_kind(np.minimum((1 - counts / example_count) / MIN_ABSENCE_RATE, 1))
    log_count_ratios = np.log(counts + 0.5) / math.log(example_count + 0.5)
    return [weights, fit_weights, fit_weights * np.where(is_whole, 1, log_count_ratios)]
