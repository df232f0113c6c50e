"""Give integer ids to a pool's fragments, and to the terms of its questions."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np

from langchain_sala.operations.operation import Steps, normalize_name
from langchain_sala.prediction.fitted.features import truncate_tokens
from langchain_sala.prediction.fitted.fragment_weights import compute_fragment_weights, list_kinds
from langchain_sala.prediction.fitted.item_index import ItemIndex
from langchain_sala.ranking.weights import KIND_COUNT, QUESTION_SHAPE, QUESTION_WORD
from langchain_sala.solutions.fragments import (
    AFFIX_KINDS,
    CopyCounts,
    Fragment,
    FragmentKind,
    extract_affix_fragments,
    extract_name_fragments,
    extract_question_words,
    extract_step_fragments,
    extract_token_fragments,
    mask_values,
    tokenize_solution,
)
from langchain_sala.utils.arrays import FloatArray, IntArray, RaggedArray
from langchain_sala.utils.memoization import memoize
from langchain_sala.utils.tokens import Question, tokenize

MAX_FRAGMENTS = 16_000
MAX_QUESTION_TERMS = 32_000
"""The two limits together keep every id within 16 bits."""
STEM_LENGTH = 5

NGRAM_KINDS = (FragmentKind.TOKEN_NGRAM, *AFFIX_KINDS)

_SHAPE_MARKER = " "
"""Starts each term for a question's shape. No stem can."""
_STEP_KINDS = (FragmentKind.STEP_NGRAM, FragmentKind.SEQUENCE)
_MENTION_DTYPE = np.dtype([("id", np.intp), ("fraction", float)])
_INFLECTION = re.compile(r"(?<=\w{3})(?:ies|ing|e[sd]|[esy])$")


