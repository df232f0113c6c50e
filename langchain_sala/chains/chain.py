"""The structure that all the chains share: prompt variables, a prompt, and a validated call."""

from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.prompts import BasePromptTemplate
from langchain_core.runnables import Runnable, RunnableLambda

from langchain_sala.chains.samples import format_input
from langchain_sala.errors import InputError
from langchain_sala.examples.keys import check_question
from langchain_sala.examples.messages import extract_text
from langchain_sala.llm.defaults import MAX_CONCURRENCY
from langchain_sala.operations.methods import Preset

type ChainInput = str | Mapping[str, Any]
"""A question, or a dict with `question` and optionally `solution`."""


def create_chain[T](
    name: str,
    get_variables: Callable[[Any], dict[str, str]],
    prompt: BasePromptTemplate[Any],
    model_call: Runnable[Any, T],
) -> Runnable[Any, T]:
    async def aget_variables(chain_input: Any) -> dict[str, str]:  # avoids a thread switch
        return get_variables(chain_input)

    chain = RunnableLambda(get_variables, aget_variables, name="variables") | prompt | model_call
    return chain.with_config(run_name=name, max_concurrency=MAX_CONCURRENCY)


def get_question_variables(
    chain_input: ChainInput, operations: str, preset: Preset
) -> dict[str, str]:
    """Return the variables of an induction or parsing prompt."""
    fields = {"question": chain_input} if isinstance(chain_input, str) else chain_input
    if "question" not in fields:
        raise InputError(f"The chain's input must have a 'question' key; it has {list(fields)}.")
    question = check_question(extract_text(fields["question"]))
    solution = extract_text(fields.get("solution")) if preset.shows_solution else ""
    return {
        "operations": operations,
        "question": question,
        "solution": solution,
        "problem": format_input(question, solution),
    }
