import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langchain_sala.errors import InputError
from langchain_sala.limits import MAX_NESTING, MAX_SOLUTION_CHARS, MAX_STEPS
from langchain_sala.operations.operation import normalize_name
from langchain_sala.solutions import (
    READERS,
    ParsedSolution,
    choose_reader,
    format_solution,
    read_solution,
)

SAMPLES = {
    "arithmetic": "She has 3 + 4 = 7 pears.",
    "sql": "SELECT a + 1 FROM t",
    "program": "divide(add(n0, n1), const_2)",
    "tools": [{"name": "search", "arguments": {}}],
}


@pytest.mark.parametrize("name", SAMPLES)
def test_choose_reader_returns_the_reader_of_the_pool(name):
    too_long = "1" * (MAX_SOLUTION_CHARS + 1)
    assert choose_reader([SAMPLES[name]] * 5 + ["Paris", None, too_long]) == name


@pytest.mark.parametrize(
    "pool", [[], ["Paris", 4], [SAMPLES["sql"]] * 900 + [SAMPLES["arithmetic"]] * 100]
)
def test_other_pools_get_the_mixed_reader(pool):
    assert choose_reader(pool) == "mixed"


@pytest.mark.parametrize("solution", [None, 4, float("nan"), "", object(), {1}, "\ud800="])
@pytest.mark.parametrize("name", ["arithmetic", "sql", "program", "tools", "mixed"])
def test_unreadable_values_have_no_steps(name, solution):
    assert READERS[name](solution) == ()


def test_bytes_must_be_utf_8():
    assert READERS["mixed"]("3 × 4 = 12".encode()) == ("arithmetic:multiply",)
    with pytest.raises(InputError, match="UTF-8"):
        read_solution(b"\xff")


def test_arrays_read_as_lists():
    assert READERS["mixed"](np.array(SAMPLES["tools"])) == ("search",)


def create_circular_list():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("name", "solution", "error_pattern"),
    [
        ("mixed", "1" * (MAX_SOLUTION_CHARS + 1), "characters"),
        ("arithmetic", "1+" * (MAX_STEPS + 1) + "1", "steps"),
        ("arithmetic", "(" * (MAX_NESTING + 1) + "1+1", "nesting"),
        ("program", "f(" * (MAX_NESTING + 1), "nesting"),
        ("program", "total = " + "1 + " * 40_000 + "1", "nesting|steps"),
        ("sql", "SELECT " + "(" * (MAX_NESTING + 1), "nesting"),
        ("tools", "[" * 50_000, "nesting"),
        ("tools", create_circular_list(), "nesting"),
        ("tools", [{"name": "n" * 200, "arguments": {}}], "name"),
    ],
    ids=range(9),
)
def test_input_that_exceeds_a_limit_raises(name, solution, error_pattern):
    with pytest.raises(InputError, match=error_pattern):
        READERS[name](solution)


SUBSTRINGS = [
    *"1 ()[]{}'\"=+-*/^%,.;:\n\\x√½²`#",
    *("1,", "ab ", "<<", ">>", "**a", "```", "\\frac", "\\sqrt", "f(", "SELECT ", "select "),
    *("WITH ", "UPDATE ", "ORDER BY ", "DESC ", "return #1 ", "<tool_call>", "Action: ", "1 1/"),
    *(
        "ls ",
        "$(",
        "|",
        "!",
        "<",
        "-a ",
        "MATCH (a:B) ",
        "\\sum_",
        "\\log",
        "df[",
        "$$",
        "1if ",
        "ƒ",
        "[IN:X ",
        "| where ",
        "{$gt: ",
        "<a>",
        "a_",
    ),
]


@pytest.mark.parametrize("substring", SUBSTRINGS)
def test_long_repetitive_text_is_parsed_or_exceeds_a_limit(substring):
    for prefix in ("ab = 1 + ", "return #1 ", "SELECT * ", "ls ", "MATCH (a:B) ", "(call f.g "):
        try:
            assert (
                len(READERS["mixed"](prefix + substring * (3_000 // len(substring)))) <= MAX_STEPS
            )
        except InputError as error:
            assert "limit" in str(error)


TEXTS = st.text(max_size=40) | st.lists(st.sampled_from(SUBSTRINGS), max_size=25).map("".join)
KEYS = st.sampled_from(["name", "role", "type", "content", "tool_calls", "args", "data", "text"])
DATA = st.recursive(
    TEXTS | st.none() | st.floats() | st.sampled_from(["tool", "user", "text", "tool_use"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@pytest.mark.filterwarnings("error")
@settings(max_examples=300, derandomize=True, deadline=None)
@given(TEXTS | DATA)
def test_any_input_gives_well_formed_steps(solution):
    assert format_solution(solution) or solution in (None, "")
    for reader in READERS:
        parsed = read_solution(solution, reader)
        for step in parsed.steps:
            assert all(part and part == normalize_name(part) for part in step.split(":"))
        assert all(parsed.names)
        assert len(set(parsed.names)) == len(parsed.names)


def test_each_solution_gets_its_own_reader():
    pool = ["3 + 4 = 7", "SELECT a FROM t", "ls -l", "I would rather not say."]
    assert [read_solution(solution) for solution in pool] == [
        ParsedSolution(("arithmetic:add",)),
        ParsedSolution(("select",), ("a", "t")),
        ParsedSolution(("ls",), ("ls", "-l")),
        ParsedSolution(),
    ]


def test_a_named_reader_reads_only_its_notation():
    assert not read_solution("ls -l", "sql")
    with pytest.raises(InputError, match=r"reader='sh'.*shell"):
        read_solution("ls -l", "sh")


def test_python_is_read_from_many_threads_with_no_warning_and_no_lasting_effect():
    code = r"found = re.findall('\d \400', b'\u') if 1or 2 else f'\{x}' + r'\d'"
    with warnings.catch_warnings(record=True, action="always") as caught:
        filters = list(warnings.filters)
        with ThreadPoolExecutor(8) as threads:
            results = set(threads.map(READERS["program"], [code] * 400))
        assert warnings.filters == filters
    assert results == {("boolean:or", "findall", "arithmetic:add")}
    assert not caught


def test_sqlglot_loads_only_for_sql():
    code = (
        "import sys; from langchain_sala.solutions import choose_reader;"
        "choose_reader(['She has 3 + 4 = 7']); assert 'sqlglot' not in sys.modules;"
        "choose_reader(['SELECT a FROM t']); assert 'sqlglot' in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
