"""Infer the keys of the question and the solution, by the rule in docs/files.md.

Names decide first. Where they do not, inputs come before outputs. Two candidates are an error.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from langchain_sala.examples.fields import Field, is_question_part, list_fields
from langchain_sala.examples.key_errors import create_ambiguity_error, warn_of_omitted_keys
from langchain_sala.examples.key_names import (
    INSTRUCTION_NAMES,
    RESULT_NAMES,
    SUBJECT_NAMES,
    Role,
    split_words,
)


class InferredKeys(NamedTuple):
    """The result of `infer_keys`. `Keys` documents the attributes."""

    input_keys: tuple[str, ...]
    answer_key: str | None
    question_key: str | None
    reasoning_key: str | None
    excluded_keys: tuple[str, ...]


def infer_keys(
    examples: Sequence[Mapping[str, Any]],
    input_keys: Sequence[str],
    answer_key: str | None,
    steps_key: str | None,
    metadata_keys: Collection[str],
) -> InferredKeys:
    """Return `input_keys` and `answer_key`, inferring each that is not set.

    Raises:
        InputError: Several keys could be the question, or are named as the solution.
    """
    explicit_keys = [key for key in (*input_keys, answer_key, steps_key) if key]
    fields = [field for field in list_fields(examples, explicit_keys) if field.key != steps_key]
    for field in fields:
        if field.key in input_keys:
            field.role = Role.CONTEXT if field.role is Role.CONTEXT else Role.QUESTION
        elif field.key == answer_key:
            field.role = Role.SOLUTION
        elif field.key in metadata_keys and field.role >= Role.UNKNOWN:
            field.role = max(field.role, Role.METADATA)
    _mark_trailing_outputs(fields)

    question, reasoning_key = None, None
    inputs = [field for key in input_keys for field in fields if field.key == key]
    if not inputs:
        question, inputs = _find_inputs(fields, answer_key)
    if answer_key is None:
        answer_key, reasoning_key = _find_outputs(fields, inputs)
    omitted = [f for f in fields if f not in inputs and f.key != answer_key and not input_keys]
    if answer_key is not None:
        warn_of_omitted_keys(omitted, inputs, answer_key)
    return InferredKeys(
        tuple(field.key for field in inputs),
        answer_key,
        question.key if question and question.role > Role.CHOICES and inputs[1:] else None,
        reasoning_key,
        tuple(field.key for field in omitted if is_question_part(field.key)),
    )


def _mark_trailing_outputs(fields: list[Field]) -> None:
    """Change the role of each key that has an input's name and an output's position.

    `query` after `question` is code. `edited_text` is an output if it follows the reasoning, or if
    it is the last key and no other is named as the solution.
    """
    has_solution = any(field.is_solution for field in fields)
    has_question = any(
        f.role is Role.QUESTION and not (has_solution and f.name in INSTRUCTION_NAMES)
        for f in fields
    )
    data_fields = [field for field in fields if field.role < Role.METADATA]
    follows_input = follows_reasoning = False
    for field in data_fields:
        is_last = follows_input and field is data_fields[-1] and not has_solution
        exact_roles = (Role.CONTEXT,) if follows_reasoning else (Role.CONTEXT, Role.QUESTION)
        is_certain_input = field.role in exact_roles and not field.is_compound
        if field.role is Role.QUERY:
            field.role = Role.CODE if has_question or is_last else Role.QUESTION
        elif field.role <= Role.TITLE and not is_certain_input and (is_last or follows_reasoning):
            field.role = Role.UNKNOWN
        follows_reasoning |= follows_input and field.role is Role.REASONING
        follows_input |= field.role <= Role.TITLE or field.role is Role.UNKNOWN


def _find_inputs(fields: list[Field], answer_key: str | None) -> tuple[Field | None, list[Field]]:
    """Return the field of the question, and all the fields that a prompt shows as the question."""
    if nested := [f for f in fields if f.wrapper == "inputs" and f.key != answer_key]:
        return None, [field for field in nested if not field.is_setting] or nested
    available = [f for f in fields if not f.is_nested_output and f.key != answer_key]
    contexts = [field for field in available if field.role is Role.CONTEXT]
    if conversation := _find_conversation(fields):
        return None, [*(field for field in contexts if field is not conversation), conversation]

    named = [field for field in available if field.role is Role.QUESTION]
    instructions = [field for field in named if field.name in INSTRUCTION_NAMES]
    questions = _prefer_exact_names([field for field in named if field not in instructions])
    subjects = [f for f in available if f.role is Role.TEXT and f.last_word in SUBJECT_NAMES]
    subjects = _prefer_exact_names(subjects)
    candidates = questions or instructions[:1] or subjects or _find_first_text(fields, answer_key)
    if not candidates or candidates[0] not in available:
        raise create_ambiguity_error("question", fields, [], [], answer_key)

    question = candidates[0]
    parts = [*instructions, *contexts, *(f for f in named if f.name.startswith("input_"))]
    if any(field.is_solution for field in fields):
        parts += subjects
    if question.role is not Role.QUESTION or question.last_word == "body":
        parts += [field for field in available if field.role is Role.TITLE]
    # A key that repeats the question is a whole prompt, and may contain the solution too.
    parts = [f for f in parts if f.role is Role.CONTEXT or not f.contains(question)]
    inputs = [field for field in available if field in parts or field in candidates]
    inputs.sort(key=lambda field: field not in instructions or len(named + subjects) == 1)
    inputs += [f for f in available if f.role is Role.CHOICES and f not in inputs]
    # `question1` and `question2` are parts of one question, but `question` and `input` compete.
    rivals = [field for field in candidates if field not in parts or field.role > Role.CONTEXT]
    names = {f.key if f.role is Role.UNKNOWN else split_words(f.key) for f in (question, *rivals)}
    if len(names) > 1:
        raise create_ambiguity_error("question", fields, inputs, [], answer_key)
    return question, inputs


def _find_conversation(fields: list[Field]) -> Field | None:
    """Return the one conversation, unless it is the trace or history of another key's question."""
    candidates = [f for f in fields if f.role <= Role.UNKNOWN and f.conversation]
    if len(candidates) != 1 or (conversation := candidates[0].conversation) is None:
        return None
    others = [field for field in fields if field is not candidates[0]]
    if any(field.is_solution for field in others):
        has_question = any(field.role <= Role.TEXT for field in others)
    else:
        has_follow_ups = candidates[0].role is Role.TRACE and len(conversation.exchanges) > 1
        has_question = not has_follow_ups and any(f.role is Role.QUESTION for f in others)
    return None if has_question else candidates[0]


