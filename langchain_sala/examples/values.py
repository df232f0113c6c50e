"""Access to an example's values, their JSON serialization, and content ids.

JSON has no tuples, messages or non-string keys, so those are serialized as tagged objects.
A record (see `is_record`) is serialized as a dict, so a store never names a class to import.
"""

import ast
import copy
import dataclasses
import hashlib
import json
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import Enum
from typing import Any

import numpy as np
lazy from pydantic_core import PydanticSerializationError, to_jsonable_python

from langchain_sala.errors import InputError
from langchain_sala.limits import MAX_NESTING, check_limit

TAG = "$sala"
_MISSING = object()
_SCALAR_TYPES = frozenset({str, int, float, bool, type(None)})
_CANONICAL_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"))
# Their models are messages, documents and traces, which have their own readers.
_FRAMEWORK_PACKAGES = frozenset({"langchain_core", "llama_index", "openai", "anthropic", "google"})

type _ObjectEncoder = Callable[[Any], tuple[str, Any]]


def copy_example(example: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy that shares no mutable value with `example`."""
    is_flat = _SCALAR_TYPES.issuperset(map(type, example.values()))
    return dict(example) if is_flat else copy.deepcopy(dict(example))


def sanitize_text(text: str) -> str:
    """Replace each lone surrogate, which no codec can encode, with U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def is_blank(value: Any) -> bool:
    """Return whether `value` is None, NaN, whitespace or an empty collection."""
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or (isinstance(value, list | tuple | dict) and not value)


def parse_structured(value: Any) -> Any:
    """Return the list or dict that a string or NumPy array represents, or else `value`."""
    if isinstance(value, str):
        if value.startswith(("[", "{")):
            # pandas writes a list or dict to a cell as a Python literal.
            parse = ast.literal_eval if value.startswith(("[{'", "['", "{'")) else json.loads
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(value)
        return value
    return value.tolist() if isinstance(value, np.ndarray) else value


def get_value(example: Mapping[str, Any], key: str, default: Any = None) -> Any:
    """Return the value at `key`, which may be a path such as "inputs.question"."""
    if key in example:
        return example[key]
    outer_key, dot, inner_key = str(key).partition(".")
    nested = parse_structured(dump_records(example.get(outer_key))) if dot else None
    return get_value(nested, inner_key, default) if isinstance(nested, Mapping) else default


def has_key(example: Mapping[str, Any], key: str) -> bool:
    return get_value(example, key, _MISSING) is not _MISSING


def is_record(value: Any) -> bool:
    """Return whether `value` is an instance of a user-defined Pydantic model or dataclass."""
    value_type = type(value)
    return (
        hasattr(value_type, "model_dump") or dataclasses.is_dataclass(value_type)
    ) and _FRAMEWORK_PACKAGES.isdisjoint(
        base.__module__.partition(".")[0] for base in value_type.__mro__
    )


def dump_records(value: Any) -> Any:
    """Return a record, or a list of records, as the JSON data that a store returns for it.

    Any other `value` is returned unchanged.
    """
    if isinstance(value, list) and any(map(is_record, value)):
        return [_dump_field(item, 1) if is_record(item) else item for item in value]
    return _dump_field(value, 0) if is_record(value) else value


def compute_content_id(example: Mapping[str, Any]) -> str:
    """Return a hash of the keys and values of `example`, which ignores the order of keys."""
    data = _encode_value(example, _encode_object_for_id, 0)
    return hashlib.sha256(_CANONICAL_ENCODER.encode(data).encode()).hexdigest()[:32]


def to_json(example: Mapping[str, Any]) -> str:
    """Serialize `example` for storage. Raise `InputError` for a value that cannot be restored."""
    return json.dumps(_encode_value(example, _encode_object_for_storage, 0), separators=(",", ":"))


def from_json(text: str, build_message: Callable[[dict[str, Any]], Any]) -> dict[str, Any]:
    """Deserialize the output of `to_json`. `build_message` builds a message from its fields."""
    decoders: dict[str, Callable[[Any], Any]] = {
        "tuple": tuple,
        "pairs": dict,
        "message": build_message,
    }

    def decode_object(value: dict[str, Any]) -> Any:
        return decoders[value[TAG]](value["value"]) if TAG in value else value

    example: dict[str, Any] = json.loads(text, object_hook=decode_object if TAG in text else None)
    return example


def _dump_field(value: Any, depth: int) -> Any:
    """Convert a record or one of its fields to JSON data. An unknown object is left unchanged."""
    if type(value) in _SCALAR_TYPES:
        return value
    check_limit(depth, MAX_NESTING, "levels of nesting in an example")
    if is_record(value):
        # The JSON schema that a model is given uses the aliases.
        value = (
            value.model_dump(by_alias=True)
            if hasattr(value, "model_dump")
            else {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        )
        return _dump_field(value, depth)
    if isinstance(value, Enum):
        return _dump_field(value.value, depth + 1)
    if isinstance(value, Mapping):
        return {
            str(_dump_field(key, depth + 1)): _dump_field(item, depth + 1)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple | set | frozenset):
        items = [_dump_field(item, depth + 1) for item in value]
        # A set's order depends on the process's hash seed, and a content id must not.
        return items if isinstance(value, list | tuple) else sorted(items, key=repr)
    with suppress(PydanticSerializationError, UnicodeDecodeError):
        return to_jsonable_python(value)
    return value


def _encode_value(value: Any, encode_object: _ObjectEncoder, depth: int) -> Any:
    """Return `value` as JSON data. `encode_object` gives the tag and content of other types."""
    if value is None or isinstance(value, str | int | float):
        return value
    check_limit(depth, MAX_NESTING, "levels of nesting in an example")
    if isinstance(value, Mapping):
        items = {
            key: item
            if type(item) in _SCALAR_TYPES
            else _encode_value(item, encode_object, depth + 1)
            for key, item in value.items()
        }
        if TAG not in items and all(isinstance(key, str) for key in items):
            return items
        pairs = [[_encode_value(k, encode_object, depth + 1), item] for k, item in items.items()]
        return {TAG: "pairs", "value": pairs}
    if isinstance(value, list | tuple):
        encoded_items = [_encode_value(item, encode_object, depth + 1) for item in value]
        return encoded_items if isinstance(value, list) else {TAG: "tuple", "value": encoded_items}
    if is_record(value):
        return _encode_value(_dump_field(value, depth), encode_object, depth)
    tag, content = encode_object(value)
    return {TAG: tag, "value": _encode_value(content, encode_object, depth + 1)}


def _encode_object_for_id(value: Any) -> tuple[str, Any]:
    if not _is_message_type(type(value)):
        return "object", repr(value)
    # LangChain gives each message a random id, and its releases add empty fields.
    return "message", {name: field for name, field in value if field and name != "id"}


def _encode_object_for_storage(value: Any) -> tuple[str, Any]:
    if not _is_message_type(type(value)):
        raise InputError(
            f"An example contains a {type(value).__name__} ({value!r:.60}), which cannot be "
            "stored. Use JSON values, LangChain messages, or your own Pydantic models or "
            "dataclasses. For a library's object, pass its model_dump(mode='json')."
        )
    return "message", dict(value)


def _is_message_type(value_type: type) -> bool:
    """Only LangChain's built-in message classes can be rebuilt from their fields."""
    return (
        value_type.__module__.startswith("langchain_core.messages.")
        and not value_type.__name__.startswith("BaseMessage")
        and any(base.__name__ == "BaseMessage" for base in value_type.__mro__)
    )
