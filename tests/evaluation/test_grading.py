import pytest
from hypothesis import given
from hypothesis import strategies as st

from langchain_sala.errors import InputError
from langchain_sala.evaluation import Query, judge_chain
from langchain_sala.evaluation.graders import choose_default_rule
from langchain_sala.evaluation.grading import RULES, maths
from langchain_sala.evaluation.grading.tool_calls import find_calls
from langchain_sala.solutions import format_solution
from tests.evaluation.fakes import ScriptedModel

OPTIONS = "Where is a ring kept? (A) box (B) jewelry box (C) the sea"
PROGRAM = "SELECT['cubes']; AGGREGATE['count', '#1']"
CALL = '{"name": "dim", "arguments": {"level": 1, "on": true}}'


def create_query(reference):
    return Query(OPTIONS, reference, "", {})


@pytest.mark.parametrize(
    ("rule", "reference", "reply", "verdict"),
    [
        ("numeric", "1200", "It costs $1,200.00.", True),
        ("numeric", "48/2 = 24\n#### 72", "#### 72\nThat took 2 steps.", True),
        ("numeric", "7", "The answer is 3 + 4 = 7.", True),
        ("numeric", "7", "**Answer:** 7 pens in 2 boxes", True),
        ("numeric", "0.5", r"\boxed{\frac{1}{2}}", True),
        ("numeric", "-3", "2 - 5 = -3", True),
        ("numeric", "3", "2 - 5 = -3", False),
        ("numeric", "5", "from 2-5", True),
        ("numeric", "1000000", "1000001", False),
        ("numeric", "5", "9" * 5000, False),
        ("numeric", "5", "I cannot tell.", None),
        ("equation", "145", "290 / 2 = 140", True),
        ("equation", "145", "290 - 2 = 145", False),
        ("equation", "2", "x = 7 - (3 + 2) = 4", True),
        ("equation", "3", "$6 / 2 books = $3", True),
        ("equation", "19", "19", True),
        ("equation", "45", "9 * 10 = 90 slices\n90 / 2 = 40 slices", True),
        ("equation", "308", "11 * (10 + 18) = 11 * 27 = 297", True),
        ("equation", "1", "1 / 0 = 1", None),
        ("equation", "1", "9 ^ 9 ^ 9 ^ 9", None),
        ("equation", "1", "print(open(name))", None),
        ("choice", "B", "(B) jewelry box", True),
        ("choice", "(B) jewelry box", "B.", True),
        ("choice", "B", "Not (A). The answer is B", True),
        ("choice", "B", "A jewelry box, surely", True),
        ("choice", "B", "(C) the sea", False),
        ("choice", "B", "Either (A) or (B)", None),
        ("choice", "A", "A ring is small.", None),
        ("boolean", "False", "It is true that she died. So the answer is False.", True),
        ("boolean", "True", "Yes, though some say it is false.", True),
        ("boolean", "True", "No.", False),
        ("boolean", "False", "No one knows.", None),
        ("exact", "SELECT a,b FROM t", "select a , b  from t;", True),
        ("exact", "Paris", "The answer is Paris.", True),
        ("exact", "a > 1", "a < 1", False),
        ("exact", "3x", r"It is $\boxed{3x}$.", True),
        ("exact", r"So we get $\boxed{\frac{x}{2}}$.", r"\boxed{\frac{x}{2}}", True),
        ("exact", "SELECT a FROM t", "Sure:\n```sql\nSELECT a FROM t;\n```\nIt lists a.", True),
        ("exact", "SELECT a FROM t", "Sure!\n\nSELECT a FROM t\n\nIt lists a.", True),
        ("exact", "SELECT a FROM t", "Use `SELECT a FROM t` for that.", True),
        ("exact", "SELECT a FROM t", "```sql\nSELECT a FROM t WHERE b\n```", False),
        ("exact", "ls", "```sh\nls\n```\nIt prints:\n```text\na.txt\n```", True),
        ("exact", "ls", "```sh\nls\n```\nNo, rather:\n```sh\npwd\n```", False),
        ("exact", "ls", "cd docs\nls", False),
        ("exact", "lost_card", "The intent is **lost_card**.", True),
        ("exact", "lost_card", 'Label: "lost_card"', True),
        ("exact", "lost_card", "The intent is not lost_card.", False),
        ("exact", "lost_card", "It is `lost_card` or `new_card`.", False),
        ("numeric", "72", "Here is the answer:\n```\n48 / 2 = 24\n48 + 24 = 72\n```", True),
        ("choice", "B", "Here you go:\n```\nB\n```", True),
        ("math", "3x", r"It is $\boxed{3x}$.", True),
        ("math", "3x", "It is 3x.", True),
        ("math", "3x", r"It is $\boxed{3}$.", False),
        ("math", r"Halving gives $\boxed{\frac{x}{2}}$.", r"So we get \(0.5x\).", True),
        ("math", "(x+1)^2", "The answer is $x^2 + 2x + 1$, as $x > 0$.", True),
        ("math", r"\sqrt{8}", r"\boxed{2\sqrt{2}}", True),
        ("math", r"\sqrt{8}", r"\boxed{2\sqrt{3}}", False),
        ("math", "(1, 2)", r"\boxed{(2, 1)}", False),
        ("math", "12", "At $3 each and $6 more, she pays 12 dollars.", True),
        ("math", "0.0000002", "0.0000001", False),
        ("math", r"2 \times 10^{-30}", r"\boxed{10^{-30}}", False),
        ("math", r"2.5 \times 10^{-7}", "0.00000025", True),
        ("math", "(1, 0.0000002)", "(1, 0.0000001)", False),
        ("math", r"\frac{1}{3}", "0.333333", True),
        ("math", r"9\%", "0.09", True),
        (
            "math",
            r"\begin{pmatrix}1\\0.5\end{pmatrix}",
            r"\begin{pmatrix}1\\1/2\end{pmatrix}",
            True,
        ),
        ("numeric", "0.0000002", "0.0000001", False),
        ("numeric", "0.0000002", "2e-07", True),
        ("numeric", "1/3", "0.3333", True),
        ("math", "east", r"\boxed{seat}", False),
        ("tool-calls", CALL, '[{"arguments": {"on": true, "level": 1.0}, "name": "dim"}]', True),
        ("tool-calls", CALL, f"I will call:\n```json\n{CALL}\n```\nDone.", True),
        ("tool-calls", CALL, "dim(level=1, on=True)", True),
        ("tool-calls", CALL, "dim(level=1, on=1)", False),
        ("tool-calls", CALL, "dim(level=1)", False),
        ("tool-calls", CALL, CALL.replace("dim", "lamp.dim"), False),
        ("tool-calls", CALL, f"[{CALL}, {CALL}]", False),
        ("tool-calls", CALL, "I cannot do that.", False),
        (
            "tool-calls",
            "Call: a(x=1)\nResult: ok\nCall: b()\nAnswer: Done.",
            "Call: b()\nCall: a(x=1)",
            True,
        ),
        ("tool-calls", CALL, "Call: dim(on=true, level=1)", True),
        ("tool-calls", CALL, "Call: dim(on=true, level=2)", False),
        ("exact", '{"a": 1, "b": "x"}', '{"b":"x","a":1}', True),
        ("tool-calls", "No tool is needed.", CALL, False),
        ("steps", PROGRAM, "SELECT['balls']; AGGREGATE['count', '#1']", True),
        ("steps", PROGRAM, "SELECT['cubes']; AGGREGATE['sum', '#1']", False),
        ("steps", "3 + 4 = 7", "3 * 4 = 12", False),
        ("operators", PROGRAM, "SELECT['cubes']; AGGREGATE['sum', '#1']", True),
        ("operators", PROGRAM, "SELECT['cubes']; FILTER['#1', 'red']", False),
        ("operators", PROGRAM, "There are three.", None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_rules(rule, reference, reply, verdict):
    assert RULES[rule](reply, create_query(reference)) is verdict


@pytest.mark.parametrize(
    ("reference", "rule"),
    [
        ("145", "numeric"),
        ("290 / 2 = 145", "numeric"),
        ("Half of 48 is 24.\n#### 72", "numeric"),
        ("(B) jewelry box", "choice"),
        ("She died first. So the answer is False.", "boolean"),
        ("SELECT name FROM head WHERE age = 56", "exact"),
        (PROGRAM, "exact"),
        ("3x", "math"),
        (r"Adding the two terms gives $\boxed{3x}$.", "math"),
        ("2024-01-05", "exact"),
        (CALL, "tool-calls"),
    ],
)
def test_the_default_rule_follows_the_references(reference, rule):
    assert choose_default_rule([create_query(reference)]) == rule


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('a =,")(\n√'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("ab"), inner),
    max_leaves=4,
)


@given(st.dictionaries(st.text("ab_", min_size=1), JSON, max_size=3))
def test_a_call_reads_back_as_a_prompt_shows_it(arguments):
    [call] = find_calls(format_solution([{"name": "lamp.dim", "arguments": arguments}]))
    assert (call.name, call.arguments) == ("lamp.dim", arguments)


def test_options_may_be_on_separate_lines():
    query = Query("Where is a ring kept?\nA. sea\nB. box", "B", "", {})
    assert [RULES["choice"](reply, query) for reply in ("In a box.", "The sea.")] == [True, False]


def test_the_math_grader_runs_no_code(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    for reply in (code, rf"\boxed{{\text{{{code}}}}}", rf"\boxed{{\variable{{{code}}}}}"):
        assert not RULES["math"](reply, create_query("x"))
    assert not (tmp_path / "ran").exists()


def test_a_comparison_that_times_out_is_ungradable_and_the_next_is_graded(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(maths, "TIMEOUT_SECONDS", 0.001)
        assert RULES["math"](r"\boxed{9^{9^{9^9}} + x}", create_query("x")) is None
    assert RULES["math"]("$x + x$", create_query("2x")) is True


def test_each_judge_has_its_own_criterion_and_keeps_braces_as_text():
    llm = ScriptedModel(script=lambda messages: "<think>hm, <0>?</think> <1>")
    case = {"question": "Simplify {x}", "reference": r"\frac{1}{2}", "reply": "{reference}"}
    assert all(judge_chain(llm, kind).invoke(case) for kind in ("numeric", "text", "boolean"))
    assert len({prompt[0].text for prompt in llm.prompts}) == 3
    assert all(text in llm.prompts[0][1].text for text in case.values())
    with pytest.raises(InputError, match="numeric, text, boolean"):
        judge_chain(llm, "vibes")
