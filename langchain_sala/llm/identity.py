"""Inspect a wrapped model: its components, the settings that affect responses, and its secrets."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.output_parsers import BaseOutputParser
from langchain_core.prompts import BasePromptTemplate
from langchain_core.runnables import Runnable, RunnableSequence, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.configurable import DynamicRunnable
from pydantic import BaseModel, SecretStr

_WRAPPED_FIELDS = ("bound", "runnable", "first")
_OTHER_COMPONENT_FIELDS = ("fallbacks", "middle", "last", "default", "alternatives", "llm")
_CONFIGURABLE_TYPES = (RunnableBindingBase, DynamicRunnable)
# The effect of any other Runnable on a prompt or a response cannot be read from its fields.
_INSPECTABLE_TYPES = (
    *(BaseLanguageModel, BasePromptTemplate, BaseOutputParser),
    *(RunnableSequence, RunnableWithFallbacks, *_CONFIGURABLE_TYPES),
)
_NAME_FIELDS = ("model", "model_name", "model_id", "deployment_name", "repo_id", "endpoint_url")
_LIBRARY_PREFIXES = ("langchain_", "llama_index")
# A user-defined class may have counters and logs as fields, so only common settings are read.
_COMMON_SETTING = re.compile(
    r"model|url|api_base|endpoint|temperature|top_|seed|max_\w*tokens|num_(predict|ctx)|stop"
    r"|reasoning|thinking|format|penalty|kwargs|extra_body|system_prompt"
)
_TRANSPORT_SETTING = re.compile(
    r"key|secret|password|credential|(^|_)token($|_provider)|header|client|proxy|timeout|retries"
    r"|callback|stream|verbose|rate_limiter|^(cache|name|tags|metadata|profile|config)$"
)
_MIN_SECRET_LENGTH = 6


def compute_fingerprint(llm: Any) -> str | None:
    """Return a hash of the model, its endpoint and its settings, or None if they are unknown."""
    components = list(walk_components(llm))
    is_inspectable = all(
        isinstance(component, _INSPECTABLE_TYPES) or _has_name(component)
        for component in components
    )
    if not (is_inspectable and any(map(_has_name, components))):
        return None
    text = json.dumps(_convert_to_json(list(map(_describe_component, components))), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def get_response_settings(model: Any) -> dict[str, Any]:
    """Return each field that may affect a response, without secrets or transport settings."""
    library_fields = {
        name
        for base in type(model).__mro__
        if base.__module__.startswith(_LIBRARY_PREFIXES)
        for name in getattr(base, "model_fields", ())
    }
    settings = {
        name: value
        for name, value in _get_fields(model).items()
        if name in library_fields or _COMMON_SETTING.search(name)
    }
    return _remove_transport_settings(settings)


def walk_components(llm: Any) -> Iterator[Any]:
    """Yield a Runnable and, recursively, every Runnable that it wraps."""
    yield llm
    for name in (*_WRAPPED_FIELDS, *_OTHER_COMPONENT_FIELDS):
        value = _get_fields(llm).get(name)
        value = list(value.values()) if isinstance(value, dict) else value
        for component in value if isinstance(value, list | tuple) else [value]:
            if isinstance(component, Runnable):
                yield from walk_components(component)


def get_wrapped_field(llm: Any) -> str | None:
    """Return the name of the field to which a wrapper passes the prompt, if `llm` is one."""
    return next((name for name in _WRAPPED_FIELDS if name in _get_fields(llm)), None)


def get_innermost(llm: Any) -> Any:
    """Return the component that receives the prompt."""
    field = get_wrapped_field(llm)
    return get_innermost(getattr(llm, field)) if field else llm


def find_secrets(llm: Any) -> list[str]:
    """Return the API keys and header values of every component."""
    secrets: list[str] = []
    for fields in map(_get_fields, walk_components(llm)):
        secrets += [
            value.get_secret_value() for value in fields.values() if isinstance(value, SecretStr)
        ]
        client_kwargs = fields.get("client_kwargs") or {}
        headers = fields.get("default_headers") or client_kwargs.get("headers") or {}
        secrets += [str(value).removeprefix("Bearer ") for value in headers.values()]
    return [secret for secret in secrets if len(secret) >= _MIN_SECRET_LENGTH]


def get_pipeline(component: Any) -> Any:
    return _get_fields(component).get("pipeline")


def get_generation_settings(pipeline: Any) -> dict[str, Any]:
    """Return a transformers pipeline's effective generation settings.

    A pipeline has no public accessor for the arguments that it was created with. Without them, a
    truncated response would be cached as complete, and shared between different settings.
    """
    arguments = getattr(pipeline, "_generate_kwargs", {}) | getattr(pipeline, "_forward_params", {})
    configs = (
        getattr(pipeline, "_default_generation_config", None),
        getattr(pipeline.model, "generation_config", None),
        arguments.get("generation_config"),
    )
    settings: dict[str, Any] = {}
    for config in filter(None, configs):
        settings |= config.to_diff_dict()
    return settings | arguments


def _get_fields(component: Any) -> Mapping[str, Any]:
    """Return real fields only, since wrappers forward unknown attributes to what they wrap."""
    return getattr(component, "__dict__", {})


def _has_name(component: Any) -> bool:
    return any(isinstance(getattr(component, name, None), str) for name in _NAME_FIELDS)


def _describe_component(component: Any) -> dict[str, Any]:
    """The keys of the result are part of the cache's keys, so they must not be renamed."""
    client = getattr(component, "root_client", None) or getattr(component, "client", None)
    description = {
        "class": type(component).__name__,
        "names": [getattr(component, name, None) for name in _NAME_FIELDS],
        "settings": get_response_settings(component),
        "stated": _remove_transport_settings(_get_identifying_parameters(component)),
        "endpoint": str(getattr(client, "base_url", "")),
        "aws_endpoint": getattr(getattr(client, "meta", None), "endpoint_url", None),
    }
    if isinstance(component, _CONFIGURABLE_TYPES):
        description["config"] = (component.config or {}).get("configurable")
    if isinstance(component, BasePromptTemplate):
        description["template"] = repr(component)
    if (pipeline := get_pipeline(component)) is not None:
        description["weights"] = getattr(pipeline.model, "name_or_path", None)
        description["generation"] = str(sorted(get_generation_settings(pipeline).items()))
    return description


def _get_identifying_parameters(component: Any) -> Mapping[str, Any]:
    if isinstance(component, BasePromptTemplate | BaseOutputParser):
        return {}
    # A wrapper forwards `asdict` to its model.
    parameters: Mapping[str, Any] = getattr(component, "asdict", dict)()
    return {name: value for name, value in parameters.items() if name != "_type"}


def _remove_transport_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in settings.items()
        if value is not None and not _TRANSPORT_SETTING.search(name)
    }


def _convert_to_json(value: Any) -> Any:
    """Return JSON-compatible data that is equal in every process. Other objects become a name."""
    if isinstance(value, Enum):
        return value.name
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(_convert_to_json(key)): _convert_to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_convert_to_json, value))
    if isinstance(value, set | frozenset):
        return sorted(str(_convert_to_json(item)) for item in value)
    if isinstance(value, BaseModel) and not isinstance(value, Runnable):
        return _convert_to_json(_remove_transport_settings(dict(value)))
    if isinstance(value, type) and issubclass(value, BaseModel):  # a response schema
        fields = {name: str(field.annotation) for name, field in value.model_fields.items()}
        return [value.__qualname__, fields]
    return getattr(value, "__qualname__", type(value).__name__)
