"""Hashed features of a question, and features of a step sequence.

A stored model's weights depend on these exact features: raise `MODEL_VERSION` with any change.
"""

import math
import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from itertools import combinations, pairwise, repeat
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from langchain_sala.operations.operation import Steps, get_operation_name
from langchain_sala.utils.memoization import memoize

HASH_BITS = 22
FREQUENT_WORD_COUNT = 50
_MAX_TOKENS = 400
_SENTENCE_ENDS = frozenset(".?!;。।؟")
_NUMBER = re.compile("0")
_NAME = re.compile(r" (?<=[a-z,] )[A-Z]")

# Each row hashes one kind of feature from the values around a token. The columns are the word,
# the next two words, the same three with uncommon words blanked, and a 1 for the last sentence.
_KINDS = np.array(
    [
        [1, 0, 0, 0, 0, 0, 0],
        [1, 1, 0, 0, 0, 0, 0],
        [1, 0, 1, 0, 0, 0, 0],
        [0, 0, 0, 1, 1, 1, 0],
        [1, 0, 0, 0, 0, 0, 1],
        [1, 1, 0, 0, 0, 0, 1],
    ],
    dtype=np.uint64,
)
_MIXER = _KINDS * np.array(
    [pow(0x9E3779B97F4A7C15, n + 1, 2**64) for n in range(_KINDS.size)], dtype=np.uint64
).reshape(_KINDS.shape)


def mask_numbers(tokens: list[str]) -> list[str]:
    """Return `tokens` with every number replaced by "0"."""
    return ["0" if token[0].isdecimal() else token for token in tokens]


def truncate_tokens(tokens: list[str], max_count: int = _MAX_TOKENS) -> list[str]:
    """Return the start and the end of a long question, where its request usually is."""
    half = max_count // 2
    return tokens if len(tokens) <= max_count else tokens[:half] + tokens[-half:]


def find_frequent_words(questions: list[list[str]]) -> dict[str, int]:
    """Return the most frequent words of the tokenized `questions`, with ids from 1."""
    words = Counter(
        word for tokens in questions[:2000] for word in dict.fromkeys(mask_numbers(tokens))
    )
    return {word: n for n, (word, _) in enumerate(words.most_common(FREQUENT_WORD_COUNT), start=1)}


def extract_question_features(
    question: str, tokens: list[str], frequent_words: Mapping[str, int]
) -> NDArray[np.int64]:
    """Return hashed features, with repeats. `frequent_words` is from `find_frequent_words`."""
    tokens = truncate_tokens(tokens)
    described = list(zip(*map(_describe_token, tokens), strict=True))
    words, word_hashes, stems, kinds = described or ((), (), (), ())
    outline = "".join(kinds)
    ends = outline.count(".", 0, -1)
    last_start = outline.rfind(".", 0, -1) + 1
    codes = [1, *word_hashes, 2, 2, 0, *map(frequent_words.get, words, repeat(0)), 0, 0]
    windows = np.fromiter(codes, np.uint64, len(codes)).take(_get_window_indices(len(words)))
    hashed = (_MIXER.dot(windows) >> (64 - HASH_BITS)).view(np.int64)
    # The last two kinds apply only where a last sentence stands apart from the rest.
    last = hashed[4:, last_start + 1 :] if ends else hashed[:0]
    numbers = outline.count("0")
    names = len(_NAME.findall(question, 0, _MAX_TOKENS * 8))
    shape = _hash_size_features(min(numbers, 9), min(ends, 8), len(words), min(names, 4))
    if numbers <= 4 and (numbers or last_start):
        number_indices = [match.start() for match in _NUMBER.finditer(outline)]
        shape = shape + _hash_texts(
            _describe_number_relations(tokens, words, number_indices, last_start)
        )
    # A feature of the whole question counts twice, or the many word features would swamp it.
    others = np.array([*shape, *shape, *filter(None, stems)], np.int64) >> (32 - HASH_BITS)
    return np.concatenate((hashed[:4], last, others), axis=None)


