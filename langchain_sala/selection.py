"""One selection, from top to bottom: predict the solution, rank the examples, order the prompt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

from langchain_sala.examples.entry import Entry
from langchain_sala.operations.operation import Steps
from langchain_sala.pool.index import Index
from langchain_sala.prediction import paper as paper_prediction
from langchain_sala.prediction.model import FittedModel
from langchain_sala.prediction.prediction import Prediction
from langchain_sala.prediction.predictor import Predictor
from langchain_sala.prediction.protocol import ParserResult
from langchain_sala.ranking.alignment import compute_alignment_credits
from langchain_sala.ranking.neighbours import Neighbours, find_neighbours
from langchain_sala.ranking.paper import select_by_alignment
from langchain_sala.ranking.scorer import (
    DRAFT_STEPS_ALIGNMENT,
    EXPLICIT_STEPS_ALIGNMENT,
    CandidateFeatures,
    Choice,
    compute_base_scores,
    select_by_coverage,
)
from langchain_sala.ranking.shortlist import MAX_EXHAUSTIVE_ROWS, find_shortlist
from langchain_sala.ranking.similarity import Similarities
from langchain_sala.ranking.table import CandidateTable
from langchain_sala.ranking.weights import DEFAULT_WEIGHTS, get_weights
from langchain_sala.solutions.fragments import FragmentKind
from langchain_sala.utils.arrays import FloatArray, IntArray
from langchain_sala.utils.tokens import Question

DRAFT_CONFIDENCE = 0.55
"""The probability that a draft is right. A higher one makes a wrong draft worse than none."""

PAPER_SEQUENCE_COUNT = 8


@dataclass(frozen=True)
class Selection:
    """The selected entries, and what they were selected by.

    A large pool's model can be older than a delete, so the methods omit what `table` now lacks.

    Attributes:
        entries: In prompt order.
        choices: The scorer's choice of each of `entries`.
        prediction: None with `method="paper"`, or while a large pool's model is being fitted.
        paper_sequences: The likeliest sequences with `method="paper"`.
    """

    table: CandidateTable
    parsed: ParserResult
    entries: list[Entry]
    choices: list[Choice]
    model: FittedModel | None = None
    prediction: Prediction | None = None
    features: CandidateFeatures | None = None
    paper_sequences: Sequence[tuple[Steps, float]] = ()

    @property
    def steps(self) -> Steps:
        """The explicit steps, or else the likeliest sequence, or else the best example's."""
        if self.parsed.steps:
            return self.parsed.steps
        likely = [steps for steps, _ in self.list_sequences()]
        return next(filter(None, [*likely, *(entry.steps for entry in self.entries[-1:])]), ())

    def list_sequences(self) -> list[tuple[Steps, float]]:
        """Return the predicted sequences with their probabilities, the likeliest first."""
        if self.prediction is None:
            return list(self.paper_sequences)
        sequences = self.prediction.list_fragments(FragmentKind.SEQUENCE)
        total = max(sum(probability for _, probability in sequences), 1)
        return [(s, p / total) for s, p in sequences if p and self.table.sequence_counts[s]]

    def list_names(self) -> list[tuple[str, float]]:
        """Return the predicted names with their probabilities, the likeliest first."""
        names = self.prediction.list_fragments(FragmentKind.NAME) if self.prediction else []
        return [(name, p) for (name,), p in names if self.table.name_counts[name]]


