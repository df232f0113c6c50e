"""Decide which examples an agent may be shown."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from langchain_sala.examples.keys import Keys
from langchain_sala.examples.owners import USER_KEY
from langchain_sala.solutions import ToolCall, detect_notation, read_trace

if TYPE_CHECKING:
    from langchain_sala.selector import SALAExampleSelector

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ToolFilter:
    """Passes the examples that call no tool outside `tool_names`.

    Equal filters share one fitted view, and `is_pure` lets it test each example only once.
    """

    is_pure: ClassVar[bool] = True
    keys: Keys
    tool_names: frozenset[str]

    def __call__(self, example: Mapping[str, Any]) -> bool:
        return get_called_tools(self.keys.get_solution(example)) <= self.tool_names


def get_called_tools(solution: Any) -> frozenset[str]:
    """Return the names of the tools that `solution` calls. A function call in code is not one."""
    if detect_notation(solution) != "tools":
        return frozenset()
    return frozenset(event.name for event in read_trace(solution) if isinstance(event, ToolCall))


def exclude_private_examples(selector: SALAExampleSelector) -> SALAExampleSelector:
    """Return a selector of the examples with no owner, unless its own filter names the owners."""
    if USER_KEY in dict(selector.view.filter.conditions):
        return selector
    public_selector = selector.for_user(None)
    if not len(public_selector) and len(selector):
        logger.warning(
            "The agent gets no examples, because each has a %r and is private to that user. "
            "If the key does not mean an owner, rename it.",
            USER_KEY,
        )
    return public_selector
