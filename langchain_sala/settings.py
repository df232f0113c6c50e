"""The stored settings that determine what a pool selects."""

import json
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Literal

from langchain_sala.errors import InputError
from langchain_sala.examples.keys import Keys
from langchain_sala.operations.methods import PRESETS, Method, Preset
from langchain_sala.operations.operation import Steps, get_operation_name

Source = Literal["llm", "solutions", "given"]

CUSTOM = "custom"
"""Stored in place of a user-defined function, which must be passed again on loading."""


@dataclass(frozen=True)
class Settings:
    """How a pool finds steps, which is fixed when it is built.

    Attributes:
        source: Where the pool's steps come from.
        reader: The solution reader that the user named. With None, it is detected.
        prompts: The user's prompts as (role, template) pairs, by chain.
        induced: The operations that an LLM added to the catalogue.
        reader_version: The version of the readers that last parsed the pool.
        question_encoder: The name of the model that embeds its questions.
    """

    keys: Keys = field(default_factory=Keys)
    method: Method = "default"
    source: Source = "solutions"
    reader: str | None = None
    prompts: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    induced: tuple[str, ...] = ()
    reader_version: int = 0
    question_encoder: str | None = None

    @property
    def preset(self) -> Preset:
        return PRESETS[self.method]

    def simplify(self, steps: Steps) -> Steps:
        """Return `steps` without their variants if `method` is "paper"."""
        return steps if self.preset.keeps_variants else tuple(map(get_operation_name, steps))

    def to_json(self) -> str:
        return json.dumps({**vars(self), "keys": self.keys.to_stored()}, sort_keys=True)

    @classmethod
    def from_json(cls, text: str) -> Settings:
        fields = json.loads(text)
        keys = fields.pop("keys")
        return cls(
            keys=Keys.from_stored(keys),
            prompts={
                name: list(map(tuple, messages)) for name, messages in fields.pop("prompts").items()
            },
            induced=tuple(fields.pop("induced")),
            **fields,
        )


def check_count(value: Any, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be an integer of at least 1, not {value!r}.")
    return int(value)
