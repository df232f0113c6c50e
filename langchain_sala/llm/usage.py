"""The cost of LLM calls."""

from dataclasses import dataclass


def estimate_tokens(text: str) -> int:
    """Estimate a token count at four bytes a token, for models that report none."""
    return (len(text.encode()) + 3) // 4


@dataclass(frozen=True)
class Usage:
    """Answered LLM calls and their tokens. `estimated` means that the model reported no counts."""

    calls: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    estimated: bool = False

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.calls + other.calls,
            self.prompt_tokens + other.prompt_tokens,
            self.reply_tokens + other.reply_tokens,
            self.estimated or other.estimated,
        )

    def __str__(self) -> str:
        qualifier = "about " if self.estimated else ""
        return (
            f"{self.calls:,} LLM calls, {qualifier}{self.prompt_tokens:,} prompt tokens and "
            f"{self.reply_tokens:,} response tokens"
        )
