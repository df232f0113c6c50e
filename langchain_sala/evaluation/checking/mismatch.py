"""Score how badly each solution fits its question, judged by the rest of the pool.

Two leave-one-out signals are computed for every (question, solution) pair, each in both directions:
a ridge prediction of one side from the other, and the likelihood of the words copied between them.
A logistic regression that separates the pool's own pairs from random pairs then weights them, so no
weight is tuned to a kind of pool.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from langchain_sala.evaluation.checking.features import Floats, Indices, PoolFeatures, apply_idf

MAX_BLOCK_SIZE = 500
"""Scoring is cubic in the examples that are scored together, so a large pool is split."""

_MIN_THRESHOLD, _MAX_THRESHOLD = -1.5, 2.0
_OUTLIER_QUANTILE = 0.95
_OUTLIER_MARGIN = 4
_RIDGE_PENALTY = 1.0
_RIDGE_INTERCEPT = 0.1
_LOGISTIC_PENALTY = 0.1
_RANDOM_PAIRS_PER_EXAMPLE = 8
_MIN_PRIOR_ODDS = 0.1
_PARTIAL_ERROR_PRIOR = 0.1
_MIN_EXAMPLE_WEIGHT = 0.02
_MAX_COPY_RATE = 0.98
_COPY_LOG_RATIO_SCALE = 4
_ALTERNATIVE_WEIGHT = 0.25
_MIN_ALTERNATIVE_PRIOR = 0.01
_GOOD_FIT_LOG_ODDS = -3
_SAME_SOLUTION_COSINE = 0.999
_SIGNAL_PASSES = 2
_LOGISTIC_PASSES = 2
_NEWTON_STEPS = 8
_MAX_LOGIT = 30


class BlockScores(NamedTuple):
    """One value for each example of a block. Indices are within the block.

    Attributes:
        scores: The log-odds that the example is a random pair, raised if its question or its
            solution has a better partner in another example.
        nearest_questions: The most similar question among those with another solution.
        best_questions: The question that the solution fits best, or its own if none fits well.
    """

    scores: Floats
    nearest_questions: Indices
    best_questions: Indices


def score_block(features: PoolFeatures) -> BlockScores:
    question_kernel = _compute_question_kernel(features)
    solution_kernel = _compute_cosines(features.solution_fragments, 0.5)
    count = len(question_kernel)
    # Solutions that are all copied values have equal fragments, and differ only in their stems.
    stem_cosines = _compute_cosines(features.solution_stems, 1)
    is_different = np.minimum(solution_kernel, stem_cosines) < _SAME_SOLUTION_COSINE
    np.fill_diagonal(is_different, False)
    random_pairs = _sample_pairs(is_different)
    if not len(random_pairs[0]):
        return BlockScores(np.zeros(count, np.float32), np.arange(count), np.arange(count))

    # Each fit gives little weight to the examples that the previous one suspects.
    weights = np.ones(count, np.float32)
    for _ in range(_SIGNAL_PASSES):
        signals = _compute_signals(features, question_kernel, solution_kernel, weights)
        for _ in range(_LOGISTIC_PASSES):
            pair_log_odds = _combine_signals(signals, random_pairs, weights)
            log_odds = pair_log_odds.diagonal()
            prior_odds = _estimate_prior_odds(log_odds, pair_log_odds[random_pairs])
            weights = np.maximum(1 / (1 + prior_odds * np.exp(log_odds)), _MIN_EXAMPLE_WEIGHT)

    # A random pair fails every signal, but a solution may have only the wrong form or value.
    for subset in (signals[:2], signals[2:]):
        subset_log_odds = _combine_signals(subset, random_pairs, weights).diagonal()
        log_odds = np.logaddexp(log_odds, subset_log_odds + math.log(_PARTIAL_ERROR_PRIOR))

    # A misplaced solution usually fits another question that is itself a suspect, and vice versa.
    likelihoods = np.where(is_different, np.exp(-pair_log_odds), np.exp(-_MAX_LOGIT))
    priors = 1 + _MIN_ALTERNATIVE_PRIOR - weights
    alternatives = np.log(likelihoods @ priors) + np.log(priors @ likelihoods)
    candidates = np.where(is_different, pair_log_odds, np.inf)
    has_good_fit = candidates.min(axis=0) <= _GOOD_FIT_LOG_ODDS
    return BlockScores(
        log_odds + math.log(prior_odds) + _ALTERNATIVE_WEIGHT * np.logaddexp(alternatives, 0),
        np.where(is_different, question_kernel, -1).argmax(axis=1),
        np.where(has_good_fit, candidates.argmin(axis=0), np.arange(count)),
    )


def choose_threshold(scores: Floats) -> float:
    """Return the score above which an example is reported.

    It is lower in a pool where nearly all examples fit well, so that a lone outlier is reported.
    """
    outlier_score = np.quantile(scores, _OUTLIER_QUANTILE, method="lower") + _OUTLIER_MARGIN
    return float(np.clip(outlier_score, _MIN_THRESHOLD, _MAX_THRESHOLD))


def _compute_signals(
    features: PoolFeatures, question_kernel: Floats, solution_kernel: Floats, weights: Floats
) -> Floats:
    """Return at [s, i, j] signal s for question i and solution j."""
    questions, solutions = features.question_stems, features.solution_stems
    return np.stack(
        [
            _compute_ridge_cosines(question_kernel, solution_kernel, weights),
            _compute_ridge_cosines(solution_kernel, question_kernel, weights).T,
            _compute_copy_log_ratios(questions, solutions, features.is_number, weights),
            _compute_copy_log_ratios(solutions, questions, features.is_number, weights).T,
        ]
    )


def _compute_cosines(matrix: csr_array, idf_exponent: float) -> Floats:
    rows = apply_idf(matrix, idf_exponent)
    cosines: Floats = (rows @ rows.T).toarray()
    return cosines


def _compute_question_kernel(features: PoolFeatures) -> Floats:
    stem_cosines = _compute_cosines(features.question_stems, 1)
    kernel: Floats = (stem_cosines + _compute_cosines(features.question_ngrams, 0.5)) / 2
    if (vectors := features.question_vectors) is not None:
        # Centring removes the direction that all of one model's vectors share.
        centred = vectors - vectors.mean(axis=0)
        centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9
        kernel = (kernel + np.exp(2 * (centred @ centred.T - 1))) / 2
    return kernel


def _sample_pairs(is_different: NDArray[np.bool_]) -> tuple[Indices, Indices]:
    """Return random (question, solution) indices, where the solution differs from the right one."""
    count = len(is_different)
    questions = np.tile(np.arange(count), _RANDOM_PAIRS_PER_EXAMPLE)
    solutions = np.random.default_rng(0).integers(count, size=len(questions))
    is_wrong = is_different[questions, solutions]
    return questions[is_wrong], solutions[is_wrong]


def _compute_ridge_cosines(input_kernel: Floats, target_kernel: Floats, weights: Floats) -> Floats:
    """Return at [i, j] the cosine between target j and the prediction from input i.

    Targets are centred, and examples i and j are both left out of the prediction.
    """
    inverse = np.linalg.inv(input_kernel + _RIDGE_INTERCEPT + np.diag(_RIDGE_PENALTY / weights))
    coefficients = inverse / -inverse.diagonal()[:, None]
    np.fill_diagonal(coefficients, 0)
    means = target_kernel.mean(axis=0)
    centred_kernel = target_kernel - means - means[:, None] + means.mean()
    products = coefficients @ centred_kernel
    prediction_norms = np.sqrt(np.maximum((products * coefficients).sum(axis=1), 1e-9))
    products -= coefficients * centred_kernel.diagonal()
    target_norms = np.sqrt(np.maximum(centred_kernel.diagonal(), 1e-9))
    cosines: Floats = products / prediction_norms[:, None] / target_norms
    return cosines


def _compute_copy_log_ratios(
    sources: csr_array, targets: csr_array, is_number: NDArray[np.bool_], weights: Floats
) -> Floats:
    """Return at [i, j] how much likelier than chance the stems of target j are, given source i.

    A stem that the pool usually copies counts for a pair if the source has it, and against if not.
    """
    count, stem_count = targets.shape
    rows, stems = targets.tocoo().coords
    source_rows, source_stems = sources.tocoo().coords
    is_copied = np.isin(
        rows.astype(np.int64) * stem_count + stems,
        source_rows.astype(np.int64) * stem_count + source_stems,
    )
    uses, copies = weights[rows], weights[rows] * is_copied
    other_uses = np.bincount(stems, uses)[stems] - uses
    other_copies = np.bincount(stems, copies)[stems] - copies
    chance_rates = (np.bincount(source_stems, minlength=stem_count)[stems] - is_copied + 0.3) / (
        count + 1
    )
    # A rare stem has few uses of its own, so its prior is the copy rate of similar stems.
    groups = 3 * is_number[stems] + np.digitize(np.bincount(stems)[stems], [2, 5])
    group_rates = ((np.bincount(groups, copies) + 0.5) / (np.bincount(groups, uses) + 1))[groups]
    priors = group_rates + (1 - group_rates) * chance_rates
    rates = np.clip((other_copies + priors) / (other_uses + 1), chance_rates, None)
    rates = np.minimum(rates, _MAX_COPY_RATE)
    chance_rates = np.minimum(chance_rates, rates)
    if_present, if_absent = np.log(rates / chance_rates), np.log((1 - rates) / (1 - chance_rates))
    gains = csr_array(((if_present - if_absent).astype(np.float32), (rows, stems)), targets.shape)
    log_ratios = (sources @ gains.T).toarray() + np.bincount(rows, if_absent, count).astype("f4")
    # Words are not independent, so long texts would otherwise give extreme ratios.
    compressed: Floats = np.arcsinh(log_ratios / _COPY_LOG_RATIO_SCALE)
    return compressed


def _combine_signals(
    signals: Floats, random_pairs: tuple[Indices, Indices], weights: Floats
) -> Floats:
    """Return at [i, j] the log-odds that question i and solution j are a random pair."""
    own, random = signals.diagonal(axis1=1, axis2=2).T, signals[:, *random_pairs].T
    samples = np.concatenate([own, random])
    means, deviations = samples.mean(axis=0), samples.std(axis=0) + 1e-6
    labels = np.concatenate([np.zeros(len(own)), np.ones(len(random))])
    sample_weights = np.concatenate([weights, np.full(len(random), weights.sum() / len(random))])
    coefficients = _fit_logistic_regression((samples - means) / deviations, labels, sample_weights)
    slopes = (coefficients[:-1] / deviations).astype(np.float32)
    intercept = float(coefficients[-1] - slopes @ means)
    log_odds: Floats = np.tensordot(slopes, signals, 1) + intercept
    return np.clip(log_odds, -_MAX_LOGIT, _MAX_LOGIT)


def _estimate_prior_odds(own_log_odds: Floats, random_log_odds: Floats) -> float:
    """Return the odds that an example is wrong. Half of all wrong ones exceed the random median."""
    wrong_fraction = 2 * float(np.mean(own_log_odds > np.median(random_log_odds)))
    wrong_fraction = min(wrong_fraction, 0.5)
    return max(wrong_fraction / (1 - wrong_fraction), _MIN_PRIOR_ODDS)


def _fit_logistic_regression(
    samples: Floats, labels: NDArray[np.float64], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the L2-penalized coefficients by Newton's method, with the intercept last."""
    design = np.column_stack([samples, np.ones(len(samples))])
    coefficients = np.zeros(design.shape[1])
    for _ in range(_NEWTON_STEPS):
        logits = np.clip(design @ coefficients, -_MAX_LOGIT, _MAX_LOGIT)
        probabilities = 1 / (1 + np.exp(-logits))
        gradient = design.T @ (weights * (probabilities - labels))
        gradient += _LOGISTIC_PENALTY * coefficients
        hessian = (design.T * (weights * probabilities * (1 - probabilities))) @ design
        hessian += _LOGISTIC_PENALTY * np.eye(len(coefficients))
        coefficients -= np.linalg.solve(hessian, gradient)
    return coefficients
