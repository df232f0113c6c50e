"""Insert selected examples into a RAG or text-to-SQL prompt."""

import logging
import re
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from functools import cache, lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.instrumentation.span_handlers import NullSpanHandler
from llama_index.core.llms import TextBlock
from llama_index.core.prompts import (
    BasePromptTemplate,
    ChatPromptTemplate,
    PromptTemplate,
    RichPromptTemplate,
    SelectorPromptTemplate,
)
from llama_index.core.prompts.utils import format_string
from llama_index.core.response_synthesizers import BaseSynthesizer

from langchain_sala import InputError, SALAExampleSelector
from langchain_sala.prompts.text import EXAMPLE_TEMPLATE, iter_answered_pairs
from llama_index_sala.retriever import SALARetriever, get_selector

logger = logging.getLogger(__name__)

# A synthesizer uses the first prompt of each pair or, with `multimodal=True`, the second.
_PROMPT_PAIRS = [
    ("text_qa_template", "chat_content_qa_template"),
    ("refine_template", "chat_content_refine_template"),
    ("summary_template", "chat_summary_template"),
]

type _ExampleFormatter = Callable[[str], str]
"""Returns the text of the examples for a query."""

# The formatter behind each function that this module added to a prompt's `function_mappings`.
_formatters: WeakKeyDictionary[Callable[..., str], _ExampleFormatter] = WeakKeyDictionary()


def with_examples(
    prompt: BasePromptTemplate | str,
    retriever: SALARetriever | SALAExampleSelector,
    *,
    example_template: str = EXAMPLE_TEMPLATE,
) -> BasePromptTemplate:
    """Return a copy of `prompt` that shows each query's examples, selecting once a query.

    They fill the variable `examples`, or else go before the line that contains `query_str`.

    Args:
        example_template: Uses `{question}`, `{answer}` or any key of the examples.

    Raises:
        InputError: `prompt` has no `query_str`, or nowhere to insert the examples.
    """
    selector = get_selector(retriever)

    # LlamaIndex formats a prompt several times for one query, once with an empty query.
    @lru_cache(maxsize=128)
    def select_and_format(query: str, _pool_state: Hashable) -> str:
        pairs = iter_answered_pairs(selector.select_examples(query), selector)
        return "\n\n".join(
            format_string(example_template, **example | {"question": question, "answer": answer})
            for example, (question, answer) in pairs
        )

    def format_examples(query: str) -> str:
        return select_and_format(query, selector.state) if query.strip() else ""

    _register_span_handler()
    template = PromptTemplate(prompt) if isinstance(prompt, str) else prompt
    return _add_examples(template, format_examples)


def _add_examples(prompt: BasePromptTemplate, formatter: _ExampleFormatter) -> BasePromptTemplate:
    if isinstance(prompt, SelectorPromptTemplate):
        return SelectorPromptTemplate(
            _add_examples(prompt.default_template, formatter),
            [
                (test, _add_examples(option, formatter))
                for test, option in prompt.conditionals or []
            ],
        )
    mappings = prompt.template_var_mappings or {}
    query_name, examples_name = (mappings.get(name, name) for name in ("query_str", "examples"))
    if query_name not in prompt.template_vars:
        raise InputError(
            f"prompt has no variable {query_name!r} to select examples by; its variables are "
            f"{sorted(prompt.template_vars)}. Rename one, or map it with template_var_mappings."
        )

    def format_examples(**variables: Any) -> str:
        return formatter(variables.get("query_str") or variables.get(query_name) or "")

    _formatters[format_examples] = formatter
    update: dict[str, Any] = {
        "function_mappings": {**(prompt.function_mappings or {}), "examples": format_examples},
        "kwargs": dict(prompt.kwargs),
    }
    if examples_name not in prompt.template_vars:
        update["template_vars"] = [*prompt.template_vars, examples_name]
        update |= _insert_variable(prompt, examples_name, query_name)
    return prompt.model_copy(update=update)


def _insert_variable(prompt: BasePromptTemplate, name: str, query_name: str) -> dict[str, Any]:
    """Return the fields of `prompt` that change when `name` is inserted before `query_name`."""
    query, variable = re.escape(f"{{{query_name}}}"), f"{{{name}}}"
    match prompt:
        case PromptTemplate() if text := _insert_line(prompt.template, variable, query):
            return {"template": text}
        case RichPromptTemplate():
            # The tags of a one-line chat message must stay around the examples.
            pattern = rf"\{{\{{-?\s*{re.escape(query_name)}\b"
            if text := _insert_line(prompt.template_str, f"{{{{ {name} }}}}", pattern, "%}"):
                return {"template_str": text}
        case ChatPromptTemplate():
            messages = [message.model_copy(deep=True) for message in prompt.message_templates]
            for block in reversed([block for message in messages for block in message.blocks]):
                if isinstance(block, TextBlock) and (
                    text := _insert_line(block.text, variable, query)
                ):
                    block.text = text
                    return {"message_templates": messages}
    raise InputError(
        f"Cannot tell where the examples go in this {type(prompt).__name__}. "
        f"Add a variable {name!r} to it."
    )


def _insert_line(text: str, line: str, pattern: str, boundary: str = "\n") -> str | None:
    """Insert `line` after the last newline or `boundary` before the last match of `pattern`."""
    if not (matches := list(re.finditer(pattern, text))):
        return None
    boundaries = re.finditer(f"\n|{re.escape(boundary)}", text[: matches[-1].start()])
    index = max((match.end() for match in boundaries), default=0)
    return f"{text[:index]}{line}\n\n{text[index:]}"


_is_pairing = ContextVar("is_pairing", default=False)


class _PromptPairHandler(NullSpanHandler):
    """Before a synthesizer runs, gives both prompts of a pair the examples that either has.

    A prompt that the synthesizer ignores is never called, so only a span can reveal the case.
    """

    def span_enter(
        self, id_: str, bound_args: Any, instance: Any = None, *_: Any, **__: Any
    ) -> None:
        # Reading or updating a synthesizer's prompts can itself enter a span.
        if isinstance(instance, BaseSynthesizer) and not _is_pairing.get():
            with _is_pairing.set(True):
                _pair_prompts(instance)


def _pair_prompts(synthesizer: BaseSynthesizer) -> None:
    prompts = synthesizer.get_prompts()
    for pair in _PROMPT_PAIRS:
        for source, target in (pair, pair[::-1]):
            formatter = _find_formatter(prompts.get(source))
            if formatter and target in prompts and not _find_formatter(prompts[target]):
                try:
                    synthesizer.update_prompts({target: _add_examples(prompts[target], formatter)})
                except InputError as error:  # LlamaIndex discards a handler's exceptions.
                    logger.warning("%s will show no examples. %s", target, error)


def _find_formatter(prompt: BasePromptTemplate | None) -> _ExampleFormatter | None:
    if isinstance(prompt, SelectorPromptTemplate):
        prompt = prompt.default_template
    function = (prompt.function_mappings or {}).get("examples") if prompt else None
    return _formatters.get(function) if function else None


@cache
def _register_span_handler() -> None:
    get_dispatcher(BaseSynthesizer.__module__).add_span_handler(_PromptPairHandler())
