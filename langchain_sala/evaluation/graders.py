"""Choose the graders, and test them on the references before any call is paid for."""

import json
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from langchain_sala.errors import InputError, import_extra
from langchain_sala.evaluation.dataset import Query
from langchain_sala.evaluation.grading import RULES, Grader, maths, rules
from langchain_sala.evaluation.grading.databases import open_database
from langchain_sala.evaluation.grading.execution import ExecutionGrader
from langchain_sala.evaluation.grading.extraction import find_code, find_conclusion
from langchain_sala.evaluation.grading.tool_calls import find_calls, format_calls
from langchain_sala.evaluation.judges import CRITERIA, create_judge_grader
from langchain_sala.evaluation.proxies import PROXIES
from langchain_sala.evaluation.recording import RecordedModel
from langchain_sala.evaluation.selectors import key_by_name
from langchain_sala.llm.responses import Response
from langchain_sala.solutions import format_solution

logger = logging.getLogger(__name__)

_JUDGES = {f"judge-{kind}": kind for kind in CRITERIA}
GRADERS = (*RULES, "execution", *_JUDGES)

_MIN_SUITABLE_FRACTION = 0.9
_SENTENCE = re.compile(r"(?:[^\W\d_]+[,'’]? ){4}[^\W_]+[.!?](?:\s|$)")


@dataclass
class GraderSet:
    """The graders of one run by name, and the notes from testing them on the references."""

    graders: dict[str, Grader] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add_warning(self, note: str) -> None:
        logger.warning(note)
        self.notes.append(note)


def prepare_graders(
    specs: Any, queries: Sequence[Query], judge: RecordedModel | None, database: Any
) -> GraderSet:
    """Create the graders in `specs` or, if it is None, the one that suits the references."""
    grader_set = GraderSet()
    is_default = specs is None
    if is_default:
        specs = "execution" if database is not None else choose_default_rule(queries)
        if specs == "math" and not find_spec("math_verify"):
            specs = "exact"
            grader_set.add_warning(
                "Install the 'math' extra, or equivalent expressions will count as wrong."
            )
    specs_by_name = key_by_name(specs, "graders")
    if reserved_names := specs_by_name.keys() & PROXIES:
        raise InputError(
            f"A grader cannot be named {reserved_names.pop()!r}, which is another measure."
        )
    built_in = {spec for spec in specs_by_name.values() if isinstance(spec, str)}
    if judge and not built_in & _JUDGES.keys():
        raise InputError(
            f"--judge-llm (judge_llm) is set, but no grader uses it. Choose {', '.join(_JUDGES)}."
        )
    if database is not None and "execution" not in built_in:
        raise InputError("--database (database) is set, but no grader uses it. Choose execution.")
    for name, spec in specs_by_name.items():
        grader = spec if callable(spec) else _create_grader(spec, queries, judge, database)
        grader_set.graders[name] = grader
        if isinstance(spec, str) and spec not in _JUDGES:
            _test_on_references(spec, grader, queries, grader_set, is_default=is_default)
    if is_default and specs == "exact" and 2 * sum(map(_is_prose, queries)) > len(queries):
        grader_set.add_warning(
            "The references are prose, which the exact grader passes only word for word. Set "
            "--final-key (final_key) to a short answer, or choose the judge-text grader."
        )
    return grader_set


def choose_default_rule(queries: Sequence[Query]) -> str:
    """Return the name of the rule that suits nearly all of the references."""
    queries = [query for query in queries if query.reference]
    references = [query.reference for query in queries]
    min_count = _MIN_SUITABLE_FRACTION * len(queries)
    if sum(map(rules.is_boolean, references)) >= min_count:
        return "boolean"
    if sum(map(rules.is_choice, references)) >= min_count:
        return "choice"
    symbolic = [query for query in queries if not rules.is_number(query.reference)]
    has_math_notation = any(map(maths.has_math_notation, symbolic))
    if has_math_notation and sum(map(maths.is_math, queries)) >= min_count:
        return "math"
    if len(queries) - len(symbolic) >= min_count:
        return "numeric"
    # A pool of tool calls may also contain many requests that need no tool.
    if 2 * sum(bool(find_calls(query.solution)) for query in queries) > len(queries):
        return "tool-calls"
    return "exact"


