"""The table of key names: `user_question` names a question, and `SQL Query` a solution.

A stored pool rebuilds its questions with this table, so a word must not move into or out of the
roles up to `Role.CHOICES`.
"""

import re
from collections.abc import Iterable
from enum import IntEnum, auto
from functools import lru_cache


class Role(IntEnum):
    """What a key contains, by its name. Inputs come first, then outputs, then metadata."""

    QUESTION = auto()
    QUERY = auto()  # a question, or the database query that answers one
    TEXT = auto()  # the question, if no key has an earlier role
    CONTEXT = auto()
    TITLE = auto()
    CHOICES = auto()
    CODE = auto()
    SOLUTION = auto()
    REASONING = auto()
    TRACE = auto()
    ANSWER = auto()
    LABEL = auto()
    UNKNOWN = auto()
    NOTE = auto()  # about the solution, unless it is the only output
    PARAMETER = auto()  # metadata that may determine the solution
    CATEGORY = auto()  # metadata that may be a label
    METADATA = auto()
    ID = auto()  # an id, a tenant or a timestamp: never a question or a solution


_NAMES_BY_ROLE = {
    Role.QUESTION: "question input problem prompt instruction task q natural_language",
    Role.QUERY: "query",
    Role.TEXT: "text utterance sentence request nl nlq message user human description claim "
    "stem review content invocation goal comment email tweet source_text",
    Role.CONTEXT: "context ctx passage body story paragraph background scenario premise "
    "hypothesis evidence hint article document schema ddl table history target_language",
    Role.TITLE: "title subject headline",
    Role.CHOICES: "choice option ending",
    Role.CODE: "sql code cypher sparql graphql command cmd bash regex",
    Role.SOLUTION: "solution equation formula program",
    Role.REASONING: "rationale reasoning cot",
    Role.TRACE: "trace tool_call function_call messages trajectory",
    Role.ANSWER: "answer output response completion target a reply assistant ideal chosen "
    "ground_truth expected reference gold correct snippet",
    Role.LABEL: "label intent sentiment class label_name intent_name class_name",
    Role.NOTE: "explanation note result final summary test tool_args tool_input",
    Role.PARAMETER: "language lang format",
    Role.CATEGORY: "category type kind topic tag level score rating status country name",
    Role.METADATA: "num number count len length token toks time date source url path file version "
    "split metadata system tool function template actual not bad negative rejected wrong "
    "incorrect predicted author difficulty complexity domain",
    Role.ID: "id uid uuid idx index no at owner",
}
_ROLE_BY_NAME = {name: role for role, names in _NAMES_BY_ROLE.items() for name in names.split()}
# These are metadata only as a whole name: `updated` is a timestamp, but `updated_sql` is code.
_ID_NAME = re.compile(
    r"(?:tenant|org|organi[sz]ation|workspace|timestamp|augmented|user_?name"
    r"|(?:last_)?(?:created|updated|modified|added|verified|reviewed))(?:_(?:by|on|name))?"
)
# These yield to another word of the name, as in `question_text`, `sql_query` and `final_answer`.
_GENERIC_ROLES = (Role.QUERY, Role.TEXT, Role.NOTE)
_INPUT_PREFIXES = ("starter", "buggy", "broken")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")
_TWO_WORD_NAME = re.compile(r"\b(tool|function|ground|natural) (call|truth|language)s?\b")
_CHOICE_NAME = re.compile(
    r"(?:option|op|choice|ending|sol)[ _]?([a-j]|\d)|(?:answer[ _]?)?([a-j])", re.IGNORECASE
)

LANGSMITH_KEYS = ("inputs", "outputs", "reference_outputs")
"""The keys under which LangSmith nests an example's fields."""

INSTRUCTION_NAMES = ("instruction", "instructions", "task", "prompt")
"""These say what to do, so another key may contain what to do it to."""

SUBJECT_NAMES = ("text", "sentence", "review", "tweet", "claim", "message", "utterance", "content")
"""These contain the text to work on. Other `Role.TEXT` names, such as `description`, may not."""