def select_entries(
    index: Index, question: Question, parsed: ParserResult, k: int, accept: Callable[[Entry], bool]
) -> Selection:
    """Select up to `k` entries. `accept` is asked about each in turn, from the best."""
    with index.lock:
        if not len(table := index.table):
            return Selection(table, parsed, [], [])
        if index.settings.preset.ranks_by_alignment:
            return _select_by_paper_method(index, question, parsed, k, accept)

        # Predict.
        model = index.model
        predictor = Predictor(model, table, index.settings) if model else None
        is_large = len(table) > max(MAX_EXHAUSTIVE_ROWS, 2 * k)
        similarities, neighbours = None, []
        if is_large or (predictor and predictor.uses_neighbours):
            similarities = table.questions.compute_similarities(question)
            neighbours = find_neighbours(table, similarities)
        prediction = _predict(predictor, question, neighbours, parsed) if predictor else None

        # Rank.
        if similarities and is_large:
            rows = _find_candidates(index, similarities, neighbours, prediction, parsed, k)
        else:
            rows = table.get_live_rows()
        if model and predictor and prediction:
            features = predictor.describe_candidates(prediction, rows)
            weights = get_weights(
                model.pool_profile, parsed.draft is not None, question.is_follow_up
            )
        else:
            features, weights = CandidateFeatures.create_empty(len(rows)), DEFAULT_WEIGHTS
        base_scores = compute_base_scores(table, rows, question, similarities, features, weights)
        if parsed.steps:
            base_scores += score_explicit_steps(index, table, rows, parsed)
        ranking = select_by_coverage(
            features, base_scores, lambda column: accept(table[rows.item(column)]), weights
        )
        choices = list(islice(ranking, k))

        # Order: a model follows the last example most, so that is the best fit.
        choices.reverse()
        entries = [table[rows.item(choice.candidate)] for choice in choices]
    return Selection(table, parsed, entries, choices, model, prediction, features)


def score_explicit_steps(
    index: Index, table: CandidateTable, rows: IntArray, parsed: ParserResult
) -> FloatArray:
    """Return each row's credit for how closely DTW aligns its steps with `parsed.steps`."""
    alignments = table.aligner.align(parsed.steps, index.catalogue)
    weight = DRAFT_STEPS_ALIGNMENT if parsed.draft else EXPLICIT_STEPS_ALIGNMENT
    return weight * compute_alignment_credits(alignments, table.sequence_ids.values.take(rows))


def _predict(
    predictor: Predictor, question: Question, neighbours: list[Neighbours], parsed: ParserResult
) -> Prediction:
    prediction = predictor.predict(question, neighbours)
    if parsed.draft:
        fragments = prediction.vocabulary.extract_fragments(parsed.draft)
        return prediction.blend(fragments, DRAFT_CONFIDENCE)
    if parsed.steps:  # they replace the predicted steps, and are scored by alignment
        return prediction.discount({FragmentKind.STEP_NGRAM, FragmentKind.SEQUENCE}, 1)
    return prediction


def _find_candidates(
    index: Index,
    similarities: Similarities,
    neighbours: list[Neighbours],
    prediction: Prediction | None,
    parsed: ParserResult,
    k: int,
) -> IntArray:
    table = index.table
    sequences = prediction.list_fragments(FragmentKind.SEQUENCE, k) if prediction else []
    names = prediction.list_fragments(FragmentKind.NAME) if prediction else []
    alignments = table.aligner.align(parsed.steps, index.catalogue) if parsed.steps else None
    return find_shortlist(
        table,
        similarities.overall,
        neighbours,
        sequences,
        [name for (name,), _ in names],
        alignments,
        k,
    )


def _select_by_paper_method(
    index: Index, question: Question, parsed: ParserResult, k: int, accept: Callable[[Entry], bool]
) -> Selection:
    table = index.table
    sequences = paper_prediction.predict_sequences(
        index.model, table, question, PAPER_SEQUENCE_COUNT
    )
    steps = parsed.steps or next((steps for steps, _ in sequences if steps), ())
    alignments = table.aligner.align(steps, index.catalogue) if steps else None
    ranking = select_by_alignment(table, alignments, lambda row: accept(table[row]))
    # From easy to hard.
    choices = sorted(islice(ranking, k), key=lambda choice: len(table[choice.candidate].steps))
    entries = [table[choice.candidate] for choice in choices]
    return Selection(table, parsed, entries, choices, paper_sequences=sequences)
