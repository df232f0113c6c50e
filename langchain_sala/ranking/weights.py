"""The weights of the scorer's terms."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from langchain_sala.solutions.fragments import FragmentKind
from langchain_sala.utils.arrays import FloatArray

QUESTION_WORD, QUESTION_SHAPE, KIND_COUNT = range(len(FragmentKind), len(FragmentKind) + 3)
"""The first two are the kinds of the ids that stand for a question's terms, not for fragments."""

DRAFT_NAME_COVERAGE = 6.0
"""A draft's many token n-grams would otherwise outweigh its names, which are more often right."""
MIN_LARGE_POOL_SIZE = 1000
LARGE_POOL_WEIGHTS = {"sequence_fit": 1.2, "sequence_coverage": 2.0, "nameless_coverage": 19.0}
"""A large pool predicts whole sequences well, so its weights approach these as it grows."""
PROSE_RELIABLE_MASS = 0.6
"""Prose reaches the default `reliable_mass` by its frequent words alone."""


class PoolProfile(NamedTuple):
    """What the weights depend on, of the examples that a model was fitted on.

    Attributes:
        has_distinct_steps: Whether the solutions differ in their steps.
        unparsed_fraction: The fraction of the solutions with no distinctive step or name.
    """

    example_count: int
    has_distinct_steps: bool = True
    unparsed_fraction: float = 0.0


@dataclass(frozen=True)
class ScoringWeights:
    """The defaults up to `early_coverage` are the output of `benchmarks/weights`.

    Attributes:
        token_fit: The expected overlap between an example's tokens and the solution's.
        ngram_fit: Likewise, the token n-grams.
        prefix_fit: Likewise, the prefixes.
        suffix_fit: Likewise, the suffixes.
        name_fit: Likewise, the names.
        step_fit: Likewise, the steps and their pairs.
        word_fit: The overlap between the words of an example's question and the query's.
        shape_fit: Likewise, their first word, last mark, length, capitalization and digits.
        token_coverage: The probable tokens and token n-grams that no earlier selection shows.
        name_coverage: Likewise, the names.
        sequence_coverage: Likewise, the sequences.
        question_coverage: The query's words that are in no earlier selection's question or names.
        early_coverage: Scales coverage for the second and third selections.
        sequence_fit: The fit of whole sequences, which only a large pool predicts well enough.
        nameless_coverage: Added to `sequence_coverage` where no name is expected, as in maths or
            for another database, since only the steps then transfer.
        nameless_repetition: Likewise added for a probable sequence, whether or not it is shown.
        reliable_mass: Similarity takes over as the predicted mass that is expected to be right
            falls from this to 0.
    """

    token_fit: float = 0.069
    ngram_fit: float = 0.0971
    prefix_fit: float = 0.0749
    suffix_fit: float = 0.123
    name_fit: float = 0.32
    step_fit: float = 0.316
    word_fit: float = 0.0353
    shape_fit: float = 0.115
    token_coverage: float = 3.46
    name_coverage: float = 3.6
    sequence_coverage: float = 0.362
    question_coverage: float = 0.492
    early_coverage: float = 0.0655
    sequence_fit: float = 0.0
    nameless_coverage: float = 10.0
    nameless_repetition: float = 2.4
    reliable_mass: float = 0.14

    @cached_property
    def fit_by_kind(self) -> FloatArray:
        weights = np.zeros(KIND_COUNT, np.float32)
        weights[FragmentKind.TOKEN] = self.token_fit
        weights[FragmentKind.TOKEN_NGRAM] = self.ngram_fit
        weights[FragmentKind.PREFIX] = self.prefix_fit
        weights[FragmentKind.SUFFIX] = self.suffix_fit
        weights[FragmentKind.NAME] = self.name_fit
        weights[FragmentKind.STEP_NGRAM] = self.step_fit
        weights[FragmentKind.SEQUENCE] = self.sequence_fit
        weights[QUESTION_WORD] = self.word_fit
        weights[QUESTION_SHAPE] = self.shape_fit
        return weights

    @cached_property
    def coverage_by_kind(self) -> FloatArray:
        weights = np.zeros(KIND_COUNT, np.float32)
        weights[[FragmentKind.TOKEN, FragmentKind.TOKEN_NGRAM]] = self.token_coverage
        weights[FragmentKind.NAME] = self.name_coverage
        weights[FragmentKind.SEQUENCE] = self.sequence_coverage
        weights[QUESTION_WORD] = self.question_coverage
        return weights


DEFAULT_WEIGHTS = ScoringWeights()


@lru_cache(maxsize=256)
def get_weights(profile: PoolProfile, has_draft: bool, is_follow_up: bool) -> ScoringWeights:
    """Adapt the default weights to a pool and to a query."""
    growth = 1 - MIN_LARGE_POOL_SIZE / max(profile.example_count, MIN_LARGE_POOL_SIZE)
    large_pool_weights = {
        name: (1 - growth) * getattr(DEFAULT_WEIGHTS, name) + growth * limit
        for name, limit in LARGE_POOL_WEIGHTS.items()
    }
    prose_mass = PROSE_RELIABLE_MASS * profile.unparsed_fraction
    reliable_mass = max(DEFAULT_WEIGHTS.reliable_mass, prose_mass)
    weights = ScoringWeights(**large_pool_weights, reliable_mass=reliable_mass)
    if not profile.has_distinct_steps:  # as for a label in a wrapper, which is a name but no step
        weights = replace(weights, name_fit=weights.name_fit + weights.step_fit, step_fit=0)
    if is_follow_up:  # its earlier messages blur the prediction, so every selection covers
        weights = replace(weights, early_coverage=1.0)
    return replace(weights, name_coverage=DRAFT_NAME_COVERAGE) if has_draft else weights
