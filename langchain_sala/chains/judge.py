"""The two stages that keep duplicates out of the catalogue: names, then an LLM judge."""

from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.runnables import Runnable

from langchain_sala.chains import prompts
from langchain_sala.chains.chain import create_chain
from langchain_sala.errors import InputError
from langchain_sala.llm.defaults import RETRIES
from langchain_sala.llm.responses import read_verdict
from langchain_sala.llm.validation import create_validated_call
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.operations.methods import Method, get_preset
from langchain_sala.operations.operation import Operation, normalize_name


def distinct_by_name(
    candidates: Iterable[Operation], method: Method = "default"
) -> list[Operation]:
    """Remove each candidate whose name contains another candidate's name.

    The default compares whole words. The paper compares letters, so `count` replaces `discount`.
    """
    by_word = get_preset(method).merges_by_word

    def is_contained(inner: Operation, outer: Operation) -> bool:
        inner_letters, outer_letters = inner.name.replace("_", ""), outer.name.replace("_", "")
        if not by_word:
            return inner_letters in outer_letters
        return inner_letters == outer_letters or set(inner.name.split("_")) <= set(
            outer.name.split("_")
        )

    distinct: list[Operation] = []
    for candidate in candidates:
        if any(is_contained(candidate, other) for other in distinct):
            distinct = [
                candidate if is_contained(candidate, other) else other for other in distinct
            ]
        elif not any(is_contained(other, candidate) for other in distinct):
            distinct.append(candidate)
    return list({operation.name: operation for operation in distinct}.values())


def create_judge_chain(
    llm: Any,
    catalogue: Catalogue | None = None,
    *,
    prompt: prompts.Prompt | None = None,
    method: Method = "default",
    retries: int = RETRIES,
) -> Runnable[Operation | Mapping[str, str], bool]:
    """Create a chain from a candidate operation to whether `catalogue` already does its job.

    The candidate is an `Operation`, or a dict with its `name` and `description`.

    Args:
        llm: Any chat model, LLM or Runnable.
        catalogue: The known operations. The 13 of QDMR by default.
        prompt: Uses `{candidate}`, and may use `{operations}`.
        method: "paper" shows no variants.
        retries: The maximum number of retries after transient errors.
    """
    preset = get_preset(method)
    template, operations = prompts.get_prompt("judge", catalogue or Catalogue(), preset, prompt)

    def get_variables(candidate: Any) -> dict[str, str]:
        if isinstance(candidate, Mapping) and "name" in candidate:
            candidate = Operation(
                normalize_name(candidate["name"]), candidate.get("description", "")
            )
        if not isinstance(candidate, Operation):
            raise InputError(
                "The judge's input must be an Operation, or a dict with its name and description, "
                f"not {candidate!r:.80}."
            )
        return {"operations": operations, "candidate": prompts.format_operation(candidate, preset)}

    return create_chain(
        "judge_duplicate",
        get_variables,
        template,
        create_validated_call(llm, read_verdict, retries=retries),
    )
