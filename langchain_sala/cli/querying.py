"""`sala select` and `sala ask`."""

import json
from typing import Annotated, Any

import typer
from typer import Option
lazy from langchain_core.messages import BaseMessage
lazy from rich.console import Console

from langchain_sala.cli.options import (
    AsJson,
    BaseUrl,
    Filters,
    IndexPath,
    K,
    Llm,
    MaxTokens,
    PoolName,
    Question,
    load_llm,
    parse_filters,
)
from langchain_sala.errors import InputError, ReplyError, SALAError
lazy from langchain_sala.llm.model import Model, get_stall_timeout
lazy from langchain_sala.llm.responses import Response
lazy from langchain_sala.ranking.explanation import Explanation
lazy from langchain_sala.selector import SALAExampleSelector

Parser = Annotated[
    str | None, Option(help="local, llm or draft. With --llm, the default is the pool's own.")
]
MinRelevance = Annotated[
    float | None, Option(help="Give an off-topic question no examples. From 0 to 1; try 0.05.")
]


def run_select_command(
    path: IndexPath,
    question: Question,
    k: K = None,
    pool: PoolName = "default",
    filters: Filters = None,
    llm: Llm = None,
    base_url: BaseUrl = None,
    parser: Parser = None,
    draft: Annotated[
        str | None, Option(help="A first attempt at the answer, to select by. No call is made.")
    ] = None,
    min_relevance: MinRelevance = None,
    as_json: AsJson = False,
) -> None:
    """Show a question's expected steps and names, and the examples selected for it."""
    model = load_llm(llm, base_url) if llm else None
    selector = _load_selector(path, pool, model, parser, filters)
    view = selector.with_options(k=k, min_relevance=min_relevance)
    explanation = view.explain(question, draft=draft)
    if as_json:
        typer.echo(
            json.dumps(
                _serialize_explanation(explanation), default=lambda message: message.model_dump()
            )
        )
    else:
        Console().print(explanation)


def run_ask_command(
    path: IndexPath,
    question: Question,
    llm: Llm = None,
    base_url: BaseUrl = None,
    k: K = None,
    pool: PoolName = "default",
    filters: Filters = None,
    parser: Parser = None,
    min_relevance: MinRelevance = None,
    max_tokens: MaxTokens = None,
    timeout: Annotated[
        float | None, Option(min=0, help="Seconds to wait for the answer. For a server, 300.")
    ] = None,
) -> None:
    """Answer a question, with its examples in the prompt."""
    if llm is None:
        raise InputError("Answering needs a model: pass --llm, as in --llm openai:MODEL.")

    model = load_llm(llm, base_url, max_tokens)
    selector = _load_selector(path, pool, model, parser, filters)
    view = selector.with_options(k=k, min_relevance=min_relevance)
    response = _invoke_model(
        model, view.as_chat_prompt().format_messages(question=question), timeout
    )
    if not (response.markdown or response.cut_off):
        raise ReplyError(
            f"The model's response cannot be used: {response.fault or 'it was empty'}."
        )
    typer.echo(response.raw.strip())
    if response.cut_off:
        typer.echo(
            "The response was truncated at the model's token limit (--max-tokens).", err=True
        )


def _invoke_model(llm: Any, messages: list[BaseMessage], timeout: float | None) -> Response:
    model = Model(llm, timeout or get_stall_timeout(llm))
    try:
        return model.invoke(messages)  # A user is waiting, so only the client retries.
    except Exception as error:
        raise SALAError(f"The call to --llm failed. {model.format_error(error)}") from None


def _load_selector(
    path: str, pool: str, llm: Any, parser: str | None, filters: list[str] | None
) -> SALAExampleSelector:
    parser = parser or ("local" if llm is None else None)
    return SALAExampleSelector.load(
        path, llm, pool=pool, parser=parser, filter=parse_filters(filters)
    )


def _serialize_explanation(explanation: Explanation) -> dict[str, Any]:
    match_fields = ("id", "example", "steps", "names", "score", "path")
    return {
        "question": explanation.question,
        "steps": explanation.steps,
        "parser": explanation.parser,
        "fallback": explanation.fallback,
        "likely": [{"steps": steps, "probability": p} for steps, p in explanation.likely],
        "names": [{"name": name, "probability": p} for name, p in explanation.names],
        "relevance": explanation.relevance,
        "matches": [
            {name: getattr(match, name) for name in match_fields} for match in explanation.matches
        ],
    }
