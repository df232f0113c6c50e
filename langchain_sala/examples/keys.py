"""The keys that contain each example's question, solution and steps."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from langchain_sala.errors import InputError
from langchain_sala.examples.entry import Example
from langchain_sala.examples.fields import is_question_part
from langchain_sala.examples.inference import infer_keys
from langchain_sala.examples.key_errors import create_solution_error, format_keys
from langchain_sala.examples.key_names import (
    Role,
    get_choice_label,
    has_choice_columns,
    infer_key_role,
    is_question_key,
    normalize_key,
)
from langchain_sala.examples.messages import Conversation, Exchange, extract_text, read_conversation
from langchain_sala.examples.outputs import normalize_output
from langchain_sala.examples.questions import infer_first_choice, join_parts
from langchain_sala.examples.values import (
    compute_content_id,
    dump_records,
    get_value,
    has_key,
    is_blank,
    parse_structured,
    sanitize_text,
)
from langchain_sala.limits import MAX_QUESTION_CHARS, check_limit

# A table stores a tool call in two columns.
_TOOL_KEYS = ("tool", "tool_name", "function", "function_name")
_ARGUMENT_KEYS = ("args", "arguments", "parameters", "params", "tool_args", "tool_input")
_STORED_NAME_BY_ATTRIBUTE = {
    "is_resolved": "are_settled",
    "is_inferred": "are_found",
    "has_part_labels": "labels_parts",
    "shared_system_id": "shared_system",
}


@dataclass(frozen=True)
class Keys:
    """The keys that a pool reads. Each may be a path, such as "inputs.question".

    Attributes:
        answer_key: The last of `input_keys`, if each example is a conversation.
        is_resolved: The keys have been checked against examples.
        is_inferred: `input_keys` was not passed, so a later example may add a part to the question.
        has_part_labels: Fields and choices are labelled, and a conversation includes its earlier
            turns. False for pools stored in format 1, which keep their original questions.
        shared_system_id: The hash of the system prompt that the first examples all had, or None if
            theirs differed. Any other system prompt is a part of its example's question.
        first_choice: The number of the first choice, if answers are indices of choices.
        question_key: The one of `input_keys` that is the question, if no name shows it.
        reasoning_key: The reasoning that a prompt shows before the solution.
        excluded_keys: Keys that are named as parts of a question, but were inferred not to be.
    """

    input_keys: tuple[str, ...] = ()
    answer_key: str | None = None
    steps_key: str | None = None
    id_key: str | None = None
    is_resolved: bool = False
    is_inferred: bool = False
    has_part_labels: bool = False
    shared_system_id: str | None = None
    first_choice: int | None = None
    question_key: str | None = None
    reasoning_key: str | None = None
    excluded_keys: tuple[str, ...] = ()

    def to_stored(self) -> dict[str, Any]:
        """Return the attributes as JSON data, under the names that stores use."""
        return {_STORED_NAME_BY_ATTRIBUTE.get(name, name): v for name, v in asdict(self).items()}

    @classmethod
    def from_stored(cls, fields: Mapping[str, Any]) -> Keys:
        """Return the keys that `to_stored` wrote, in this release or an earlier one."""
        attributes = {stored: name for name, stored in _STORED_NAME_BY_ATTRIBUTE.items()}
        arguments: dict[str, Any] = {
            attributes.get(name, name): tuple(value) if isinstance(value, list) else value
            for name, value in fields.items()
        }
        return cls(**arguments)

    @property
    def main_key(self) -> str:
        """The key of the question itself. The other input keys are optional."""
        if len(self.input_keys) <= 1:
            return self.input_keys[0] if self.input_keys else "question"
        if self.question_key is not None:
            return self.question_key
        best_key = min(self.input_keys, key=infer_key_role)
        is_named = infer_key_role(best_key) <= Role.TEXT and not self.is_conversation
        return best_key if is_named else self.input_keys[-1]

    @property
    def is_conversation(self) -> bool:
        """Whether one list of messages contains both the question and the solution."""
        keys = self.input_keys[-1:] if self.has_part_labels else self.input_keys
        return keys == (self.answer_key,)

    def validate_example(self, example: Mapping[str, Any]) -> None:
        """Raise `InputError` if `example` lacks its solution or its steps."""
        for name, key in (("answer_key", self.answer_key), ("steps_key", self.steps_key)):
            if key and not has_key(example, key):
                raise InputError(
                    f"The key {key!r} is missing; there are {format_keys(example)}. "
                    f"Add it, or set {name}."
                )
        if self.is_conversation:
            conversation = read_conversation(get_value(example, self.main_key))
            if conversation is None or is_blank(conversation.get_answered_exchanges()[-1].response):
                raise InputError(
                    f"The conversation under {self.main_key!r} has no reply to a user message. "
                    "Add one, or delete the example."
                )

    def require_answer_key(self, example: Mapping[str, Any]) -> str:
        """Return `answer_key`, or raise an `InputError` that gives the argument to pass."""
        if self.answer_key is None:
            raise create_solution_error(example, self.input_keys)
        return self.answer_key

    def get_question(self, example: Mapping[str, Any]) -> str:
        """Return the question of `example`, with all its parts."""
        if self.input_keys and not has_key(example, self.main_key):
            raise InputError(
                f"The input key {self.main_key!r} is missing; there are {format_keys(example)}."
            )
        return check_question(self.format_parts(self.get_question_parts(example), is_query=False))

    def get_solution(self, example: Mapping[str, Any]) -> Any:
        """Return the solution of `example` as text, JSON data or messages."""
        if not self.answer_key:
            return None
        solution = get_value(example, self.answer_key)
        if self.is_conversation and (conversation := read_conversation(solution)):
            solution = conversation.get_answered_exchanges()[-1].response
        if self.answer_key in _ARGUMENT_KEYS and (
            tool := next(filter(None, map(example.get, _TOOL_KEYS)), None)
        ):
            return [{"name": tool, "arguments": parse_structured(dump_records(solution))}]
        return normalize_output(solution, self.answer_key)

    def get_query_text(self, variables: Mapping[str, Any]) -> str:
        """Return the question among a prompt's `variables`, whatever they are named."""
        return check_question(self.format_parts(self.get_query_parts(variables), is_query=True))

    def get_earlier_questions(self, variables: Mapping[str, Any]) -> list[str]:
        """Return the user's messages that precede a query's question, oldest first.

        They come from the question if it is a conversation, and otherwise from a history variable
        that is not already a part of the question.
        """
        if all(isinstance(value, str) and value[:1] != "[" for value in variables.values()):
            return []  # none is a list of messages, or its JSON
        parts = self.get_query_parts(variables)
        question = parts.get(self.main_key)
        if conversation := read_conversation(question):
            return [exchange.question for exchange in conversation.exchanges[:-1]]
        unused = (v for v in variables.values() if all(v is not part for part in parts.values()))
        histories = filter(None, map(read_conversation, unused))
        questions = [exchange.question for history in histories for exchange in history.exchanges]
        return questions[:-1] if questions and questions[-1] == question else questions

    def get_query_variables(self, example: Mapping[str, Any]) -> Example:
        """Return `example` as the variables of a query, without its solution."""
        parts = self.get_question_parts(example)
        if read_conversation(parts.get(self.main_key)):
            return dict.fromkeys(parts, "") | {self.main_key: self.get_question(example)}
        return parts

    def create_example(self, question: str, solution: Any) -> Example:
        """Return an example that has `question` and `solution` under these keys."""
        if not self.is_conversation:
            return {self.main_key: question, self.answer_key or "trace": solution}
        response = solution if isinstance(solution, list) else [{"role": "ai", "content": solution}]
        return {self.main_key: [{"role": "user", "content": question}, *response]}

    def get_question_parts(self, example: Mapping[str, Any]) -> Example:
        """Return the values that make up the question of `example`, by key."""
        parts = {key: get_value(example, key) for key in self.input_keys}
        if self.is_inferred and len(example) > len({*parts, self.answer_key}):
            excluded = (self.answer_key, self.steps_key, *self.excluded_keys)
            parts |= {k: v for k, v in example.items() if k not in excluded and is_question_part(k)}
        return parts

    def get_query_parts(self, variables: Mapping[str, Any], *, any_name: bool = True) -> Example:
        """Return the values that make up a query's question, by key.

        Args:
            variables: A prompt's variables.
            any_name: Accept the only string variable as the question, whatever its name.
        """
        unused = {name: value for name, value in variables.items() if value is not None}
        parts = {key: _pop_variable(unused, key) for key in self.input_keys}
        if parts.get(self.main_key) is not None:
            return parts
        names = [name for name in unused if _is_question_variable(name)]
        names = names or [name for name in unused if infer_key_role(name) <= Role.QUERY]
        if not names and not any(parts[key] and _is_question_variable(key) for key in parts):
            names = [n for n in unused if n == "messages" or read_conversation(unused[n])]
            if any_name:
                names = list({*names, *(n for n in unused if isinstance(unused[n], str))})
                names = names or (list(unused) if len(variables) == 1 else [])
        if len(names) == 1:
            return {**parts, self.main_key: unused[names[0]]}
        if not names and (any(parts.values()) or self.main_key in variables):
            return parts
        raise InputError(
            f"Cannot tell which variable is the question among {format_keys(variables)}. "
            f"Name it as the examples do: {format_keys(self.input_keys or ['question'])}."
        )

    def format_parts(self, parts: Mapping[str, Any], *, is_query: bool) -> str:
        """Join the `parts` of a question into the text by which examples are selected."""
        if not self.has_part_labels:
            return "\n".join(map(extract_text, parts.values()))
        question = parts.get(self.main_key)
        if isinstance(question, str) and len(parts) == 1 and not question.startswith("["):
            return question
        if conversation := read_conversation(question):
            exchanges = self.get_exchanges(conversation, is_query=is_query)
            if is_query or not self.is_conversation:
                exchanges = exchanges[-1:]
            system_prompt = self.get_system_prompt(conversation, is_query=is_query)
            texts = [system_prompt, *(exchange.question for exchange in exchanges)]
            parts = {**parts, self.main_key: "\n".join(filter(None, texts))}
        return join_parts(parts, self.first_choice)

    def get_exchanges(self, conversation: Conversation, *, is_query: bool) -> list[Exchange]:
        """Return the exchanges of `conversation`, up to the one that contains the question."""
        has_solution = self.is_conversation and not is_query
        return conversation.get_answered_exchanges() if has_solution else conversation.exchanges

    def get_system_prompt(self, conversation: Conversation, *, is_query: bool) -> str:
        """Return the system prompt of `conversation` if it is a part of the question, else ""."""
        if self.shared_system_id is None:
            return conversation.system if self.has_part_labels else ""
        is_shared = is_query or _compute_system_id(conversation) == self.shared_system_id
        return "" if is_shared else conversation.system


