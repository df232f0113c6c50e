"""JSON and arrays in one checksummed blob, with no pickle."""

import io
import json
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray


def pack(document: Any, **arrays: NDArray[Any]) -> bytes:
    buffer = io.BytesIO()
    contents: dict[str, Any] = {"document": np.frombuffer(json.dumps(document).encode(), np.uint8)}
    contents.update(arrays)
    np.savez(buffer, **contents)
    return buffer.getvalue()


def unpack(blob: bytes) -> tuple[Any, dict[str, NDArray[Any]]]:
    arrays = dict(np.load(io.BytesIO(blob), allow_pickle=False))
    return json.loads(arrays.pop("document").tobytes()), arrays


def pack_dataclass(root: Any) -> bytes:
    """Pack a tree of dataclasses, arrays and JSON values. Tuples come back as lists."""
    arrays: dict[str, NDArray[Any]] = {}

    def encode_value(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            name = f"array{len(arrays)}"
            arrays[name] = value
            return {"$array": name}
        content = {field.name: getattr(value, field.name) for field in fields(value)}
        return {"$class": type(value).__name__, **content}

    document = json.dumps(root, default=encode_value)
    return pack(document, **arrays)


def unpack_dataclass(blob: bytes, classes: Iterable[type]) -> Any:
    """Read what `pack_dataclass` wrote. Only `classes` can be instantiated."""
    document, arrays = unpack(blob)
    by_name = {kind.__name__: kind for kind in classes}

    def decode_object(content: dict[str, Any]) -> Any:
        if "$class" in content:
            return by_name[content.pop("$class")](**content)
        return arrays[content["$array"]] if "$array" in content else content

    return json.loads(document, object_hook=decode_object)
