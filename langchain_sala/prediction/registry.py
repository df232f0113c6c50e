"""The parsers by name. The LLM parsers are imported only when they are used."""

from collections.abc import Callable
from typing import Any

from langchain_sala.errors import InputError
from langchain_sala.prediction.function import FunctionParser
from langchain_sala.prediction.protocol import Parser
from langchain_sala.settings import CUSTOM
lazy from langchain_sala.prediction.draft import DraftParser
lazy from langchain_sala.prediction.llm import LLMParser

LLM_PARSERS: dict[str, Callable[[Any, float | None], Parser]] = {
    "llm": lambda llm, timeout: LLMParser(llm, timeout),
    "draft": lambda llm, timeout: DraftParser(llm, timeout),
}


def get_parser_name(parser: Any) -> str:
    """Return the name under which the `parser=` argument is stored."""
    if isinstance(parser, str) and parser in ("local", *LLM_PARSERS):
        return parser
    if callable(parser) or hasattr(parser, "invoke"):
        return CUSTOM
    names = ", ".join(map(repr, ("local", *LLM_PARSERS)))
    raise InputError(f"parser must be {names}, a function or a Runnable, not {parser!r}.")


def make_parser(parser: Any, llm: Any, timeout: float | None) -> Parser | None:
    """Return None for "local", which uses the fitted model's prediction as it is."""
    name = get_parser_name(parser)
    if name == CUSTOM:
        return FunctionParser(parser)
    if name == "local":
        return None
    if llm is None:
        raise InputError(f"parser={name!r} needs a model: pass llm=.")
    return LLM_PARSERS[name](llm, timeout)
