"""Arguments that several commands share."""

import json
import os
from typing import Annotated, Any
from urllib.parse import urlsplit

from typer import Argument, Option
lazy from pydantic import ValidationError

from langchain_sala.errors import InputError, import_extra
lazy from langchain_sala.chains.encoder import MeanPooledEmbeddings
lazy from langchain_sala.chains.local_model import LocalChatModel

IndexPath = Annotated[str, Argument(metavar="PATH", help="A store's file, or a postgresql:// URL.")]
Question = Annotated[str, Argument(help="The question to select examples for.")]
PoolName = Annotated[str, Option("--pool", help="The pool's name, where a store has several.")]
Llm = Annotated[
    str | None,
    Option("--llm", help="PROVIDER:MODEL, as in openai:gpt-4.1-mini. hf:MODEL runs one locally."),
]
BaseUrl = Annotated[str | None, Option("--base-url", help="The address of the model's server.")]
MaxTokens = Annotated[
    int | None, Option("--max-tokens", min=1, help="The longest response, in tokens.")
]
K = Annotated[int | None, Option("--k", "-k", help="How many examples. By default, as stored.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
InputKeys = Annotated[
    list[str] | None, Option("--input-key", help="The key of the question. May be repeated.")
]
AnswerKey = Annotated[str | None, Option("--answer-key", help="The key of the worked solution.")]
StepsKey = Annotated[str | None, Option("--steps-key", help="The key of explicit steps.")]
IdKey = Annotated[str | None, Option("--id-key", help="The key of each example's own id.")]
Filters = Annotated[
    list[str] | None,
    Option(
        "--filter", metavar="KEY=VALUE", help="Use only such examples. May be repeated. '*' is all."
    ),
]

_SETTING_NAMES = {
    "ollama": {"max_tokens": "num_predict"},
    "azure_openai": {"base_url": "azure_endpoint"},
    "azure_ai": {"base_url": "endpoint"},
    "ibm": {"base_url": "url"},
}
_OPENAI_HOSTS = (".openai.com", ".azure.com")


def load_llm(
    spec: str, base_url: str | None, max_tokens: int | None = None, temperature: float | None = None
) -> Any:
    """Return the model that `spec` names as `PROVIDER:MODEL`. A setting of None is not sent."""
    provider, _, model = spec.partition(":")
    if not (provider and model):
        raise InputError(
            "A model is written PROVIDER:MODEL, such as openai:MODEL, anthropic:MODEL or hf:MODEL, "
            f"not {spec!r}."
        )
    if base_url and not base_url.startswith(("http://", "https://")):
        raise InputError(
            f"The base URL of {spec}, such as --base-url, must start with http:// or https://."
        )
    arguments = {"base_url": base_url, "max_tokens": max_tokens, "temperature": temperature}
    names = _SETTING_NAMES.get(provider, {})
    settings = {
        names.get(name, name): value for name, value in arguments.items() if value is not None
    }
    if provider in ("hf", "huggingface"):
        return _load_local_model(model, settings)
    if provider == "openai":
        return _load_openai_model(model, settings)
    init_chat_model = import_extra("langchain.chat_models", "agents").init_chat_model
    try:
        return init_chat_model(model, model_provider=provider, **settings)
    except (
        Exception
    ) as error:  # each client raises its own type for a missing package, key or region
        raise InputError(f"{spec} cannot be used. {_format_client_error(error)}") from None


def _load_local_model(model: str, settings: dict[str, Any]) -> Any:
    import_extra("torch", "huggingface")
    settings.pop("base_url", None)
    if "max_tokens" in settings:
        settings["max_new_tokens"] = settings.pop("max_tokens")
    return LocalChatModel(model=model, **settings)


def _load_openai_model(model: str, settings: dict[str, Any]) -> Any:
    chat_model = import_extra("langchain_openai", "openai").ChatOpenAI
    key = os.environ.get("OPENAI_API_KEY")
    url = settings.get("base_url") or os.getenv("OPENAI_API_BASE") or os.getenv("OPENAI_BASE_URL")
    if not (key or url):
        raise InputError(
            f"openai:{model} needs a key in OPENAI_API_KEY, or another endpoint's --base-url."
        )
    # The client sends max_completion_tokens, which Ollama and DeepSeek ignore. OpenAI refuses both.
    is_openai = not url or (urlsplit(url).hostname or "").endswith(_OPENAI_HOSTS)
    if "max_tokens" in settings and not is_openai:
        settings["extra_body"] = {"max_tokens": settings.pop("max_tokens")}
    return chat_model(model=model, api_key=key or "none", **settings)


def _format_client_error(error: Exception) -> str:
    """Return the message without the settings that Pydantic quotes, which may include a key."""
    if isinstance(error, ValidationError):
        return " ".join(detail["msg"] for detail in error.errors())
    return str(error)


def load_encoder(name: str | None) -> MeanPooledEmbeddings | None:
    return None if name is None else MeanPooledEmbeddings(name.removeprefix("hf:"))


def split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def parse_filters(filters: list[str] | None) -> dict[str, list[Any]] | None:
    """Return None if there is no `--filter`, and {} for `*`, which opens the whole pool."""
    if filters == ["*"]:
        return {}
    values_by_key: dict[str, list[Any]] = {}
    for key, equals, value in (text.partition("=") for text in filters or []):
        if not (key and equals):
            raise InputError(f"--filter must be KEY=VALUE, not {key + equals + value!r}.")
        values_by_key.setdefault(key, []).append(value)
        try:  # `3` is text in a pool from CSV, and a number in one from JSON
            if not isinstance(scalar := json.loads(value), list | dict):
                values_by_key[key].append(scalar)
        except ValueError:
            continue
    return values_by_key or None
