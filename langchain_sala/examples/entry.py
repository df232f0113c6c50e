"""An example, with the data that a pool derives from it."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from langchain_sala.examples.values import copy_example
from langchain_sala.operations.operation import Steps

Example = dict[str, Any]

type Origin = Literal["seed", "added", "seed_and_added", "run"]
"""How an example entered its pool.

A seed comes from the user's source, through `from_examples` or `sync`. An added example comes from
`add_example`, and a run from agent memory's `record`. An example may be both a seed and added.
"""

SEED_ORIGINS = ("seed", "seed_and_added")

NODE_KEY = "_node"
"""The key of the LlamaIndex node that an example came from. The content id ignores it."""


@dataclass(frozen=True, slots=True)
class Entry:
    """An example in a pool.

    Attributes:
        id: A hash of the example's content.
        steps: Empty if none could be found, in which case `failure` gives the reason.
        revision: The pool's revision when the example was added.
        names: The tables, columns, tools, flags or label that its solution uses.
        vector: The unit-length embedding of its question, if the pool embeds questions.
        ordinal: Its index among the examples of the change that added it.
    """

    id: str
    example: Example
    question: str
    steps: Steps = ()
    failure: str | None = None
    revision: int = 0
    names: tuple[str, ...] = ()
    vector: NDArray[np.float32] | None = field(default=None, repr=False, compare=False)
    origin: Origin = field(default="added", compare=False)
    ordinal: int = field(default=0, repr=False, compare=False)

    @property
    def row_key(self) -> int:
        """Identifies and orders stored entries. Unlike `id`, it reveals nothing of the content."""
        return self.revision << 32 | self.ordinal

    def copy(self) -> Entry:
        return replace(self, example=copy_example(self.example))
