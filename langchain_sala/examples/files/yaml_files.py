"""Read YAML with PyYAML. A scalar that JSON would write differently, such as `No`, stays text."""

import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from langchain_sala.errors import InputError
from langchain_sala.examples.files.documents import extract_rows
from langchain_sala.examples.files.rows import NESTING_ERROR, Row, format_line_location, read_text

_PATTERN_BY_TYPE = {
    "null": "null|~|",
    "bool": "true|false",
    "int": "0|-?[1-9][0-9]{0,99}",
    "float": r"-?(?:0|[1-9][0-9]{0,7})\.(?:0|(?!0000)[0-9]{0,6}[1-9])",
    "merge": "<<",
}
_ACCIDENTAL_COMMENT = re.compile(r"[ \t]+#[#0-9]")
_MAX_ALIASED_CHARS = 20_000_000
_CHARS_PER_NODE = 50  # so that many short values count too


class _Loader(yaml.SafeLoader):
    """Rejects what YAML would silently lose, and aliases that expand past `_MAX_ALIASED_CHARS`."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [
            (f"tag:yaml.org,2002:{name}", re.compile(f"(?:{pattern})$"))
            for name, pattern in _PATTERN_BY_TYPE.items()
        ]
    }

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.line_by_object_id: dict[int, int] = {}
        self._text = text
        self._size_by_node: dict[yaml.Node, int] = {}
        self._total_size = self._aliased_size = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        is_alias, size_before = self.check_event(yaml.AliasEvent), self._total_size
        node: Any = super().compose_node(parent, index)
        if is_alias:
            # A node that contains itself has no size yet.
            size = self._size_by_node.get(node, _MAX_ALIASED_CHARS + 1)
            self._total_size += size
            self._aliased_size += size
            if self._aliased_size > _MAX_ALIASED_CHARS:
                problem = f"aliases expand to more than {_MAX_ALIASED_CHARS:,} characters"
                raise _create_error(node, problem, "Use fewer aliases, or shorter values in them.")
            return node
        is_scalar = isinstance(node, yaml.ScalarNode)
        self._total_size += _CHARS_PER_NODE + (len(node.value) if is_scalar else 0)
        self._size_by_node[node] = self._total_size - size_before
        if isinstance(node, yaml.MappingNode):
            _validate_unique_keys(node)
        is_unquoted = is_scalar and node.style is None
        if is_unquoted and _ACCIDENTAL_COMMENT.match(self._text, node.end_mark.index):
            raise _create_error(node, "'#' starts a comment here, which would truncate the text")
        return node

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        value = super().construct_object(node, deep)
        if isinstance(value, dict):
            self.line_by_object_id[id(value)] = node.start_mark.line + 1
        return value


def read_yaml_rows(path: Path) -> list[Row]:
    text, documents = read_text(path), []
    try:
        loader = _Loader(text)
        while loader.check_node():
            node: Any = loader.get_node()
            if (value := loader.construct_document(node)) is not None:
                documents.append((format_line_location(path, node.start_mark.line + 1), value))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        advice = error.note or (
            "Use plain spaces to indent and after a colon, remove code fences, and quote text that "
            "contains ': ' or ' #' or starts with a symbol."
        )
        location = format_line_location(path, mark.line + 1 if mark else 1)
        raise InputError(f"{location}: Invalid YAML ({error.problem}). {advice}") from None
    except yaml.reader.ReaderError as error:
        location = format_line_location(path, text.count("\n", 0, error.position) + 1)
        raise InputError(
            f"{location}: YAML does not allow the character U+{error.character:04X}. Delete it, "
            "and save the file with the UTF-8 encoding."
        ) from None
    except RecursionError:
        raise InputError(f"{path}: {NESTING_ERROR}") from None
    except (ValueError, KeyError, AttributeError) as error:
        raise InputError(f"{path}: A value does not match its !! tag ({error}).") from None
    return extract_rows(path, documents, loader.line_by_object_id)


def _validate_unique_keys(mapping: yaml.MappingNode) -> None:
    seen_keys = set()
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen_keys:
                advice = "Start each example with '- ', or rename the key."
                raise _create_error(key, f"the key {key.value!r:.60} is repeated", advice)
            seen_keys.add(key.value)


def _create_error(node: yaml.Node, problem: str, advice: str | None = None) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark, note=advice)
