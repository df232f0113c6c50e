"""Nodes as examples, and examples as nodes."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from llama_index.core.schema import BaseNode, MetadataMode, NodeWithScore, TextNode
from llama_index.core.storage.docstore.utils import doc_to_json, json_to_doc

from langchain_sala.examples.entry import NODE_KEY, Example
from langchain_sala.examples.key_names import is_question_key, is_solution_key
from langchain_sala.examples.keys import Keys
from langchain_sala.examples.messages import read_conversation
from langchain_sala.examples.values import has_key
from langchain_sala.prompts.text import format_example
from langchain_sala.ranking.explanation import Match

_QUESTION_LABEL = re.compile(r"\s*(?:question|problem|q)\s*:", re.I)
_ANSWER_LABEL = re.compile(r"^\s*(?:answer|solution|sql|sqlquery|a)\s*:", re.I | re.M)


def convert_to_example(node: BaseNode, keys: Keys) -> Example:
    """Return the metadata of `node`, with the question and the solution in its text.

    The text may be a JSON object, "Question: ... Answer: ...", or whichever of the two the
    metadata lacks. Any other text stands for both. Where a JSON object and the metadata have the
    same key, the metadata wins.
    """
    text = node.get_content(MetadataMode.NONE)
    example = {key: value for key, value in node.metadata.items() if key != "sala_steps"}
    if text.lstrip().startswith("{"):
        with suppress(ValueError):
            return _add_fields(example, json.loads(text))
    question_keys = _find_keys(example, keys.input_keys, is_question_key)
    solution_keys = _find_keys(
        example, [keys.answer_key] if keys.answer_key else [], is_solution_key
    )
    question, *answer = _ANSWER_LABEL.split(text, maxsplit=1)
    if label := _QUESTION_LABEL.match(question):
        question = question[label.end() :]
    question, solution = question.strip(), (*answer, text)[0].strip()
    if keys.is_conversation:
        conversation = {keys.main_key: text} if read_conversation(text) else None
        return (
            example
            if solution_keys
            else example | (conversation or keys.create_example(question, solution))
        )
    if not question_keys or (keys.input_keys and keys.main_key not in question_keys):
        example[keys.main_key] = question
    if not solution_keys - question_keys:
        example[keys.answer_key or "answer"] = solution
    return example


def attach_node(example: Example, node: BaseNode) -> Example:
    """Return `example` with `node` serialized in it, so that retrieval can return the node."""
    return {
        **example,
        NODE_KEY: json.dumps(doc_to_json(node.model_copy(update={"embedding": None}))),
    }


def create_scored_node(match: Match, pair: tuple[str, str]) -> NodeWithScore:
    """Return a new node for `match`, since fusion retrievers overwrite scores in place."""
    if NODE_KEY in match.example:
        return NodeWithScore(
            node=json_to_doc(json.loads(match.example[NODE_KEY])), score=match.score
        )
    metadata = {**match.example, "sala_steps": match.steps}
    node = TextNode(
        id_=match.id,
        text=format_example(pair),
        metadata=metadata,
        excluded_llm_metadata_keys=list(metadata),
        excluded_embed_metadata_keys=list(metadata),
    )
    return NodeWithScore(node=node, score=match.score)


def _add_fields(metadata: Example, fields: Example) -> Example:
    """Merge `fields` into `metadata`, which filters trust, without shadowing any of its keys."""
    nested = metadata.get("metadata")
    reserved_keys = {*metadata, *(nested if isinstance(nested, Mapping) else ()), NODE_KEY}
    return metadata | {key: value for key, value in fields.items() if key not in reserved_keys}


def _find_keys(example: Example, named: Sequence[str], has_role: Callable[[str], bool]) -> set[str]:
    """Return the `named` keys in `example` or, if none is named, those that pass `has_role`."""
    if named:
        return {key for key in named if has_key(example, key)}
    return set(filter(has_role, example))
