"""A file of examples, as the commands that read one need it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from langchain_sala.errors import ExampleError, InputError
lazy from langchain_sala.examples.files import normalize_column_name, read_rows
lazy from langchain_sala.examples.values import has_key


class ExampleFile:
    """The examples in a file, and each one's location, such as "pool.csv, line 12"."""

    def __init__(self, path: Path) -> None:
        rows = read_rows(path)
        self.locations = [location for location, _ in rows]
        self.examples = [example for _, example in rows]

    def resolve_key_options(
        self, input_keys: list[str] | None, **keys: str | None
    ) -> dict[str, Any]:
        """Return the key arguments, converting each that is a header as the file spells it."""
        return {
            "input_keys": input_keys and list(map(self._resolve_key, input_keys)),
            **{parameter: key and self._resolve_key(key) for parameter, key in keys.items()},
        }

    @contextmanager
    def locate_errors(self) -> Iterator[None]:
        """Report an invalid example by its location instead of its index."""
        try:
            yield
        except ExampleError as error:
            raise InputError(f"{self.locations[error.position]}: {error.cause}") from None

    def _resolve_key(self, key: str) -> str:
        column = normalize_column_name(key)
        is_column = any(has_key(example, column) for example in self.examples)
        return column if is_column and key not in self.examples[0] else key
