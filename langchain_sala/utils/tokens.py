"""Tokenize text in any script."""

import re
import unicodedata
from typing import NamedTuple

from langchain_sala.utils.vectors import Vector

# Thai, Lao, Burmese, Khmer, kana and Han are written without spaces: each character is a token.
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\U00020000-\U0003ffff"
_MARKS = r"\x00-@\[-`{-\xbf×÷\u060c\u061f\u0964\u2000-\u2bff\u3000-\u303f"
# Letters are matched by exclusion, because \w would split Indic words at every vowel sign.
_TOKEN = re.compile(rf"[^\s\d{_MARKS}{_UNSPACED}]+|\d+(?:[.,]\d+)*|\S")

WORD_PATTERN = rf"(?:[0-9_]++|[^\s{_MARKS}{_UNSPACED}]++)++|[{_UNSPACED}]"
"""Matches a word, a number or an identifier such as `hire_date2`."""


def tokenize(text: str) -> list[str]:
    """Return the case-folded words, numbers and punctuation marks of `text`."""
    return _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold())


class Question(NamedTuple):
    """A question in the forms that the fitted model and the similarity index share.

    Attributes:
        is_follow_up: Whether `text` starts with the earlier messages that a follow-up needs.
    """

    text: str
    tokens: list[str]
    vector: Vector | None
    is_follow_up: bool

    @classmethod
    def from_text(
        cls, text: str, vector: Vector | None = None, *, is_follow_up: bool = False
    ) -> Question:
        return cls(text, tokenize(text), vector, is_follow_up)