class SolvedQuestion(NamedTuple):
    """The parts of an example, or of a draft, that fragments are extracted from."""

    question: str
    solution_text: str
    steps: Steps
    names: Sequence[str]


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Fragments have the first ids, and question terms the rest.

    A question term is a word's stem, or a part of its shape, such as its first word or its length.

    Attributes:
        literal_tokens: The tokens that are not masked when a question contains them.
        kinds: Each fragment's `FragmentKind`.
        weights: For each id, its IDF, scaled so that each kind of fragment, and the question
            terms, sum to 1 in an average example. Coverage uses these.
        fit_weights: For each id, what it adds to a fit where an example and the query share it.
        size_weights: For each id, what it adds to the size of an example, which lowers its fit.
        mentions: For each question term, the id of each fragment whose key token contains it,
            and the fraction of that token that it accounts for. A key token is a fragment's rarest.
    """

    fragments: list[Fragment]
    question_terms: list[str]
    literal_tokens: list[str]
    kinds: IntArray
    weights: FloatArray
    fit_weights: FloatArray
    size_weights: FloatArray
    mentions: RaggedArray

    def __post_init__(self) -> None:
        object.__setattr__(self, "fragments", list(map(tuple, self.fragments)))  # JSON gives lists

    @classmethod
    def fit(cls, examples: Sequence[SolvedQuestion]) -> tuple[Vocabulary, list[IntArray]]:
        """Return the vocabulary of `examples`, and the ids that each of them contains."""
        pairs = [
            (extract_question_words(e.question), tokenize_solution(e.solution_text))
            for e in examples
        ]
        literal_tokens = CopyCounts.count(pairs).find_literal_tokens()
        fragments = ItemIndex.from_rows(
            _extract_fragments(example, words, tokens, literal_tokens)
            for example, (words, tokens) in zip(examples, pairs, strict=True)
        )
        # A rare name or sequence is still worth predicting, where a rare n-gram is mostly noise.
        is_structural = list_kinds(fragments.items) >= FragmentKind.NAME
        fragments = fragments.retain_top(fragments.counts * (1 + 15 * is_structural), MAX_FRAGMENTS)
        fragments, key_tokens, fragment_weights = _merge_equivalent_ngrams(fragments)

        terms = ItemIndex.from_rows(map(_extract_example_terms, examples))
        terms = terms.retain_top(terms.counts, MAX_QUESTION_TERMS)
        idf_by_term = dict(zip(terms.items, terms.idf.tolist(), strict=True))
        unseen_idf = math.log(2 * len(examples) + 2)
        mentions = _find_mentions(key_tokens, idf_by_term, unseen_idf)
        all_terms = list(idf_by_term | mentions)[: 2**16 - MAX_FRAGMENTS]
        term_weights = np.array([idf_by_term.get(term, unseen_idf) for term in all_terms])
        term_weights /= max(terms.counts @ terms.idf / len(examples), 1)
        term_mentions = [mentions.get(term, {}) for term in all_terms]
        ones = np.ones(len(all_terms))  # by IDF, a question's values would count the most
        weights, fit_weights, size_weights = np.hstack(
            (fragment_weights, [term_weights, ones, ones]), dtype=np.float32
        )

        vocabulary = cls(
            fragments.items,
            all_terms,
            sorted(literal_tokens),
            list_kinds(fragments.items),
            weights,
            fit_weights,
            size_weights,
            RaggedArray.from_rows([row.items() for row in term_mentions], _MENTION_DTYPE),
        )
        offset = len(fragments.items)
        rows: list[IntArray] = [
            np.concatenate((fragments.rows[row], terms.rows[row] + offset)).astype(np.uint16)
            for row in range(len(examples))
        ]
        return vocabulary, rows

    def encode_example(self, example: SolvedQuestion) -> IntArray:
        """Return the ids of the known fragments and question terms that `example` contains."""
        fragment_ids = map(self.fragment_ids.get, self.extract_fragments(example))
        term_ids = map(self._term_ids.get, _extract_example_terms(example))
        return np.array([id_ for id_ in (*fragment_ids, *term_ids) if id_ is not None], np.uint16)

    def encode_question(self, question: Question) -> list[int]:
        """Return the ids of the known terms of `question`."""
        ids = map(self._term_ids.get, _extract_terms(question))
        return [id_ for id_ in ids if id_ is not None]

    def extract_fragments(self, example: SolvedQuestion) -> list[Fragment]:
        tokens = tokenize_solution(example.solution_text)
        words = extract_question_words(example.question)
        return _extract_fragments(example, words, tokens, self._literal_token_set)

    def compute_mentions(self, term_ids: list[int]) -> FloatArray:
        """Return, for each fragment, the fraction of its key token that the question contains."""
        parts = filter(None, map(self._mention_bytes.get, term_ids))
        mentions = np.frombuffer(b"".join(parts), _MENTION_DTYPE)
        totals = np.bincount(mentions["id"], mentions["fraction"], len(self.fragments))
        return totals.astype(float, copy=False)

    def get_question_term(self, id_: int) -> str:
        return self.question_terms[id_ - len(self.fragments)]

    def compute_sizes(self, ids: IntArray) -> FloatArray:
        """Return the total weight of each kind of id in `ids`, by `size_weights`."""
        return np.bincount(self.id_kinds.take(ids), self.size_weights.take(ids), KIND_COUNT)

    @cached_property
    def id_kinds(self) -> IntArray:
        """`kinds`, followed by `QUESTION_WORD` or `QUESTION_SHAPE` for each question term."""
        is_shape = np.array([term[0] == _SHAPE_MARKER for term in self.question_terms], bool)
        return np.concatenate((self.kinds, np.where(is_shape, QUESTION_SHAPE, QUESTION_WORD)))

    @cached_property
    def fragment_ids(self) -> dict[Fragment, int]:
        return dict(zip(self.fragments, count()))

    @cached_property
    def _mention_bytes(self) -> dict[int, bytes]:
        """`mentions` by term id. Joining bytes is several times quicker than slicing an array."""
        rows = self.mentions.sizes.nonzero()[0].tolist()
        return {len(self.fragments) + row: self.mentions[row].tobytes() for row in rows}

    @cached_property
    def _term_ids(self) -> dict[str, int]:
        return dict(zip(self.question_terms, count(len(self.fragments))))

    @cached_property
    def _literal_token_set(self) -> frozenset[str]:
        return frozenset(self.literal_tokens)


def _extract_terms(question: Question, extra_words: Sequence[str] = ()) -> list[str]:
    """Return the distinct stems, and then the shape.

    The shape includes case and digits, since a model writes a value as its examples do: after
    "five" it tends to spell out the query's "5".
    """
    tokens = question.tokens
    stems = dict.fromkeys(map(get_stem, truncate_tokens([*tokens, *extra_words])))
    if not tokens:
        return list(stems)
    last_mark = "" if tokens[-1][0].isalnum() else tokens[-1]
    return [
        *stems,
        f"{_SHAPE_MARKER}first word {get_stem(tokens[0])}",
        f"{_SHAPE_MARKER}last mark {last_mark}",
        f"{_SHAPE_MARKER}length {int(2 * math.log2(len(tokens)))}",
        f"{_SHAPE_MARKER}is capitalized {question.text.lstrip()[:1].isupper()}",
        f"{_SHAPE_MARKER}has digits {'0' in stems}",
    ]


@memoize
def get_stem(word: str) -> str:
    """Return a prefix that the inflections of `word` share. All numbers have the stem "0"."""
    return "0" if word[0].isdecimal() else _INFLECTION.sub("", word[:40])[:STEM_LENGTH]


@lru_cache(maxsize=32_768)
def _split_identifier(identifier: str) -> list[str]:
    return [word for word in tokenize(normalize_name(identifier)) if word[0].isalpha()]


def _extract_example_terms(example: SolvedQuestion) -> list[str]:
    """An example covers a query's word by having it in its question or in one of its names."""
    name_words = [word for name in example.names for word in _split_identifier(name)]
    return _extract_terms(Question.from_text(example.question), name_words)