def _find_first_text(fields: list[Field], answer_key: str | None) -> list[Field]:
    """Return the candidates for a question that no name decides: the text before the solution."""
    fields = [field for field in fields if field.role is not Role.ID]
    if len(fields) > 2 or not all(field.role is Role.UNKNOWN for field in fields):
        texts = [f for f in fields if f.role in (Role.TEXT, Role.UNKNOWN) and f.mean_word_count]
        outputs = [f for f in fields if f.is_solution or f.role is Role.REASONING] or texts[-1:]
        contexts = [field for field in fields if field.role is Role.CONTEXT]
        if not texts and len(outputs) > 1 and outputs[0].role is Role.CODE:
            return [outputs[0], *contexts]  # code to explain or to correct
        earlier = [field for field in texts if field.index < outputs[0].index]
        if not earlier and not contexts:
            earlier = texts
        prose = [field for field in earlier if field.is_prose]
        # Unnamed prose beside a context may be the question about it, or an explanation.
        is_named = prose and all(field.role is Role.TEXT for field in prose)
        if candidates := prose if is_named else contexts + prose or earlier:
            return candidates
    # Of two keys, the first is the question, unless it is a row number or the label.
    candidates = [field for field in fields if field.key != answer_key][:1]
    if len(fields) > 2 or not candidates or not (first := candidates[0]).mean_word_count:
        return []
    is_label = first.has_identifiers and 2 * len(set(first.texts)) <= len(first.texts)
    is_output = first.is_solution and (first is fields[-1] or first.role is not Role.CODE)
    return [] if is_label or is_output else candidates


