"""Keep an example's text out of cached operations.

A model often quotes the question in the operation that it proposes. The cache therefore stores
each word of the example as its index in the example, which only a build that has it can resolve.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

from langchain_sala.operations.operation import Operation

_TEXT_FIELDS = ("description", "example", "sequence")
# Thai and CJK text has no spaces between words, so each character counts as a word.
_UNSPACED_SCRIPTS = "\u0e00-\u0eff\u3040-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED_SCRIPTS}]|[^\W_{_UNSPACED_SCRIPTS}]+")
# A placeholder is a NUL, the index of a letter case, the index of a word, and a semicolon.
_PLACEHOLDER = re.compile(r"\x00(\d)(\d+);")
_LETTER_CASES: tuple[Callable[[str], str], ...] = (str, str.lower, str.capitalize, str.upper)


def mask_operation(operation: Operation, chain_input: Mapping[str, str]) -> dict[str, Any]:
    """Return `operation` as JSON data, with a placeholder for each word of `chain_input`."""
    placeholders = {
        change_case(word): f"\0{case_index}{word_index};"
        for word_index, word in enumerate(_list_words(chain_input))
        for case_index, change_case in enumerate(_LETTER_CASES)
    }

    def mask_words(text: str) -> str:
        return _WORD.sub(lambda word: placeholders.get(word[0], word[0]), text.replace("\0", ""))

    return _transform_text(vars(operation), mask_words)


def restore_operation(fields: Mapping[str, Any], chain_input: Mapping[str, str]) -> Operation:
    """Invert `mask_operation`."""
    words = _list_words(chain_input)

    def restore_word(placeholder: re.Match[str]) -> str:
        case_index, word_index = map(int, placeholder.groups())
        return _LETTER_CASES[case_index](words[word_index])

    return Operation(**_transform_text(fields, lambda text: _PLACEHOLDER.sub(restore_word, text)))


def _list_words(chain_input: Mapping[str, str]) -> list[str]:
    return _WORD.findall("\n".join(chain_input.values()))


def _transform_text(fields: Mapping[str, Any], transform: Callable[[str], str]) -> dict[str, Any]:
    return {**fields, **{name: transform(fields[name]) for name in _TEXT_FIELDS}}
