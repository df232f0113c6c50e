"""Sizes past which input is refused. All lie far above real use."""

from langchain_sala.errors import InputError

MAX_QUESTION_CHARS = 100_000
MAX_SOLUTION_CHARS = 200_000
MAX_STEPS = 500
MAX_NAME_CHARS = 128
MAX_CATALOGUE_STEPS = 2_000
MAX_NESTING = 100


def check_limit(size: int, limit: int, what: str) -> None:
    """Refuse `size` past `limit`. `what` names the unit, as in "steps in a sequence"."""
    if size > limit:
        raise InputError(f"Too many {what}: {size:,}, and the limit is {limit:,}.")