def _find_outputs(fields: list[Field], inputs: list[Field]) -> tuple[str | None, str | None]:
    """Return the key of the solution, and of any reasoning that a prompt shows before it."""
    is_conversation = all(field.role is Role.CONTEXT for field in inputs[:-1])
    conversation = inputs[-1].conversation if is_conversation else None
    if conversation and conversation.exchanges[-1].messages:
        return inputs[-1].key, None
    others = [field for field in fields if field not in inputs]
    nested = [field for field in others if field.is_nested_output]
    named = _find_named_solutions(nested or others, inputs[0])
    if len(nested) > 1 and (len(named) != 1 or named[0].role is Role.LABEL):
        return nested[0].wrapper, None  # a record, such as the fields extracted from a text

    reasoning = next((f for f in nested or others if f.role is Role.REASONING and f.values), None)
    candidates = named or nested or _find_remaining_keys(others, inputs[0], reasoning)
    if len(candidates) > 1 and (named or reasoning):
        raise create_ambiguity_error("solution", fields, inputs, candidates)
    if len(candidates) != 1:
        if conversation and conversation.exchanges[0].messages:
            return inputs[-1].key, None
        return reasoning.key if reasoning else None, None
    [solution] = candidates
    if reasoning is None or reasoning is solution or solution.role < Role.ANSWER:
        return solution.key, None
    return (reasoning.key, None) if solution.name in RESULT_NAMES else (solution.key, reasoning.key)


def _find_named_solutions(fields: list[Field], first_input: Field) -> list[Field]:
    """Return the best-ranked fields that are named as the solution. Several are a tie."""

    def get_rank(field: Field) -> tuple[bool, bool, Role]:
        # A parse tree yields to the code's text, and a label's number to its name.
        is_tree = field.role is Role.CODE and any(isinstance(v, Mapping) for v in field.values)
        is_number = field.role is Role.LABEL and all(map(str.isdigit, field.texts))
        return not field.values, is_tree or is_number, max(field.role, Role.SOLUTION)

    named = [field for field in fields if field.is_solution]
    best_rank = min(map(get_rank, named), default=None)
    best = [field for field in named if get_rank(field) == best_rank]
    if best and best[0].role is Role.CODE:
        # An answer is the code's result, unless it is code too or the code could be an input.
        is_input = first_input.name in INSTRUCTION_NAMES or best[0].index < first_input.index
        answers = [f for f in named if f.role is Role.ANSWER and not f.has_identifiers]
        best += [field for field in answers if is_input or field.has_code]
    # A worked solution contains its result.
    return [f for f in best if all(f is other or f.contains(other) for other in best)][:1] or best


def _find_remaining_keys(
    fields: list[Field], first_input: Field, reasoning: Field | None
) -> list[Field]:
    """Return the candidates for a solution that no name decides: all but metadata."""
    remaining = [field for field in fields if not field.is_setting and field is not reasoning]
    later = [field for field in remaining if field.index > first_input.index]
    has_text = any(f.role < Role.METADATA and (f.is_prose or f.has_code) for f in later)
    if reasoning or has_text or first_input.role is Role.UNKNOWN:
        remaining = later
    candidates = [field for field in remaining if field.role < Role.METADATA]
    # Metadata is the last resort, but the reasoning for a question is already a solution.
    if not candidates and not (reasoning and first_input.role is Role.QUESTION):
        candidates = remaining
    # Code outranks the tokens beside it, such as its result or its category.
    non_tokens = [field for field in candidates if not field.has_identifiers]
    return non_tokens if len(non_tokens) == 1 and non_tokens[0].has_code else candidates


def _prefer_exact_names(fields: list[Field]) -> list[Field]:
    return [field for field in fields if not field.is_compound] or fields
