"""Fit a model on a pool, and serialize it. Pools and stores know it only through this module."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

import numpy as np

from langchain_sala.examples.entry import Entry
from langchain_sala.prediction.fitted.features import find_frequent_words
from langchain_sala.prediction.fitted.fitting import fit_fragment_model, get_sample_size
from langchain_sala.prediction.fitted.fragment_model import FragmentModel
from langchain_sala.prediction.fitted.network import Network
from langchain_sala.prediction.fitted.outline import Outliner
from langchain_sala.prediction.fitted.regression import FragmentRegression
from langchain_sala.prediction.fitted.ridge import EmbeddingKernel, KernelRidge
from langchain_sala.prediction.fitted.sparse import SparseRows
from langchain_sala.prediction.fitted.tfidf import TfidfIndex
from langchain_sala.prediction.fitted.training import train_network
from langchain_sala.prediction.fitted.vocabulary import SolvedQuestion, Vocabulary
from langchain_sala.ranking.table import compute_id_keys
from langchain_sala.ranking.weights import PoolProfile
from langchain_sala.ranking.words import Postings
from langchain_sala.settings import Settings
from langchain_sala.solutions import format_solution
from langchain_sala.solutions.fragments import FragmentKind
from langchain_sala.utils import archive
from langchain_sala.utils.arrays import FloatArray, IntArray, RaggedArray
from langchain_sala.utils.tokens import Question

MODEL_VERSION = 6
"""Raise it with any change to the features or the state. An older model is then fitted again."""

MIN_NETWORK_EXAMPLES = 400
"""With fewer examples, the network adds nothing to the ridge regression."""
MAX_NETWORK_SEQUENCES = 400
"""The default method leaves rarer sequences to the nearest neighbours."""
MAX_VOCABULARY_EXAMPLES = 10_000
MIN_POSTINGS_EXAMPLES = 1_000

_MAX_CACHED_ENCODINGS = 20_000
_HEADER = json.dumps({"kind": "local", "version": MODEL_VERSION}).encode() + b"\n"


@dataclass(frozen=True, eq=False)
class EncodedPool:
    """Each fitted example's vocabulary ids and their `compute_sizes`, in `id_keys` order."""

    id_keys: IntArray
    ids: RaggedArray
    sizes: FloatArray


@dataclass(frozen=True, eq=False)
class FittedModel:
    """Immutable, so threads may share it. With `method="paper"` it has only the network.

    Attributes:
        revision: The pool's revision at the time of the fit.
        postings: The word index of a large pool, which saves building it at each start.
    """

    example_count: int
    revision: int
    frequent_words: dict[str, int]
    network: Network | None
    postings: Postings | None
    vocabulary: Vocabulary | None = None
    encoded_pool: EncodedPool | None = None
    fragment_model: FragmentModel | None = None

    def encode_entry(self, entry: Entry, settings: Settings) -> IntArray:
        """Return the vocabulary ids of an entry that the model was not fitted on."""
        assert self.vocabulary
        if (ids := self._cached_encodings.get(entry.id)) is None:
            if len(self._cached_encodings) >= _MAX_CACHED_ENCODINGS:
                self._cached_encodings.clear()
            ids = self.vocabulary.encode_example(to_solved_question(entry, settings))
            self._cached_encodings[entry.id] = ids
        return ids

    @cached_property
    def pool_profile(self) -> PoolProfile:
        assert self.encoded_pool
        sizes = self.encoded_pool.sizes
        has_distinct_steps = bool(sizes[:, FragmentKind.STEP_NGRAM].any())
        is_parsed = sizes[:, FragmentKind.NAME : FragmentKind.SEQUENCE + 1].any(axis=1)
        return PoolProfile(self.example_count, has_distinct_steps, 1 - float(is_parsed.mean()))

    @cached_property
    def _cached_encodings(self) -> dict[str, IntArray]:
        return {}

    @cached_property
    def network_mapping(self) -> tuple[IntArray, IntArray]:
        """The network's class for each fragment id, and the reverse. -1 stands for none."""
        assert self.network and self.vocabulary
        ids, kind = self.vocabulary.fragment_ids, FragmentKind.SEQUENCE
        sequences = self.network.sequences[:MAX_NETWORK_SEQUENCES]
        fragment_by_class = np.array([ids.get((kind, *steps), -1) for steps in sequences])
        classes = (fragment_by_class >= 0).nonzero()[0]
        class_by_fragment = np.full(len(ids), -1)
        class_by_fragment[fragment_by_class[classes]] = classes
        return class_by_fragment, fragment_by_class


_STORED_CLASSES = (
    EmbeddingKernel, EncodedPool, FittedModel, FragmentModel, FragmentRegression, KernelRidge,
    Network, Outliner, Postings, RaggedArray, SparseRows, TfidfIndex, Vocabulary,
)  # fmt: skip


def fit_model(entries: Sequence[Entry], revision: int, settings: Settings) -> FittedModel | None:
    """Return None if there is nothing to fit. The order of `entries` makes no difference."""
    if not entries:
        return None
    predicts_fragments = settings.preset.reads_names
    needs_network = len(entries) >= MIN_NETWORK_EXAMPLES or not predicts_fragments
    network = train_network(entries) if needs_network else None
    postings = Postings.from_entries(entries) if len(entries) > MIN_POSTINGS_EXAMPLES else None
    # Ids are hashes, so any prefix of this order is a uniform sample.
    entries = sorted(entries, key=attrgetter("id"))
    questions = [
        Question.from_text(e.question, e.vector) for e in entries[: get_sample_size(len(entries))]
    ]
    frequent_words = (
        network.frequent_words if network else find_frequent_words([q.tokens for q in questions])
    )
    common_fields = len(entries), revision, frequent_words, network, postings
    if not predicts_fragments:
        return FittedModel(*common_fields)

    sample = entries[:MAX_VOCABULARY_EXAMPLES]
    solved = [to_solved_question(entry, settings) for entry in sample]
    vocabulary, encoded = Vocabulary.fit(solved)
    fragment_model = fit_fragment_model(
        sample,
        solved,
        RaggedArray.from_rows(encoded, np.uint16),
        questions,
        vocabulary,
        frequent_words,
    )
    encoded += [
        vocabulary.encode_example(to_solved_question(entry, settings))
        for entry in entries[len(sample) :]
    ]
    encoded_pool = EncodedPool(
        np.array(compute_id_keys(entries)),
        RaggedArray.from_rows(encoded, np.uint16),
        np.array(list(map(vocabulary.compute_sizes, encoded)), np.float32),
    )
    return FittedModel(*common_fields, vocabulary, encoded_pool, fragment_model)


def to_solved_question(entry: Entry, settings: Settings) -> SolvedQuestion:
    solution_text = format_solution(settings.keys.get_solution(entry.example))
    return SolvedQuestion(entry.question, solution_text, entry.steps, entry.names)


def dump_model(model: FittedModel) -> bytes:
    return _HEADER + archive.pack_dataclass(model)


def restore_model(blob: bytes) -> FittedModel | None:
    """Return None if `blob` is of another version, and the model must be fitted again."""
    if not blob.startswith(_HEADER):
        return None
    model: FittedModel = archive.unpack_dataclass(blob[len(_HEADER) :], _STORED_CLASSES)
    return model