def resolve_keys(
    examples: Sequence[Mapping[str, Any]],
    input_keys: str | Sequence[str] | None = None,
    answer_key: str | None = None,
    steps_key: str | None = None,
    id_key: str | None = None,
    *,
    metadata_keys: Collection[str] = (),
) -> Keys:
    """Check the keys that are passed against `examples`, and infer the others.

    Args:
        metadata_keys: Keys that are known to be metadata, such as those of a filter. Like `id_key`,
            they do not compete for the question or the solution unless their names say so.

    Raises:
        InputError: No example has a key that is passed, or the keys are ambiguous.
    """
    explicit_keys = (input_keys,) if isinstance(input_keys, str) else tuple(input_keys or ())
    keys = Keys(explicit_keys, answer_key, steps_key, id_key, has_part_labels=True)
    if not examples:
        return keys
    arguments = {"answer_key": answer_key, "steps_key": steps_key, "id_key": id_key}
    for name, key in (*(("input_keys", key) for key in explicit_keys), *arguments.items()):
        if key is not None and not any(has_key(example, key) for example in examples):
            existing_keys = dict.fromkeys(key for example in examples for key in example)
            raise InputError(
                f"No example has the key {key!r}; they have {format_keys(existing_keys)}. "
                f"Correct {name}."
            )
    metadata_keys = {*metadata_keys, *filter(None, [id_key])}
    inferred = infer_keys(examples, explicit_keys, answer_key, steps_key, metadata_keys)
    keys = replace(keys, is_resolved=True, is_inferred=not explicit_keys, **inferred._asdict())
    main_key = keys.main_key
    conversations = filter(None, (read_conversation(get_value(e, main_key)) for e in examples))
    system_ids = {_compute_system_id(c) for c in conversations if c.system} or {""}
    return replace(
        keys,
        shared_system_id=system_ids.pop() if len(system_ids) == 1 else None,
        first_choice=_infer_first_choice(examples, keys),
    )


