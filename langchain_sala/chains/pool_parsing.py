"""Parse a pool's examples: several in each call if the model can, and the rest individually."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from statistics import mode

from langchain_sala.chains import prompts
from langchain_sala.chains.discovery import ExampleText
from langchain_sala.chains.parse import create_group_parse_chain, create_parse_chain
from langchain_sala.chains.samples import format_input
from langchain_sala.concurrency.locks import Lock
from langchain_sala.llm import defaults
from langchain_sala.llm.cache import Results
from langchain_sala.llm.errors import CallError, OutageError
from langchain_sala.llm.runner import Runner
from langchain_sala.llm.workers import ProgressCallback
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.operations.operation import Steps
from langchain_sala.settings import Settings


class PoolParsing:
    """Results are cached for each example, so a later build may group them differently.

    Args:
        is_initial_build: Raise `BuildError` on an outage, or if most examples fail. Otherwise
            retry only briefly, and leave the failed examples to be parsed later.
    """

    def __init__(
        self,
        runner: Runner,
        catalogue: Catalogue,
        settings: Settings,
        examples: Sequence[ExampleText],
        is_initial_build: bool = True,
    ) -> None:
        self._runner, self._catalogue, self._is_initial_build = runner, catalogue, is_initial_build
        custom_prompt = settings.prompts.get("parse")
        key_context: object = prompts.render_prompt("parse", catalogue, settings)
        if custom_prompt:  # it may omit the catalogue against which responses are validated
            key_context = [key_context, settings.method, catalogue.steps]
        self._keys = runner.compute_keys(key_context, examples)
        self._examples = dict(zip(self._keys, examples, strict=True))
        self._results = runner.get_cached_results(list(self._examples))
        self._errors: dict[str, CallError] = {}
        self._retries = defaults.BUILD_RETRIES if is_initial_build else defaults.RETRIES
        self._single_chain = create_parse_chain(
            runner.model,
            catalogue,
            prompt=custom_prompt,
            method=settings.method,
            retries=self._retries,
        )
        self._can_group = settings.preset.groups_examples and not custom_prompt
        self._grouped_keys: set[str] = set()  # those whose group was answered or rejected
        self._group_result_count = 0
        self._passed_audit: bool | None = None
        self._audit_lock = Lock()

    def run(self) -> list[Steps | str]:
        """Return each example's steps, or the reason why it has none."""
        runner, pending_count = self._runner, len(self.list_pending_keys())
        try:
            with runner.workers.show_progress("Parsing examples", pending_count) as advance:
                if self._probe_groups(advance):
                    self._parse_groups(self.iter_groups(), advance)
                    self._parse_groups(self.iter_groups(), advance)  # retry transient failures
                self._parse_individually(self.list_pending_keys(), advance)
        except OutageError:
            if self._is_initial_build:
                raise
        failed_count = len(self._examples) - len(self._results)
        if self._is_initial_build and failed_count > len(self._results):
            raise runner.create_error(failed_count, len(self._examples))
        return [
            tuple(self._results[key])
            if key in self._results
            else str(self._errors.get(key, runner.last_error))
            for key in self._keys
        ]

    def list_pending_keys(self) -> list[str]:
        failed_keys = {key for key, error in self._errors.items() if not error.is_transient}
        return [
            key for key in self._examples if key not in self._results and key not in failed_keys
        ]

    def format_example(self, key: str) -> str:
        return format_input(**self._examples[key])

    def iter_groups(self) -> Iterator[list[str]]:
        """Yield groups of pending keys, for as long as grouped calls succeed."""
        if not self._can_group:
            return
        groups: list[list[str]] = [[]]
        remaining_bytes = defaults.MAX_GROUP_BYTES
        for key in (key for key in self.list_pending_keys() if key not in self._grouped_keys):
            byte_count = len(self.format_example(key).encode())
            if byte_count > remaining_bytes or len(groups[-1]) == defaults.GROUP_SIZE:
                groups.append([])
                remaining_bytes = defaults.MAX_GROUP_BYTES
            groups[-1].append(key)
            remaining_bytes -= byte_count
        for group in groups:
            if self._has_low_success_rate() or self._passed_audit is False:
                return
            if len(group) > 1:
                yield group

    def _has_low_success_rate(self) -> bool:
        grouped_count = len(self._grouped_keys)
        return (
            grouped_count >= defaults.GROUP_SUCCESS_SAMPLE_SIZE
            and self._group_result_count < defaults.MIN_GROUP_SUCCESS_RATE * grouped_count
        )

    def _probe_groups(self, advance: ProgressCallback) -> bool:
        """Send groups one at a time, and return whether the model can parse them."""
        failed_probe_count = 0
        for group in self.iter_groups():
            self._parse_groups([group], advance)
            if self._group_result_count:
                return True
            # A single example distinguishes a model that cannot parse groups from an outage.
            self._parse_individually(group[:1], advance)
            failed_probe_count += group[0] not in self.list_pending_keys()
            if failed_probe_count == defaults.MAX_GROUP_PROBES:
                break
        return False

    def _parse_groups(self, groups: Iterable[list[str]], advance: ProgressCallback) -> None:
        def parse_group(keys: list[str]) -> Results:
            texts, model = list(map(self.format_example, keys)), self._runner.model
            chain = create_group_parse_chain(model, self._catalogue, texts, self._retries)
            parsed_steps = zip(keys, self._runner.call(chain, None), strict=True)
            return self._audit_group({key: steps for key, steps in parsed_steps if steps})

        for outcome in self._runner.call_groups(groups, parse_group):
            if not (outcome.error and outcome.error.is_transient):
                self._grouped_keys.update(outcome.requested_keys, outcome.results)
            self._results.update(outcome.results)
            self._group_result_count += len(outcome.results)
            advance(len(outcome.results))

    def _audit_group(self, group_results: dict[str, Steps]) -> Results:
        """Return the results to keep, after checking the first group that is mostly one sequence.

        A small model may repeat one well-formed answer for every example in a group.
        """
        most_common = mode(group_results.values())
        repeated_keys = [key for key, steps in group_results.items() if steps == most_common]
        is_suspect = len(repeated_keys) >= max(
            defaults.AUDIT_SAMPLE_SIZE, len(group_results) // 2 + 1
        )
        single_results: Results = {}
        with self._audit_lock:
            if is_suspect and self._passed_audit is None:
                for key in repeated_keys[-defaults.AUDIT_SAMPLE_SIZE :]:
                    with suppress(CallError):
                        steps = self._runner.call(self._single_chain, self._examples[key])
                        single_results[key] = tuple(steps)
                        self._runner.cache.put({key: steps})
                mismatch_count = sum(steps != most_common for steps in single_results.values())
                self._passed_audit = mismatch_count < defaults.AUDIT_MISMATCH_THRESHOLD
        return single_results if self._passed_audit is False else group_results | single_results

    def _parse_individually(self, keys: list[str], advance: ProgressCallback) -> None:
        examples = {key: self._examples[key] for key in keys}
        for key, result in self._runner.call_each(self._single_chain, examples):
            advance(key not in self._errors)
            (self._errors if isinstance(result, CallError) else self._results)[key] = result
