"""List the tools that an agent has."""

from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain.agents.structured_output import AutoStrategy, ToolStrategy


def get_available_tools(request: ModelRequest[Any]) -> frozenset[str]:
    """Return the names of the tools in `request`, including those of its `response_format`."""
    names = [
        _get_dict_name(tool) if isinstance(tool, dict) else tool.name for tool in request.tools
    ]
    strategy = request.response_format
    if isinstance(strategy, AutoStrategy):
        strategy = ToolStrategy(strategy.schema)
    if isinstance(strategy, ToolStrategy):
        names += [specification.name for specification in strategy.schema_specs]
    return frozenset(names)


def _get_dict_name(tool: dict[str, Any]) -> str:
    """Return the name of an OpenAI function, or of a tool that the provider runs."""
    return str(tool.get("function", tool).get("name") or tool.get("type"))
