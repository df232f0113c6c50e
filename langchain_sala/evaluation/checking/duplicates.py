"""Group the examples whose questions are nearly the same."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

from langchain_sala.utils.tokens import tokenize

# Only words that cannot change a solution are ignored. "Not", "major" or "least" can.
_FILLER_TEXT = """
    a an the please kindly thanks thank hi hello hey can could would you me us tell give show just
    . , ; : ! ? ' " ` ‘ ’ “ ” ¿ ¡ 。 、
"""
_FILLER_TOKENS = frozenset(_FILLER_TEXT.split())
_MIN_TYPO_LENGTH, _MAX_TYPO_LENGTH = 5, 30
# Bracketed trees copy the question's last mark, before their closing bracket.
_SENTENCE_END = re.compile(r"[.?!;](?= ?\]?\Z)")
_SOLUTION_TOKEN = re.compile(r"'[^'\n]*'|\"[^\"\n]*\"|(?<=-)\w+|(\w+)|\S")


def group_similar_questions(pairs: Sequence[tuple[str, str]]) -> list[list[int]]:
    """Return the indices of each group of two or more (question, solution) pairs.

    A group's questions differ only in case, spacing, punctuation, filler words and typos.
    """
    questions = [tokenize(question) for question, _ in pairs]
    corrections = _find_typo_corrections(questions, [solution for _, solution in pairs])
    groups = defaultdict(list)
    for index, tokens in enumerate(questions):
        words = [corrections.get(token, token) for token in tokens if token not in _FILLER_TOKENS]
        groups[tuple(words or tokens)].append(index)
    return [indices for indices in groups.values() if len(indices) > 1]


def normalize_solution(solution: str) -> tuple[str, ...]:
    """Ignore spacing, JSON key order, end punctuation, and case outside quotes and flags."""
    with suppress(ValueError, RecursionError):
        solution = json.dumps(json.loads(solution), sort_keys=True)
    matches = _SOLUTION_TOKEN.finditer(_SENTENCE_END.sub("", solution.strip()))
    return tuple(match[0].casefold() if match[1] else match[0] for match in matches)


def _find_typo_corrections(questions: list[list[str]], solutions: list[str]) -> dict[str, str]:
    """Map each word that only one question has to a word that is one edit away, if there is one."""
    counts = Counter(chain.from_iterable(map(dict.fromkeys, questions)))
    words_by_variant: dict[str, str] = {}
    corrections = {}
    for word, count in counts.most_common():
        if word.isalpha() and _MIN_TYPO_LENGTH - 1 <= len(word) <= _MAX_TYPO_LENGTH:
            variants = [word, *(word[:index] + word[index + 1 :] for index in range(len(word)))]
            # Two words that share a variant with one letter deleted are one edit apart.
            match = next(filter(None, map(words_by_variant.get, variants)), None)
            if match and count == 1 and max(len(word), len(match)) >= _MIN_TYPO_LENGTH:
                corrections[word] = match
            else:
                for variant in variants:
                    words_by_variant.setdefault(variant, word)
    # A word that its solution copies is a value, such as "Maria" beside "Marie".
    for tokens, solution in zip(questions, solutions, strict=True):
        for word in corrections.keys() & tokens:
            if word in solution.casefold():
                del corrections[word]
    return corrections