def check_question(question: str) -> str:
    """Return `question` as encodable NFC text. Raise `InputError` if it is blank or too long."""
    check_limit(len(question), MAX_QUESTION_CHARS, "characters in a question")
    if not question.strip():
        raise InputError(f"The question is empty: {question!r:.40}.")
    return unicodedata.normalize("NFC", sanitize_text(question))


def _infer_first_choice(examples: Sequence[Mapping[str, Any]], keys: Keys) -> int | None:
    list_keys = [key for key in keys.input_keys if infer_key_role(key) is Role.CHOICES]
    has_columns = has_choice_columns(keys.input_keys)
    column_keys = list(filter(get_choice_label, keys.input_keys)) if has_columns else []
    if not (list_keys or column_keys):
        return None
    answers = list(map(keys.get_solution, examples))
    if not column_keys:
        return infer_first_choice([get_value(e, list_keys[-1]) for e in examples], answers)
    if get_choice_label(column_keys[0]) == "1" and "0" not in map(str, answers):
        return None  # `option1` already has its number
    choices = [[get_value(example, key) for key in column_keys] for example in examples]
    return infer_first_choice(choices, answers)


def _pop_variable(variables: Example, key: str) -> Any:
    """Remove and return the variable that matches `key`, as `question` matches `Question`."""
    if key in variables:
        return variables.pop(key)
    if (nested_value := get_value(variables, key)) is not None:
        return nested_value
    names = [name for name in variables if normalize_key(name) == normalize_key(key)]
    return variables.pop(names[0]) if names else None


def _is_question_variable(name: str) -> bool:
    return name == "query_str" or is_question_key(name)


def _compute_system_id(conversation: Conversation) -> str:
    return compute_content_id({"system": conversation.system})