def extract_sequence_features(steps: Steps) -> list[Hashable]:
    """Return features that sequences share, so that a rare one generalizes from similar ones."""
    counts = Counter(steps)
    return [
        ("is", steps),
        ("operations", tuple(map(get_operation_name, steps))),
        ("in any order", tuple(sorted(steps))),
        ("length", len(steps)),
        *(("longer than", length) for length in range(len(steps))),
        *(("exactly", step, count) for step, count in counts.items()),
        *(("more than", step, n) for step, count in counts.items() for n in range(count)),
        *(("pair", *pair) for pair in pairwise(("^", *steps, "$"))),
        *(("at", position, step) for position, step in enumerate(steps[:6])),
        *(("from the end", position, step) for position, step in enumerate(steps[:-5:-1])),
        *(("starts", steps[:length]) for length in range(2, min(len(steps), 6))),
        *(("ends", steps[-length:]) for length in range(2, min(len(steps), 4))),
    ]


@memoize
def _describe_token(token: str) -> tuple[str, int, int | None, str]:
    """Return the word, its hash, its stem's hash, and "0", "." or "w" for its kind."""
    [word] = mask_numbers([token])
    stem = crc32(word[:4].encode()) if len(word) > 3 else None
    kind = "0" if word == "0" else "." if word in _SENTENCE_ENDS else "w"
    return word, crc32(word.encode()), stem, kind


@lru_cache(maxsize=128)
def _get_window_indices(word_count: int) -> NDArray[np.intp]:
    """Index the codes with a row for each column of `_KINDS`. The first code is the constant 1."""
    first_indices = np.array([0, 1, 2, word_count + 3, word_count + 4, word_count + 5])
    shifted = first_indices[:, None] + np.arange(word_count + 1)
    return np.pad(shifted, ((0, 1), (0, 0)))


def _hash_texts(texts: list[str]) -> list[int]:
    return list(map(crc32, "\n".join(texts).encode().splitlines()))


@lru_cache(maxsize=4096)
def _hash_size_features(numbers: int, sentences: int, words: int, names: int) -> list[int]:
    return _hash_texts(
        [
            f"numbers {numbers}",
            f"sentences {sentences}",
            f"length {int(3 * math.log2(words + 1))}",
            f"names {names}",
            *(f"numbers over {n}" for n in range(min(numbers, 8))),
            *(f"length over {n}" for n in range(2, int(2 * math.log2(words + 1)))),
            *(f"names over {n}" for n in range(names)),
        ]
    )


def _describe_number_relations(
    tokens: list[str], words: Sequence[str], number_indices: list[int], last_start: int
) -> list[str]:
    """Describe how the numbers relate to each other and to the last sentence."""
    features = []
    values = [
        int(tokens[i]) if tokens[i].isdecimal() and len(tokens[i]) < 19 else 0
        for i in number_indices
    ]
    for (i, first), (j, second) in combinations(enumerate(values), 2):
        low, high = sorted((first, second))
        divides = low > 1 and high % low == 0
        features.append(f"pair {len(number_indices)} {i} {j} {first > second} {divides}")
        if divides:
            features += ["divides", f"divisor {min(low.bit_length(), 5)}"]
    features += [f"size {n} {value.bit_length() // 2}" for n, value in enumerate(values)]
    for n, (a, b, c) in enumerate(zip(values, values[1:], values[2:], strict=False)):
        for operator, result in (("+", a + b), ("-", abs(a - b)), ("*", a * b)):
            features.append(f"triple {n} {operator} {result > c} {c > 1 and result % c == 0}")
    if last_start:
        last_words = set(words[last_start:])
        units = [words[i + 1 : i + 3] for i in number_indices]
        overlaps = ["".join("yn"[word not in last_words] for word in unit) for unit in units]
        features += [
            f"asked {len(number_indices)} {n} {overlap}" for n, overlap in enumerate(overlaps)
        ]
        features.append("asked " + "".join(overlap[:1] for overlap in overlaps))
        heads = [unit[:1] for unit in units]
        features.append(f"units {[heads.index(head) for head in heads]}")
    return features
