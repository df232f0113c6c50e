"""Extend a catalogue from a pool: induce operations, then keep those that are not duplicates."""

import heapq
import logging
from collections.abc import Iterator, Mapping, Sequence
from itertools import batched, islice
from typing import Any

import numpy as np
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda

from langchain_sala.chains import prompts
from langchain_sala.chains.induce import create_induction_chain
from langchain_sala.chains.judge import create_judge_chain, distinct_by_name
from langchain_sala.chains.quotations import mask_operation, restore_operation
from langchain_sala.llm import defaults
from langchain_sala.llm.cache import Results
from langchain_sala.llm.errors import CallError
from langchain_sala.llm.runner import Runner
from langchain_sala.llm.workers import ProgressCallback, ignore_progress
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.operations.operation import Operation
from langchain_sala.ranking.words import WordIndex
from langchain_sala.settings import Settings
from langchain_sala.utils.tokens import tokenize

logger = logging.getLogger(__name__)

type ExampleText = Mapping[str, str]
"""The `question` and `solution` of an example, as the LLM sees them."""


class Discovery:
    """Induction sees the initial catalogue, and the judge sees it with each accepted operation."""

    def __init__(
        self,
        runner: Runner,
        catalogue: Catalogue,
        settings: Settings,
        examples: Sequence[ExampleText],
    ) -> None:
        self._runner, self._initial_catalogue, self._settings = runner, catalogue, settings
        self._is_sampled = settings.preset.samples_questions
        keys = runner.compute_keys(prompts.render_prompt("induce", catalogue, settings), examples)
        self._examples = dict(zip(keys, examples, strict=True))
        # The lowest hashes are a sample that hardly changes when a few examples are added.
        self._sample_keys = heapq.nsmallest(defaults.INDUCTION_SAMPLE_SIZE, self._examples)
        self._anchor_keys = self._sample_keys[: defaults.INDUCTION_ANCHOR_COUNT]
        judge_prompt = prompts.render_prompt("judge", catalogue, settings)
        self._outcome_keys = runner.compute_keys(["outcome", judge_prompt], self._anchor_keys)
        self._accepted: list[Operation] = []
        self._source_keys: dict[str, str] = {}  # by the name of each accepted operation
        self._judged_names: set[str] = set()
        self._failure_count = 0

    def run(self) -> list[Operation]:
        """Return the operations to add to the catalogue."""
        if (cached_operations := self.get_cached_operations()) is not None:
            return cached_operations
        total = None if self._is_sampled else len(self._examples)
        with self._runner.workers.show_progress("Inducing operations", total) as advance:
            if self._is_sampled:
                self._induce_from_sample(advance)
            else:
                self._run_round(list(self._examples), advance)
        if self._failure_count:
            logger.warning(
                "%d induction or judging calls had no usable response. induce=False skips them.",
                self._failure_count,
            )
        return self._accepted

    def get_cached_operations(self) -> list[Operation] | None:
        """Return what an earlier build induced from mostly the same pool, if there was one.

        Inducing again could change the catalogue, and then every example would be parsed again.
        """
        outcomes = self._runner.cache.get(self._outcome_keys) if self._is_sampled else {}
        for outcome in (outcomes[key] for key in self._outcome_keys if key in outcomes):
            shared_anchors = set(outcome["anchors"]).intersection(self._anchor_keys)
            has_sources = all(key in self._examples for key, _ in outcome["operations"])
            if has_sources and 2 * len(shared_anchors) >= len(self._anchor_keys):
                return [
                    restore_operation(fields, self._examples[key])
                    for key, fields in outcome["operations"]
                ]
        return None

    def list_uncached_examples(self) -> list[ExampleText]:
        """Return the examples for which `run` would pay, if no response proposed anything."""
        min_count = defaults.MAX_UNPRODUCTIVE_ROUNDS * defaults.QUESTIONS_PER_ROUND
        keys = list(
            islice(self._iter_diverse_keys(), min_count) if self._is_sampled else self._examples
        )
        cached_results = self._runner.cache.get(keys)
        return [self._examples[key] for key in keys if key not in cached_results]

    def _induce_from_sample(self, advance: ProgressCallback) -> None:
        diverse_keys = islice(self._iter_diverse_keys(), defaults.MAX_INDUCTION_QUESTIONS)
        unproductive_rounds = 0
        for keys in batched(diverse_keys, defaults.QUESTIONS_PER_ROUND, strict=False):
            unproductive_rounds = 0 if self._run_round(keys, advance) else unproductive_rounds + 1
            if unproductive_rounds == defaults.MAX_UNPRODUCTIVE_ROUNDS:
                break
        if self._runner.result_count > self._failure_count:
            self._cache_outcome()

    def _cache_outcome(self) -> None:
        operations = []
        for operation in self._accepted:
            key = self._source_keys[operation.name]
            operations.append([key, mask_operation(operation, self._examples[key])])
        outcome = {"anchors": self._anchor_keys, "operations": operations}
        self._runner.cache.put(dict.fromkeys(self._outcome_keys, outcome))

    def _iter_diverse_keys(self) -> Iterator[str]:
        """Yield the sample in farthest-first order of its questions."""
        questions = [tokenize(self._examples[key]["question"]) for key in self._sample_keys]
        word_index = WordIndex()
        for tokens in questions:
            word_index.append(tokens)
        max_similarities = np.zeros(len(questions))
        for _ in questions:
            row = int(max_similarities.argmin())
            yield self._sample_keys[row]
            max_similarities = np.maximum(
                max_similarities, word_index.compute_similarities(questions[row])
            )
            max_similarities[row] = np.inf

    def _run_round(self, keys: Sequence[str], advance: ProgressCallback) -> bool:
        """Induce from some examples and judge the proposals. Return whether any was accepted."""
        examples = {key: self._examples[key] for key in keys}
        results = self._run_chain(self._create_masking_chain(), examples, advance)
        proposals = [
            (key, restore_operation(fields, examples[key]))
            for key in keys
            for fields in results.get(key, ())
            if fields["name"] not in self._judged_names
        ]
        candidates = [*self._accepted, *(operation for _, operation in proposals)]
        initial_count = len(self._accepted)
        for candidate in distinct_by_name(candidates, self._settings.method):
            if candidate.name not in self._judged_names and self._is_new(candidate):
                self._accepted.append(candidate)
                self._source_keys[candidate.name] = next(
                    key for key, operation in proposals if operation is candidate
                )
            self._judged_names.add(candidate.name)
        return len(self._accepted) > initial_count

    def _create_masking_chain(self) -> Runnable[ExampleText, list[dict[str, Any]]]:
        """Return the induction chain, with its output in the form that may be cached."""
        chain = create_induction_chain(
            self._runner.model, self._initial_catalogue, **self._get_chain_options("induce")
        )

        def induce(example: ExampleText, config: RunnableConfig) -> list[dict[str, Any]]:
            operations = chain.invoke(example, config)
            return [mask_operation(operation, example) for operation in operations]

        async def ainduce(example: ExampleText, config: RunnableConfig) -> list[dict[str, Any]]:
            operations = await chain.ainvoke(example, config)
            return [mask_operation(operation, example) for operation in operations]

        return RunnableLambda(induce, ainduce)

    def _is_new(self, candidate: Operation) -> bool:
        catalogue = self._initial_catalogue.with_operations(self._accepted)
        is_full = len(self._accepted) >= defaults.MAX_INDUCED_OPERATIONS
        if is_full or candidate.name in catalogue.operations:
            return False
        runner = self._runner
        chain = create_judge_chain(runner.model, catalogue, **self._get_chain_options("judge"))
        prompt = prompts.render_prompt("judge", catalogue, self._settings)
        [key] = runner.compute_keys(prompt, [[candidate.name, candidate.description]])
        return self._run_chain(chain, {key: candidate}).get(key) is False

    def _get_chain_options(self, chain_name: str) -> dict[str, Any]:
        return {
            "prompt": self._settings.prompts.get(chain_name),
            "method": self._settings.method,
            "retries": defaults.BUILD_RETRIES,
        }

    def _run_chain(
        self,
        chain: Runnable[Any, Any],
        inputs: Mapping[str, Any],
        advance: ProgressCallback = ignore_progress,
    ) -> Results:
        """Return the successful results, and count the failures."""
        outcomes = self._runner.map(chain, inputs, advance)
        results = {
            key: value for key, value in outcomes.items() if not isinstance(value, CallError)
        }
        self._failure_count += len(outcomes) - len(results)
        return results