def format_for_grader(response: Response, query: Query, grader: Grader) -> str:
    """Return the native tool calls of `response` as JSON, then its text.

    Only the built-in rules get code fences, and one field instead of a whole JSON object.
    """
    calls = format_calls(response.tool_calls) if response.tool_calls else ""
    if not (grader in RULES.values() or isinstance(grader, ExecutionGrader)):
        return f"{calls}\n{response.text}".strip()
    if calls:
        return f"```calls\n{calls}\n```\n{response.markdown}"
    return _extract_answer_field(response.text, query) or response.markdown


def _extract_answer_field(text: str, query: Query) -> str | None:
    """Return the answer in a JSON object, if the reference is a bare value such as a label.

    It is the object's only field, or the one that has the name of the reference's key.
    """
    record = _parse_json_object(text)
    if record is None or _parse_json_object(query.reference) is not None:
        return None
    references = {query.solution, query.final} - {""}
    keys = [key for key in record if format_solution(query.row.get(key)).strip() in references]
    if len(record) == 1 or keys:
        return format_solution(record[(keys or list(record))[-1]])
    return None


def _parse_json_object(text: str) -> dict[str, Any] | None:
    try:
        data = json.loads(text)
    except ValueError, RecursionError:
        return None
    return data if isinstance(data, dict) else None


def _create_grader(
    name: Any, queries: Sequence[Query], judge: RecordedModel | None, database: Any
) -> Grader:
    if name not in GRADERS:
        raise InputError(f"Unknown grader {name!r}. The graders are {', '.join(GRADERS)}.")
    if not any(query.reference for query in queries):
        raise InputError("No query has an answer to grade against. Set --final-key (final_key).")
    if name in _JUDGES:
        if judge is None:
            raise InputError(f"The {name} grader needs a model: set --judge-llm (judge_llm).")
        return create_judge_grader(judge, _JUDGES[name])
    if name == "execution":
        if database is None:
            raise InputError("The execution grader needs a database: set --database (database).")
        return ExecutionGrader(open_database(database))
    if name == "tool-calls" and not any(find_calls(query.solution) for query in queries):
        raise InputError(
            f"The tool-calls grader cannot read the {len(queries):,} queries' references: none of "
            "them calls a tool."
        )
    if name == "math":
        import_extra("math_verify", "math")
    return RULES[name]


def _test_on_references(
    name: str, grader: Grader, queries: Sequence[Query], grader_set: GraderSet, *, is_default: bool
) -> None:
    """A grader that fails the references themselves would fail correct responses too."""
    queries = [query for query in queries if query.reference]
    if failures := list(filter(None, (_describe_failure(grader, query) for query in queries))):
        summary = (
            f"The {name} grader does not pass {len(failures):,} of the {len(queries):,} queries' "
            f"own solutions, such as {failures[0]}."
        )
        limit = (1 - _MIN_SUITABLE_FRACTION) * len(queries) if is_default else len(queries) - 1
        if len(failures) > max(limit, 1) or len(failures) == len(queries):
            raise InputError(f"{summary} It cannot read these references. Set --graders (graders).")
        grader_set.add_warning(f"{summary} Correct responses to those may not count.")
    if isinstance(grader, ExecutionGrader) and (count := sum(map(grader.returns_no_rows, queries))):
        grader_set.notes.append(
            f"References that return no rows, as a wrong query may too: {count:,}."
        )


def _describe_failure(grader: Grader, query: Query) -> str | None:
    solution = query.solution or query.final
    if isinstance(grader, ExecutionGrader):
        error = grader.find_error(query.solution)
        return error and f"{solution!r:.80} ({error})"
    return None if grader(solution, query) else f"{solution!r:.80}"


def _is_prose(query: Query) -> bool:
    reference = query.reference
    is_marked = find_conclusion(reference) or find_code(reference)
    return not is_marked and bool(_SENTENCE.search(reference))
