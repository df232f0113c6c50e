"""What the baselines share: a pool, its keys, and an index that is rebuilt after a change."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from langchain_core.example_selectors import BaseExampleSelector
from numpy.typing import NDArray

from langchain_sala.examples.entry import Example
from langchain_sala.examples.keys import resolve_keys
from langchain_sala.examples.values import compute_content_id, copy_example
from langchain_sala.settings import check_count


class PoolSelector[Index](BaseExampleSelector):
    """A selector over a list of examples, whose keys are inferred as `SALAExampleSelector` does."""

    def __init__(
        self,
        examples: Iterable[Mapping[str, Any]],
        *,
        k: int = 8,
        input_keys: Sequence[str] | None = None,
        answer_key: str | None = None,
    ) -> None:
        self.k = check_count(k, "k")
        self.examples = [copy_example(example) for example in examples]
        self.keys = resolve_keys(self.examples, input_keys, answer_key)
        self._index: Index | None = self._build_index() if self.examples else None

    def add_example(self, example: Mapping[str, Any]) -> str:
        """Add an example and return its id. The next selection rebuilds the index."""
        if not self.keys.is_resolved:
            self.keys = resolve_keys([example], self.keys.input_keys, self.keys.answer_key)
        self.keys.get_question(example)
        self.examples.append(copy_example(example))
        self._index = None
        return compute_content_id(example)

    def select_examples(self, input_variables: Mapping[str, Any]) -> list[Example]:
        if not self.examples:
            return []
        if self._index is None:
            self._index = self._build_index()
        indices = self._select_indices(self._index, self.keys.get_query_text(input_variables))
        return [copy_example(self.examples[index]) for index in indices]

    def _list_questions(self) -> list[str]:
        return [self.keys.get_question(example) for example in self.examples]

    @abstractmethod
    def _build_index(self) -> Index:
        """Index the pool for `_select_indices`."""

    @abstractmethod
    def _select_indices(self, index: Index, question: str) -> Iterable[int]:
        """Return the indices of the selected examples, in prompt order."""


def find_top_indices(scores: NDArray[Any], count: int) -> list[int]:
    """Return the indices of the `count` highest scores, best first, with ties in pool order."""
    indices: list[int] = np.argsort(-scores, kind="stable")[:count].tolist()
    return indices