RESULT_NAMES = ("answer", "output", "final_answer", "correct_answer", "expected_answer", "correct")
"""A prompt shows these after a worked solution."""


@lru_cache(maxsize=4096)
def infer_key_role(key: str) -> Role:
    """Return the role of the last word of `key` that is in the table, or of a metadata word."""
    words = split_words(key)
    if (role := _get_word_role("_".join(words))) is not Role.UNKNOWN or not words:
        return role
    if _ID_NAME.fullmatch("_".join(words)):
        return Role.ID
    if words == ("team",):  # a tenant, or the label of a ticket
        return Role.METADATA
    if words[0] in _INPUT_PREFIXES and len(words) > 1:
        return Role.CONTEXT
    roles = [_get_word_role(word) for word in words if len(word) > 1] or [Role.UNKNOWN]
    if metadata_roles := [role for role in roles if role > Role.NOTE]:
        return metadata_roles[-1]
    specific_roles = [role for role in roles if role not in (*_GENERIC_ROLES, Role.UNKNOWN)]
    role = specific_roles[-1] if specific_roles else min(roles, key=_rank_generic_role)
    if words[0] == "input" and is_solution_role(role):  # input_code
        return Role.QUESTION
    if words[-1] == "body" and Role.QUESTION in roles:  # question_body
        return Role.QUESTION
    if roles[0] is Role.ANSWER and role < Role.CHOICES:  # output_text
        return Role.ANSWER
    return Role.NOTE if roles[-1] is Role.NOTE and is_solution_role(role) else role


def is_solution_role(role: Role) -> bool:
    return Role.CODE <= role <= Role.LABEL


def is_question_key(key: str) -> bool:
    """Return whether `key` is exactly one of the table's names for a question."""
    return infer_key_role(key) <= Role.QUERY and len(split_words(key)) == 1


def is_solution_key(key: str) -> bool:
    """Return whether `key` names a solution other than a label."""
    return Role.CODE <= infer_key_role(key) <= Role.ANSWER and has_known_last_word(key)


def has_known_last_word(key: str) -> bool:
    """Return False for a name such as `answer_confidence`, which is only about an answer."""
    words = split_words(key)
    return bool(words) and _get_word_role(words[-1]) is not Role.UNKNOWN


def get_last_name(key: str) -> str:
    """Return the innermost key of a path: "question" for "inputs.question"."""
    return str(key).rstrip(".").rpartition(".")[2]


@lru_cache(maxsize=4096)
def split_words(key: str) -> tuple[str, ...]:
    """Return the lower-case words of the innermost key, without its digits."""
    text = " ".join(_WORD.findall(get_last_name(key))).lower()
    return tuple(_TWO_WORD_NAME.sub(r"\1_\2", text).split())


@lru_cache(maxsize=4096)
def normalize_key(key: str) -> str:
    """Return "final_answer" for "Final Answer", "finalAnswer" and "outputs.final_answer"."""
    return "_".join([*split_words(key), *re.findall(r"\d+", get_last_name(key))])


@lru_cache(maxsize=4096)
def get_choice_label(key: str) -> str | None:
    """Return the label of a key that contains one choice: "B" for `B` or `option_b`."""
    match = _CHOICE_NAME.fullmatch(get_last_name(key))
    return (match[1] or match[2]).upper() if match else None


def has_choice_columns(keys: Iterable[str]) -> bool:
    """Return whether `keys` has a key for each choice, and not only `a` for the answer."""
    labels = set(map(get_choice_label, keys))
    return {"A", "B"} <= labels or {"1", "2"} <= labels or {"0", "1"} <= labels


def _get_word_role(word: str) -> Role:
    singular = "query" if word == "queries" else word.removesuffix("s")
    return _ROLE_BY_NAME.get(word) or _ROLE_BY_NAME.get(singular, Role.UNKNOWN)


def _rank_generic_role(role: Role) -> tuple[bool, Role]:
    return role is Role.UNKNOWN, role
