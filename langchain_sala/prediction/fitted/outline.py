"""A question's outline: its words, with each value replaced by the role that solutions give it.

After `city = 'Lima'` and `city = 'Oslo'`, both words have the role `city`. Questions with the same
outline tend to have the same solution but for its values.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import count, groupby, pairwise

from langchain_sala.prediction.fitted.features import truncate_tokens
from langchain_sala.solutions.fragments import tokenize_solution
from langchain_sala.utils.tokens import Question

MIN_WORD_COUNT = 2
"""A word in fewer questions than this gets the symbol of an unseen word."""
MIN_VALUE_RATE = 0.6
"""A word has a role if its question's solution copies it more often than this."""
MAX_OUTLINE_WORDS = 24
SYMBOL_BITS = 16

_BOUNDARY, _NUMBER, _RARE_WORD, _FIRST_WORD_SYMBOL = range(1, 5)


@dataclass(frozen=True, eq=False)
class Outliner:
    """Each symbol of an outline is a small integer.

    Attributes:
        symbol_by_word: Words that have the same role have the same symbol.
        value_rate: The fraction of the examples whose solution copies a value. Where none does,
            as with labels, an outline would only repeat the question.
    """

    symbol_by_word: dict[str, int]
    value_rate: float

    @classmethod
    def fit(
        cls, questions: Sequence[Question], solution_texts: Sequence[str], literal_tokens: Set[str]
    ) -> Outliner:
        """`literal_tokens` are those that are never values."""
        word_counts, role_counts = Counter[str](), defaultdict[str, Counter[str]](Counter)
        copying_count = 0
        for question, solution_text in zip(questions, solution_texts, strict=True):
            words = dict.fromkeys(truncate_tokens(question.tokens, MAX_OUTLINE_WORDS))
            word_counts.update(words.keys())
            tokens = tokenize_solution(solution_text)
            roles = dict(_iter_value_roles(tokens, words.keys(), literal_tokens))
            copying_count += bool(roles)
            for word, role in roles.items():
                role_counts[word][role] += 1
        symbols = defaultdict[tuple[bool, str], int](count(_FIRST_WORD_SYMBOL).__next__)
        symbol_by_word = {}
        for word, word_count in word_counts.items():
            if word_count < MIN_WORD_COUNT:
                continue
            if role_counts[word].total() > MIN_VALUE_RATE * word_count:
                [(role, _)] = role_counts[word].most_common(1)
                symbol_by_word[word] = symbols[True, role]
            elif not word[0].isdecimal():
                symbol_by_word[word] = symbols[False, word]
        return cls(symbol_by_word, copying_count / len(questions))

    def extract_ngrams(self, tokens: list[str]) -> list[int]:
        """Return the outline's runs of 1 to 3 symbols, each packed into an integer."""
        if not self.value_rate:
            return []
        get_symbol = self.symbol_by_word.get
        symbols = [
            get_symbol(word) or (_NUMBER if word[0].isdecimal() else _RARE_WORD)
            for word in truncate_tokens(tokens, MAX_OUTLINE_WORDS)
        ]
        outline = [_BOUNDARY, *[symbol for symbol, _ in groupby(symbols)], _BOUNDARY]
        bigrams = [a << SYMBOL_BITS | b for a, b in pairwise(outline)]
        trigrams = [ab << SYMBOL_BITS | c for ab, c in zip(bigrams, outline[2:], strict=False)]
        return outline[1:-1] + bigrams + trigrams


def _iter_value_roles(
    solution_tokens: list[str], question_words: Set[str], literal_tokens: Set[str]
) -> Iterator[tuple[str, str]]:
    """Yield each copied word with its role: the last identifier before it that is not copied."""
    role = ""
    for token in solution_tokens:
        if token not in literal_tokens and (word := token.casefold()) in question_words:
            yield word, role
        elif token[0].isalpha():
            role = token
