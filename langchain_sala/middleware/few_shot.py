"""Show an agent examples from a curated pool."""

from typing import Any

from langchain_sala.middleware.base import ExampleMiddleware, pools_with_shared_examples
from langchain_sala.prompts.tagged import EXAMPLES_INTRODUCTION
from langchain_sala.prompts.visibility import exclude_private_examples
from langchain_sala.selector import SALAExampleSelector


class SALAFewShotMiddleware(ExampleMiddleware):
    """Inserts the best examples for each turn before the user's message.

    The agent's result lists them in `sala_example_ids`. An example that has a `user_id` is private
    to that user, and is shown only if the selector's own filter names `user_id`.

    Args:
        selector: Contains the examples. Its filter and other options apply.
        k: How many examples to select for a turn. By default, the selector's `k`.
        introduction: What the model is told about the examples.
    """

    example_tag = "example"

    def __init__(
        self,
        selector: SALAExampleSelector,
        k: int | None = None,
        *,
        introduction: str = EXAMPLES_INTRODUCTION,
    ) -> None:
        super().__init__(selector, k, introduction)
        pools_with_shared_examples.add(selector.view.pool)
        self._selector = exclude_private_examples(self._selector)

    def _get_run_selector(self, runtime: Any) -> SALAExampleSelector:
        return self._selector
