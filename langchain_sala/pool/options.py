"""A selector's options: how many examples it returns, which ones, and with which keys."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NoReturn

from langchain_sala.errors import InputError
from langchain_sala.examples import values
from langchain_sala.examples.entry import Example
from langchain_sala.pool.filters import NO_FILTER, Filter
from langchain_sala.settings import CUSTOM, check_count

UNSTORED_OPTIONS = frozenset({"filter", "timeout"})


@dataclass(frozen=True)
class Options:
    """All but `UNSTORED_OPTIONS` are stored with a pool, as the defaults of its selectors."""

    k: int = 8
    example_keys: Sequence[str] | None = None
    parser: str = "local"
    filter: Filter = NO_FILTER
    min_score: float | None = None
    min_relevance: float | None = None
    max_tokens: int | None = None
    count_tokens: Callable[[str], int] | None = None
    timeout: float | None = 30.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", check_count(self.k, "k"))
        if self.max_tokens is not None:
            object.__setattr__(self, "max_tokens", check_count(self.max_tokens, "max_tokens"))
        if (keys := self.example_keys) is not None:  # a copy, which the caller cannot modify
            object.__setattr__(self, "example_keys", [keys] if isinstance(keys, str) else [*keys])
        for name in ("min_score", "min_relevance"):
            if (value := getattr(self, name)) is None:
                continue
            if not (isinstance(value, Real) and 0 <= float(value) <= 1):
                raise InputError(f"{name} must be a number from 0 to 1, not {value!r}.")
            object.__setattr__(self, name, float(value))
        timeout = self.timeout
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise InputError(
                f"timeout must be a positive number of seconds, or None, not {timeout!r}."
            )
        object.__setattr__(self, "filter", Filter.from_argument(self.filter))

    def copy_for_caller(self, example: Example) -> Example:
        """Return a copy of `example`, with only `example_keys` if that is set."""
        keys = self.example_keys
        return values.copy_example({key: example.get(key) for key in keys} if keys else example)

    def to_stored(self) -> dict[str, Any]:
        """Return the stored options as JSON values. A function is stored as `CUSTOM`."""
        return {
            name: CUSTOM if callable(value) else value
            for name, value in vars(self).items()
            if name not in UNSTORED_OPTIONS
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any], overrides: Mapping[str, Any]) -> Options:
        fields = {**stored, "filter": NO_FILTER, **overrides}
        if fields.get("count_tokens") == CUSTOM:  # the pool can be changed without it
            fields["count_tokens"] = _raise_missing_count_tokens
        return cls(**fields)

    def check_functions(self) -> None:
        """Raise now, and not at the first selection, if `count_tokens` was not passed again."""
        if self.count_tokens is _raise_missing_count_tokens:
            _raise_missing_count_tokens("")


def _raise_missing_count_tokens(text: str) -> NoReturn:
    raise InputError(
        "This pool was built with a function as its count_tokens, which cannot be stored. "
        "Pass count_tokens= again."
    )
