"""Readers extract steps and names from a solution. They parse it, and never execute it."""

from langchain_sala.examples.messages import Event, TextEvent, ToolCall, ToolResult
from langchain_sala.solutions.base import ParsedSolution
from langchain_sala.solutions.readers import (
    READER_VERSION,
    READERS,
    Reader,
    choose_reader,
    detect_notation,
    read_solution,
)
from langchain_sala.solutions.rendering import format_result, format_solution
from langchain_sala.solutions.tools import read_trace

solution_text = format_solution

__all__ = [
    "READERS",
    "READER_VERSION",
    "Event",
    "ParsedSolution",
    "Reader",
    "TextEvent",
    "ToolCall",
    "ToolResult",
    "choose_reader",
    "detect_notation",
    "format_result",
    "format_solution",
    "read_solution",
    "read_trace",
    "solution_text",
]
