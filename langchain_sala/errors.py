"""The errors that users can act on."""

import importlib
from types import ModuleType


class SALAError(Exception):
    """Base of every error that this package raises on purpose."""


class InputError(SALAError, ValueError):
    """An argument, example, question or file cannot be used."""


class ExampleError(InputError):
    """One example cannot be used. `position` counts from 0 among those given."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(position, cause)
        self.position, self.cause = position, cause

    def __str__(self) -> str:
        return f"Example {self.position} (counting from 0): {self.cause}"


class ReplyError(SALAError, ValueError):
    """A model's response cannot be used. `reply` is its text."""

    def __init__(self, reason: str, reply: str = "") -> None:
        super().__init__(reason)
        self.reply = reply


class BuildError(SALAError, RuntimeError):
    """A build stopped, because continuing would only waste calls."""


class StoreError(SALAError, RuntimeError):
    """A stored index cannot be read or written."""


class MissingExtraError(SALAError, ImportError):
    """An optional dependency is not installed."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, from the '{extra}' extra of langchain-sala. "
            f'In its checkout, run: pip install ".[{extra}]"'
        ) from error
