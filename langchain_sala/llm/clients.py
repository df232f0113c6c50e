"""Reconfigured copies of a user's model. The original is never modified."""

from collections.abc import Callable
from typing import Any

from langchain_core.exceptions import IncompleteStreamError
from langchain_core.messages import BaseMessage

from langchain_sala.llm.identity import get_wrapped_field

# Clients that accept a timeout with each request: their own timeout field, and its minimum.
# Bedrock's and LlamaIndex's clients have a timeout by default.
_TIMEOUT_FIELDS = {
    "BaseChatOpenAI": ("request_timeout", 0),
    "ChatAnthropic": ("default_request_timeout", 0),
    "ChatGoogleGenerativeAI": ("timeout", 10),
}


def configure_client(llm: Any, timeout: float | None) -> Any:
    """Return a copy that rejects incomplete streams, and aborts requests soon after `timeout`.

    Aborting a request frees its thread. Values that the user has set take precedence.
    """

    def configure(model: Any) -> Any:
        class_names = {base.__name__ for base in type(model).__mro__}
        if "ChatOllama" in class_names:
            return _configure_ollama(model, timeout)
        if (class_name := next(iter(class_names & _TIMEOUT_FIELDS.keys()), None)) is None:
            return model
        # Behind a custom base_url, these clients accept a stream that stops early by default.
        if model.require_finish_signal is None:
            model = model.model_copy(update={"require_finish_signal": True})
        timeout_field, min_seconds = _TIMEOUT_FIELDS[class_name]
        if timeout is None or getattr(model, timeout_field) is not None:
            return model
        return model.bind(timeout=max(timeout + 1, min_seconds))

    return _replace_innermost(llm, configure)


def disable_cache(llm: Any) -> Any:
    """Return a copy that skips LangChain's cache, whose key for ChatHuggingFace omits the model."""

    def disable(model: Any) -> Any:
        has_cache = "cache" in getattr(model, "__dict__", {})
        return model.model_copy(update={"cache": False}) if has_cache else model

    return _replace_innermost(llm, disable)


def _configure_ollama(model: Any, timeout: float | None) -> Any:
    if timeout is not None:  # only its constructor accepts one
        fields = {name: getattr(model, name) for name in model.model_fields_set}
        fields["client_kwargs"] = {"timeout": timeout + 1, **(model.client_kwargs or {})}
        model = type(model)(**fields | {"validate_model_on_init": False})
    return model if model.require_finish_signal is False else model | _check_ollama_stream


def _check_ollama_stream(message: BaseMessage) -> BaseMessage:
    """ChatOllama always streams, and `require_finish_signal` does not recognize its last chunk."""
    if not message.response_metadata.get("done"):
        raise IncompleteStreamError("Ollama's stream ended before a chunk with done=true.")
    return message


def _replace_innermost(llm: Any, transform: Callable[[Any], Any]) -> Any:
    """Return `llm` with `transform` applied to the component that receives the prompt."""
    if (field := get_wrapped_field(llm)) is None:
        return transform(llm)
    wrapped = getattr(llm, field)
    replacement = _replace_innermost(wrapped, transform)
    return llm if replacement is wrapped else llm.model_copy(update={field: replacement})
