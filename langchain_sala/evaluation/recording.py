"""Persist a model's raw responses as they arrive, so that no prompt is paid for twice."""

import asyncio
import json
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from tenacity import Retrying

from langchain_sala.concurrency.locks import Lock
from langchain_sala.evaluation.outputs import normalize_output
from langchain_sala.llm.cache import ResultCache, compute_result_keys, open_user_cache
from langchain_sala.llm.defaults import BUILD_RETRIES
from langchain_sala.llm.errors import CallError
from langchain_sala.llm.model import Model, get_stall_timeout
from langchain_sala.llm.responses import Response
from langchain_sala.llm.retry import create_retry_policy
from langchain_sala.llm.runner import Runner
from langchain_sala.llm.workers import Workers

_RESPONSES_FILE_NAME = "replies.jsonl"


class RecordedModel(Model):
    """A model that replays the responses that it has already returned.

    A response is keyed by the model, its endpoint, its settings and the prompt. A model with no
    fingerprint, such as a plain function, never reuses an earlier run's responses.

    Args:
        output_directory: Where `replies.jsonl` stores each prompt and response. If None, the
            user's cache stores the responses under hashes.
        baseline_directory: An earlier run's output directory. Its responses are reused, so that an
            unchanged prompt costs nothing and adds no sampling noise to the comparison.
    """

    def __init__(
        self,
        llm: Any,
        output_directory: Path | None,
        workers: Workers,
        timeout: float | None = None,
        baseline_directory: Path | None = None,
    ) -> None:
        super().__init__(llm, timeout or get_stall_timeout(llm))
        self._model_id = self.fingerprint or uuid.uuid4().hex
        self._workers, self._stores_prompts = workers, output_directory is not None
        if output_directory:
            self._cache: ResultCache = _ResponseFile(output_directory, self._model_id)
        else:
            self._cache = open_user_cache("eval") if self.fingerprint else ResultCache()
        self._baseline_records = (
            _read_records(baseline_directory, self._model_id) if baseline_directory else {}
        )

    def normalize_output(self, output: Any) -> BaseMessage | str:
        return normalize_output(output)

    def invoke_all(self, prompts: Sequence[list[BaseMessage]], label: str) -> list[Response | str]:
        """Return each prompt's response, or why its call failed. The next run retries failures.

        An unusable response is not requested again, because that would favour the selector.
        """
        keys = self._prepare_keys(prompts)
        prompts_by_key = dict(zip(keys, prompts, strict=True))
        runner = Runner(self, self._cache, self._model_id, self._workers, "Answering")
        chain = RunnableLambda(self._request_with_retries, name="answer")
        with runner.workers.show_progress(label, len(prompts_by_key)) as advance:
            results = runner.map(chain, prompts_by_key, advance)
        if results and all(isinstance(result, CallError) for result in results.values()):
            raise runner.create_error(len(results), len(results))
        return [
            str(result) if isinstance(result, CallError) else Response(**result["reply"])
            for result in map(results.__getitem__, keys)
        ]

    def invoke(self, messages: list[BaseMessage], config: RunnableConfig | None = None) -> Response:
        [key] = self._prepare_keys([messages])
        if not (records := self._cache.get([key])):
            self._cache.put(records := {key: self._request_record(messages, config)})
        return Response(**records[key]["reply"])

    async def ainvoke(
        self, messages: list[BaseMessage], config: RunnableConfig | None = None
    ) -> Response:
        return await asyncio.to_thread(self.invoke, messages, config)

    def _request_with_retries(self, messages: list[BaseMessage]) -> dict[str, Any]:
        retrying = Retrying(**create_retry_policy(BUILD_RETRIES, self.log_retry))
        return retrying(self._request_record, messages, None)

    def _request_record(
        self, messages: list[BaseMessage], config: RunnableConfig | None
    ) -> dict[str, Any]:
        return self._create_record(asdict(super().invoke(messages, config)), messages)

    def _create_record(
        self, response: dict[str, Any], messages: list[BaseMessage]
    ) -> dict[str, Any]:
        prompt = {"prompt": _serialize_messages(messages)} if self._stores_prompts else {}
        return {"reply": response, **prompt}

    def _prepare_keys(self, prompts: Sequence[list[BaseMessage]]) -> list[str]:
        """Return each prompt's key, and copy the baseline run's responses for them to the cache."""
        keys = compute_result_keys(self._model_id, map(_serialize_messages, prompts))
        reused = {
            key: self._create_record(self._baseline_records[key]["reply"], messages)
            for key, messages in zip(keys, prompts, strict=True)
            if key in self._baseline_records
        }
        cached = self._cache.get(list(reused))
        self._cache.put({key: record for key, record in reused.items() if key not in cached})
        return keys


class _ResponseFile(ResultCache):
    """One model's records, in a JSON Lines file that users also read."""

    def __init__(self, directory: Path, model_id: str) -> None:
        super().__init__()
        self._path, self._model_id, self._lock = directory / _RESPONSES_FILE_NAME, model_id, Lock()
        super().put(_read_records(directory, model_id))
        with self._path.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            if file.read(1) not in (b"", b"\n"):  # A killed run may have left half a line.
                file.write(b"\n")

    def put(self, values: Mapping[str, Any]) -> None:
        records = ({"model": self._model_id, "key": key, **value} for key, value in values.items())
        lines = "".join(f"{json.dumps(record)}\n" for record in records)
        with self._lock, self._path.open("ab", buffering=0) as file:
            file.write(lines.encode())
            super().put(values)


def _read_records(directory: Path, model_id: str) -> dict[str, dict[str, Any]]:
    """Return the valid records of `model_id` in the directory's `replies.jsonl`, by key."""
    records: dict[str, dict[str, Any]] = {}
    with suppress(FileNotFoundError), (directory / _RESPONSES_FILE_NAME).open("rb") as file:
        for line in file:
            with suppress(ValueError, KeyError, TypeError):
                record = json.loads(line)
                if record["model"] == model_id:
                    response = asdict(Response(**record["reply"]))
                    records.setdefault(record["key"], {"reply": response})
    return records


def _serialize_messages(messages: Sequence[BaseMessage]) -> list[list[Any]]:
    """Return each message's role, content and tool calls, without call ids, which may be random."""
    return [
        [
            message.type,
            message.content,
            *([call["name"], call["args"]] for call in getattr(message, "tool_calls", ())),
        ]
        for message in messages
    ]
