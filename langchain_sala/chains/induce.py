"""Operation induction: find the operations that a question needs and the catalogue lacks."""

from typing import Any

from langchain_core.runnables import Runnable

from langchain_sala.chains import prompts
from langchain_sala.chains.chain import ChainInput, create_chain, get_question_variables
from langchain_sala.chains.proposals import read_operations
from langchain_sala.chains.step_lists import is_known_name
from langchain_sala.llm.defaults import RETRIES
from langchain_sala.llm.validation import create_validated_call
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.operations.methods import Method, get_preset
from langchain_sala.operations.operation import Operation


def create_induction_chain(
    llm: Any,
    catalogue: Catalogue | None = None,
    *,
    prompt: prompts.Prompt | None = None,
    method: Method = "default",
    retries: int = RETRIES,
) -> Runnable[ChainInput, list[Operation]]:
    """Create a chain from a question to the operations that it needs beyond `catalogue`.

    Args:
        llm: Any chat model, LLM or Runnable.
        catalogue: The known operations. The 13 of QDMR by default.
        prompt: Uses `{question}`, and may use `{operations}` and `{solution}`.
        method: "paper" illustrates each operation, shows no solution and omits variants.
        retries: The maximum number of retries after transient errors.
    """
    catalogue, preset = catalogue or Catalogue(), get_preset(method)
    template, operations = prompts.get_prompt("induce", catalogue, preset, prompt)

    def parse_response(text: str) -> list[Operation]:
        proposals = read_operations(text)
        if not preset.uses_programs:  # no prompt would show an example, so none is kept
            proposals = [
                Operation(operation.name, operation.description) for operation in proposals
            ]
        if not preset.keeps_variants:
            return proposals
        # Small models propose `addition`, and as judges they accept it.
        return [
            operation for operation in proposals if not is_known_name(operation.name, catalogue)
        ]

    return create_chain(
        "induce_operations",
        lambda chain_input: get_question_variables(chain_input, operations, preset),
        template,
        create_validated_call(llm, parse_response, retries=retries),
    )