def _extract_fragments(
    example: SolvedQuestion, question_words: Set[str], tokens: list[str], literal_tokens: Set[str]
) -> list[Fragment]:
    return [
        *extract_token_fragments(mask_values(tokens, question_words, literal_tokens)),
        *extract_affix_fragments(example.solution_text, question_words, literal_tokens),
        *extract_step_fragments(example.steps),
        *extract_name_fragments(example.names),
    ]


def _find_key_tokens(fragments: ItemIndex[Fragment]) -> list[str]:
    """Return each fragment's rarest token. A fragment of steps has none, and gets ""."""
    rarity = defaultdict[str, float](float)
    for fragment, idf in zip(fragments.items, fragments.idf.tolist(), strict=True):
        if len(fragment) == 2 and fragment[0] == FragmentKind.TOKEN:
            rarity[fragment[1]] = idf
    return [
        "" if fragment[0] in _STEP_KINDS else max(fragment[1:], key=rarity.__getitem__)
        for fragment in fragments.items
    ]


def _merge_equivalent_ngrams(
    fragments: ItemIndex[Fragment],
) -> tuple[ItemIndex[Fragment], list[str], FloatArray]:
    """Return the fragments that remain, with their key tokens and weights.

    N-grams of one kind with the same key token and examples always get the same probability, so the
    first of them takes the weight of all. That halves the work for a verbose notation.
    """
    key_tokens = _find_key_tokens(fragments)
    first_ids: dict[tuple[int, str, float], int] = {}
    row_sets = fragments.rows.hash_row_sets(len(fragments.items))
    keys = zip(fragments.items, key_tokens, row_sets.tolist(), strict=True)
    representatives = [
        first_ids.setdefault((fragment[0], token, row_set), id_)
        if fragment[0] in NGRAM_KINDS
        else id_
        for id_, (fragment, token, row_set) in enumerate(keys)
    ]
    retained, groups = np.unique(np.array(representatives, np.intp), return_inverse=True)
    weights = np.array([np.bincount(groups, row) for row in compute_fragment_weights(fragments)])
    return fragments.retain(retained), [key_tokens[id_] for id_ in retained], weights


def _find_mentions(
    key_tokens: list[str], idf_by_term: dict[str, float], unseen_idf: float
) -> dict[str, dict[int, float]]:
    """Map each stem to the fragments whose key token contains it, each with its fraction."""
    ids_by_token = defaultdict[str, list[int]](list)
    for id_, token in enumerate(key_tokens):
        ids_by_token[token].append(id_)
    mentions = defaultdict[str, dict[int, float]](dict)
    for token, ids in ids_by_token.items():
        words = _split_identifier(token)
        weights = {stem: idf_by_term.get(stem, unseen_idf) for stem in map(get_stem, words)}
        for stem, weight in weights.items():
            mentions[stem].update(dict.fromkeys(ids, weight / sum(weights.values())))
    return mentions
