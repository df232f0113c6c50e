"""Select prompts for a pool's own examples, by cross-validation."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.everyday import load_minilm
from langchain_sala import SALAExampleSelector, read_examples
from langchain_sala.prediction.fitted.vocabulary import SolvedQuestion, Vocabulary
from langchain_sala.prediction.model import fit_model
from langchain_sala.prediction.predictor import Predictor
from langchain_sala.ranking.scorer import CandidateFeatures, compute_base_scores, select_by_coverage
from langchain_sala.ranking.similarity import Similarities
from langchain_sala.ranking.table import CandidateTable
from langchain_sala.solutions.fragments import FragmentKind
from langchain_sala.utils.tokens import Question

POOLS = [
    *(f"everyday/{name}" for name in ("geography", "intents", "cypher", "tools")),
    *(f"notations/{name}" for name in ("funql", "top", "slots", "overnight")),
]
"""The language model has scored prompts for these."""
PROXY_POOL_GLOBS = "everyday/atis", "everyday/bash", "everyday/bird-*"
FOLD_COUNT, K = 10, 4


@dataclass
class Case:
    """A held-out example, with or without embeddings. Indices are those of the whole pool."""

    index: int
    candidate_indices: list[int]
    table: CandidateTable
    question: Question
    similarities: Similarities
    features: CandidateFeatures

    def select_prompt(self, weights):
        """Return this example's index, and those of its shots in prompt order."""
        rows = self.table.get_live_rows()
        scores = compute_base_scores(
            self.table, rows, self.question, self.similarities, self.features, weights
        )
        choices = islice(select_by_coverage(self.features, scores, lambda _: True, weights), K)
        return self.index, [self.candidate_indices[choice.candidate] for choice in choices][::-1]


class HeldOutPool:
    def __init__(self, directory: Path):
        self.directory, self.name = directory, directory.name
        rows = read_examples(directory / "pool.jsonl")
        self.examples = [{"question": row["question"], "answer": row["answer"]} for row in rows]
        selector = SALAExampleSelector.from_examples(self.examples, load_minilm())
        entry_by_question = {entry.question: entry for entry in selector.entries()}
        entries = [entry_by_question[example["question"]] for example in self.examples]
        self.vectors = np.array([entry.vector for entry in entries])
        self.cases = [
            case
            for fold in range(FOLD_COUNT)
            for case in iter_cases(entries, fold, selector.settings)
        ]
        self._names = [set(entry.names) for entry in entries]
        self._fragments = encode_token_fragments(self.examples)

    def compute_proxies(self, prompts):
        """Return each prompt's recall, and whether its shots have all of the solution's names."""
        indices, shots = map(np.array, zip(*prompts, strict=True))
        counts = self._fragments.sum(axis=0)
        weights = self._fragments[indices] * np.log(len(self.examples) / counts)
        recall = (weights * self._fragments[shots].any(axis=1)).sum(1) / (weights.sum(1) + 1e-9)
        shown = [self._names[i] <= set().union(*(self._names[j] for j in s)) for i, s in prompts]
        return np.array([recall, shown])


def encode_token_fragments(examples):
    """Return which examples (rows) contain each token fragment that occurs in at least two."""
    solved = [
        SolvedQuestion(example["question"], example["answer"], (), ()) for example in examples
    ]
    vocabulary, rows = Vocabulary.fit(solved)
    incidence = np.zeros((len(rows), len(vocabulary.weights)), bool)
    for index, ids in enumerate(rows):
        incidence[index, ids] = True
    return incidence[:, (vocabulary.id_kinds <= FragmentKind.TEMPLATE) & (incidence.sum(0) > 1)]


def iter_cases(entries, fold, settings):
    training_indices = np.flatnonzero(np.arange(len(entries)) % FOLD_COUNT != fold)
    training = [entries[index] for index in training_indices]
    table = CandidateTable(training)
    predictor, rows = (
        Predictor(fit_model(training, 0, settings), table, settings),
        table.get_live_rows(),
    )
    for index in range(fold, len(entries), FOLD_COUNT):
        for vector in (None, entries[index].vector):
            question = Question.from_text(entries[index].question, vector)
            similarities = table.questions.compute_similarities(question)
            features = predictor.describe_candidates(
                predictor.predict(question, neighbours=[]), rows
            )
            yield Case(
                index,
                training_indices[rows].tolist(),
                table,
                question,
                similarities,
                features,
            )
