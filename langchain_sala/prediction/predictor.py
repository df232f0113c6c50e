"""Apply a fitted model to a candidate table, which may have changed since the fit."""

from typing import NamedTuple

import numpy as np

from langchain_sala.prediction.fitted.features import extract_question_features
from langchain_sala.prediction.fitted.fragment_model import compute_neighbour_scores
from langchain_sala.prediction.model import MIN_NETWORK_EXAMPLES, FittedModel
from langchain_sala.prediction.prediction import Prediction
from langchain_sala.ranking.neighbours import Neighbours
from langchain_sala.ranking.scorer import CandidateFeatures
from langchain_sala.ranking.table import CandidateTable
from langchain_sala.settings import Settings
from langchain_sala.solutions.fragments import FragmentKind
from langchain_sala.utils.arrays import BoolArray, FloatArray, IntArray, RaggedArray
from langchain_sala.utils.tokens import Question

MIN_SEQUENCE_PROBABILITY = 0.004


class EncodedRows(NamedTuple):
    """Some rows' vocabulary ids and sizes, and the positions of those that the model lacks."""

    ids: RaggedArray
    sizes: FloatArray
    unfitted_positions: list[int]


class Predictor:
    """Not thread-safe: use it under the lock that guards `table`."""

    def __init__(self, model: FittedModel, table: CandidateTable, settings: Settings) -> None:
        assert model.vocabulary and model.encoded_pool and model.fragment_model
        self.model, self.table, self._settings = model, table, settings
        self._vocabulary, self._encoded_pool = model.vocabulary, model.encoded_pool
        self._fragment_model = model.fragment_model

    @property
    def uses_neighbours(self) -> bool:
        return self._fragment_model.uses_neighbours

    def predict(self, question: Question, neighbours: list[Neighbours]) -> Prediction:
        """`neighbours` may be empty unless `uses_neighbours`."""
        vocabulary, fragment_model = self._vocabulary, self._fragment_model
        term_ids = vocabulary.encode_question(question)
        features = extract_question_features(
            question.text, question.tokens, self.model.frequent_words
        )
        neighbour_scores = [
            compute_neighbour_scores(
                nearest, lambda rows: self.encode_rows(rows).ids, len(vocabulary.fragments)
            )
            for nearest in (neighbours if self.uses_neighbours else ())
        ]
        ids, probabilities = fragment_model.predict_fragments(
            question, features, vocabulary.compute_mentions(term_ids), neighbour_scores
        )
        if self.model.network:
            ids, probabilities = self._blend_network(features, ids, probabilities)
        return Prediction(vocabulary, ids, probabilities, term_ids)

    def describe_candidates(
        self,
        prediction: Prediction,
        rows: IntArray,
    ) -> CandidateFeatures:
        """Describe the candidates in `rows`. A whole table must always come in one order."""
        vocabulary, fragment_ids = self._vocabulary, prediction.fragment_ids
        ids = np.concatenate((fragment_ids, np.array(prediction.term_ids, np.intp)))
        if len(rows) == len(self.table):
            encoded, all_incidence = self.table.get_cached(
                "incidence", lambda: self._encode_table(rows), self.model
            )
            incidence = all_incidence.take(ids, axis=0).astype(np.float32)
        else:
            encoded = self.encode_rows(rows)
            cells = np.zeros((len(ids) + 1) * len(rows), np.float32)
            offsets = np.zeros(len(vocabulary.weights), np.int32)  # other ids go to a spare row 0
            offsets[ids] = np.arange(len(rows), len(cells), len(rows), dtype=np.int32)
            cell_indices = _list_columns(encoded.ids)
            cell_indices += offsets.take(encoded.ids.values)
            cells[cell_indices] = 1
            incidence = cells.reshape(-1, len(rows))[1:]
        probabilities = np.ones(len(ids), np.float32)
        probabilities[: len(fragment_ids)] = prediction.probabilities
        return CandidateFeatures(
            len(fragment_ids),
            incidence,
            vocabulary.id_kinds.take(ids),
            probabilities,
            probabilities * vocabulary.weights.take(ids),
            probabilities * vocabulary.fit_weights.take(ids),
            encoded.sizes.T,
            encoded.unfitted_positions,
        )

    def encode_rows(self, rows: IntArray) -> EncodedRows:
        pool, keys = self._encoded_pool, self.table.id_keys.values.take(rows)
        indices = pool.id_keys[:-1].searchsorted(keys)  # so that every index is in range
        ids, sizes = pool.ids.take_rows(indices), pool.sizes.take(indices, axis=0)
        if unfitted_positions := (pool.id_keys.take(indices) != keys).nonzero()[0].tolist():
            id_rows = list(map(ids.__getitem__, range(len(rows))))
            for position in unfitted_positions:
                entry = self.table[rows.item(position)]
                id_rows[position] = self.model.encode_entry(entry, self._settings)
                sizes[position] = self._vocabulary.compute_sizes(id_rows[position])
            ids = RaggedArray.from_rows(id_rows, np.uint16)
        return EncodedRows(ids, sizes, unfitted_positions)

    def _encode_table(self, rows: IntArray) -> tuple[EncodedRows, BoolArray]:
        """Return the incidence of every id in every live row."""
        encoded = self.encode_rows(rows)
        incidence = np.zeros((len(self._vocabulary.weights), len(rows)), bool)
        incidence[encoded.ids.values, _list_columns(encoded.ids)] = True
        return encoded._replace(sizes=np.asfortranarray(encoded.sizes)), incidence

    def _blend_network(
        self, features: IntArray, ids: IntArray, probabilities: FloatArray
    ) -> tuple[IntArray, FloatArray]:
        """Mix in the network's sequences, with a weight that grows from a half as the pool does."""
        assert self.model.network
        weight = 1 - MIN_NETWORK_EXAMPLES / (2 * self.model.example_count)
        class_by_fragment, fragment_by_class = self.model.network_mapping
        by_network = self.model.network.predict_sequences(features, len(fragment_by_class))
        classes = class_by_fragment.take(ids)
        predicted = (classes >= 0).nonzero()[0]
        is_sequence = self._vocabulary.kinds.take(ids) == int(FragmentKind.SEQUENCE)
        probabilities = probabilities * (1 - weight * is_sequence)
        probabilities[predicted] += weight * by_network.take(classes.take(predicted))
        by_network[classes.take(predicted)] = 0
        others = ((by_network > MIN_SEQUENCE_PROBABILITY) & (fragment_by_class >= 0)).nonzero()[0]
        return (
            np.concatenate((ids, fragment_by_class.take(others))),
            np.concatenate((probabilities, weight * by_network.take(others))),
        )


def _list_columns(ids: RaggedArray) -> IntArray:
    return np.arange(len(ids)).repeat(ids.sizes)
