"""The documented import path of `alignment_text`."""

from langchain_sala.rendering.terminal import alignment_text

__all__ = ["alignment_text"]
