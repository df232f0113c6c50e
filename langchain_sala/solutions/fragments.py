"""Split solutions into fragments: the parts that can recur in another solution.

Token fragments need no reader, so every notation has them. Values that are copied from the question
are masked first, so `city = 'Oslo'` and `city = 'Lima'` have the same fragments.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise

from langchain_sala.operations.operation import Steps
from langchain_sala.utils.tokens import WORD_PATTERN

VALUE_MASK = "…"
MIN_COPY_RATE = 0.9
"""A token is a value if at least this fraction of the solutions that use it copy it."""
MAX_SOLUTION_TOKENS = 400
MAX_COUNTED_REPEATS = 3
PREFIX_LENGTHS, SUFFIX_LENGTHS = (1, 2, 3, 4, 6, 8, 12, 16, 24), (1, 2, 3, 4)
_MAX_PREFIX_CHARS, _MAX_SUFFIX_CHARS = 240, 80

# An identifier or a number, a command-line flag, or an operator. Brackets and quotes are skipped.
_TOKEN = re.compile(rf"{WORD_PATTERN}|(?<=\s)--?[A-Za-z]+|[<>=!|*+/%&^-]+")
_TOKEN_OR_PUNCTUATION = re.compile(rf"{_TOKEN.pattern}|[()\[\]{{}},.;:?]+")


class FragmentKind(IntEnum):
    TOKEN = 0
    """A token, or its second or third use."""
    TOKEN_NGRAM = 1
    TEMPLATE = 2
    """All of a solution's tokens."""
    PREFIX = 3
    """A solution's first few tokens and punctuation marks."""
    SUFFIX = 4
    NAME = 5
    STEP_NGRAM = 6
    SEQUENCE = 7


AFFIX_KINDS = (FragmentKind.PREFIX, FragmentKind.SUFFIX)

type Fragment = tuple[int, *tuple[str, ...]]
"""A `FragmentKind` value, followed by the fragment's tokens, steps or name."""

_TOKEN_KIND, _TOKEN_NGRAM, _TEMPLATE, _PREFIX, _SUFFIX, _NAME, _STEP_NGRAM, _SEQUENCE = map(
    int, FragmentKind
)


def tokenize_solution(solution_text: str) -> list[str]:
    """Return the first `MAX_SOLUTION_TOKENS` tokens of `solution_text`, in their original case."""
    return _TOKEN.findall(solution_text, 0, 20 * MAX_SOLUTION_TOKENS)[:MAX_SOLUTION_TOKENS]


def extract_question_words(question: str) -> set[str]:
    """Return the case-folded tokens that a solution could copy from `question`."""
    return set(re.findall(WORD_PATTERN, question.casefold()))


@dataclass(frozen=True)
class CopyCounts:
    """For each token, how many solutions use it, and how many of their questions contain it too."""

    use_counts: Counter[str]
    copy_counts: Counter[str]

    @classmethod
    def count(cls, examples: Iterable[tuple[Set[str], Sequence[str]]]) -> CopyCounts:
        """Count over (question words, solution tokens) pairs."""
        use_counts, copy_counts = Counter[str](), Counter[str]()
        for question_words, tokens in examples:
            distinct_tokens = set(tokens)
            use_counts.update(distinct_tokens)
            copy_counts.update(t for t in distinct_tokens if t.casefold() in question_words)
        return cls(use_counts, copy_counts)

    def find_literal_tokens(self) -> frozenset[str]:
        """Return the tokens that are copied at times but belong to the notation, like `count`."""
        return frozenset(
            token
            for token, copy_count in self.copy_counts.items()
            if copy_count < MIN_COPY_RATE * self.use_counts[token]
        )

    def find_value_tokens(self) -> frozenset[str]:
        return frozenset(self.copy_counts.keys() - self.find_literal_tokens())


def mask_values(
    tokens: Sequence[str], question_words: Set[str], literal_tokens: Set[str]
) -> list[str]:
    """Replace each run of tokens that are copied from the question by one `VALUE_MASK`."""
    masked: list[str] = []
    for token in tokens:
        if token in literal_tokens or token.casefold() not in question_words:
            masked.append(token)
        elif not masked or masked[-1] != VALUE_MASK:
            masked.append(VALUE_MASK)
    return masked


def extract_token_fragments(tokens: Sequence[str]) -> list[Fragment]:
    """Return the distinct fragments of `tokens`, whose values are masked already."""
    if not tokens:
        return []
    trigrams = zip(tokens, tokens[1:], tokens[2:], strict=False)
    return [
        (_TEMPLATE, *tokens),
        *_count_repeats(_TOKEN_KIND, tokens),
        *[(_TOKEN_NGRAM, *bigram) for bigram in dict.fromkeys(pairwise(tokens))],
        *[(_TOKEN_NGRAM, *trigram) for trigram in dict.fromkeys(trigrams)],
    ]


def extract_affix_fragments(
    solution_text: str, question_words: Set[str], literal_tokens: Set[str]
) -> list[Fragment]:
    """Return the prefixes and suffixes of `solution_text`, with its values masked.

    They keep their punctuation, since a model copies how an example opens and closes its brackets.
    """
    head, tail = (
        mask_values(_TOKEN_OR_PUNCTUATION.findall(text), question_words, literal_tokens)
        for text in (solution_text[:_MAX_PREFIX_CHARS], solution_text[-_MAX_SUFFIX_CHARS:])
    )
    prefixes: list[Fragment] = [(_PREFIX, *head[:n]) for n in PREFIX_LENGTHS if n <= len(head)]
    suffixes: list[Fragment] = [(_SUFFIX, *tail[-n:]) for n in SUFFIX_LENGTHS if n <= len(tail)]
    return prefixes + suffixes


def extract_step_fragments(steps: Steps) -> list[Fragment]:
    """Return the whole sequence, each step with its repeats, and each pair of adjacent steps."""
    if not steps:
        return []
    pairs = dict.fromkeys(pairwise(steps))
    return [
        (_SEQUENCE, *steps),
        *_count_repeats(_STEP_NGRAM, steps),
        *[(_STEP_NGRAM, first, ">", second) for first, second in pairs],
    ]


def extract_name_fragments(names: Iterable[str]) -> list[Fragment]:
    return [(_NAME, name) for name in names]


def _count_repeats(kind: int, items: Sequence[str]) -> list[Fragment]:
    """Return `(kind, item)` for an item's first use, `(kind, item, item)` for its second, etc."""
    return [
        (kind, *[item] * use_count)
        for item, total in Counter(items).items()
        for use_count in range(1, min(total, MAX_COUNTED_REPEATS) + 1)
    ]
