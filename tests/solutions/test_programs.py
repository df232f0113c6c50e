import json

import pytest

from langchain_sala.solutions import READERS, read_solution

QDMR = ["SELECT['cubes']", "FILTER['#1', \"that aren't (red\"]", "AGGREGATE['count', '#2']"]
COUNTED = "select filter aggregate:count"
PAL = '''def solution():
    """Ann has 5 - 2 apples."""
    left = 5 - 2  # or 3 * 1
    left *= 4
    return left

if __name__ == "__main__":
    print(solution())
'''
CASES = [
    ("divide(add(n0,n1),const_2)", "add divide"),
    ("divide(add(n0, n1), 2", "add divide"),
    ("add(n0,n1)|multiply(#0,n2)|", "add multiply"),
    ("subtract(5829, 5735), divide(#0, 5735)", "subtract divide"),
    ("table_average(net sales - 2016, none), multiply(#0, -5%)", "aggregate:avg multiply"),
    ("add(1, 2) = 3; sqrt(#0) = 1.7", "add root"),
    ("divide(add(n0, n1), subtract(add(n0, n1), 2))", "add subtract divide"),
    ("add(n0, n1), add(n0, n1)", "add add"),
    ("circle_area(power(2, 3))", "power circle_area"),
    ("answer(count(river(loc_2(stateid('texas')))))", "stateid loc_2 river aggregate:count"),
    ("Find(Jean-Luc O'Brien).Relate(spouse).QueryName()", "find relate query_name"),
    ("(count (intersect a b))", "intersection aggregate:count"),
    ("; ".join(QDMR), COUNTED),
    (QDMR, COUNTED),
    (str(QDMR), COUNTED),
    (json.dumps(QDMR), COUNTED),
    ("SELECT['a']; SELECT['b']; COMPARISON['max', '#1', '#2']", "select select comparative:which"),
    ("ARITHMETIC['sum', '#1', '#2']; ARITHMETIC['difference', '#3', '#1']", "add subtract"),
    ("PROJECT['merge', '#1']; SUPERLATIVE['min', '#1', '#2']", "project superlative:min"),
    ("return cubes ;return #1 that are red ;return the number of  #2", COUNTED),
    (
        "return teams ;return wins of #1 ;return number of #2 for each #1 ;"
        "return #1 where #3 is highest ;return #1 where #3 is at least 4 ;return #4 , #5",
        "select project group:count superlative:max comparative union",
    ),
    (
        "return a ;return b ;return difference of #1 and #2 ;return which is highest of #1 , #2 ;"
        "return #1 besides #2 ;return if #3 is 2",
        "select select subtract comparative:which discard boolean",
    ),
    (PAL, "subtract multiply"),
    (f"Since 1 + 1 = 2:\n```python\n{PAL}```\n```output\nx = 3 / 4\n```", "subtract multiply"),
    ("    cost = 3 * 4\n    ans = cost // 2", "multiply divide"),
    ("print(3 + 4)", "add"),
    ("import math\nans = math.sqrt(2 ** 4)", "power root"),
    ("n = len([v for v in values if v > 2])", "boolean filter aggregate:count"),
    ("total = 0\nfor v in range(9):\n    total += v % 2", "loop modulo add"),
    ("merged = {**row for row in rows}", "project"),
    ("flat = [*row for row in rows if row]", "filter project"),
    ("total = sum(*row for row in rows)", "project aggregate:sum"),
    ("page = render(t'{price * 2} at {tax!r:>{width}} \\d')", "multiply render"),
    ("lazy import math\nlazy from os import path\nside = math.sqrt(area)", "root"),
    ("try:\n    half = n / 2\nexcept TypeError, ValueError:\n    half = 0", "divide"),
    ("def f[T = int](n: T):\n    try:\n        pass\n    finally:\n        return n + 1", "add"),
    ("type Pair = tuple[int, int]\nmatch p:\n    case (a, b):\n        c = a - b", "subtract"),
    ("top = df.groupby('a').mean()", "group aggregate:avg"),
    ("found = re.findall('\\d', text)", "findall"),
]
ARITHMETIC = {"add", "subtract", "multiply", "divide", "power", "root", "modulo"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("reader", ["program", "mixed"])
@pytest.mark.parametrize(("solution", "expected"), CASES)
def test_programs(reader, solution, expected):
    steps = [f"arithmetic:{name}" if name in ARITHMETIC else name for name in expected.split()]
    assert list(READERS[reader](solution)) == steps


@pytest.mark.parametrize("text", ["Take the apple(s) home", "cat and dog", "def f(:"])
def test_what_is_not_a_program_has_no_steps(text):
    assert READERS["program"](text) == ()


def test_code_is_never_run(tmp_path):
    target = tmp_path / "written"
    assert READERS["program"](f"open({str(target)!r}, 'w').write('x')") == ("open", "write")
    assert not target.exists()


@pytest.mark.parametrize(
    ("code", "steps", "names"),
    [
        ("df[df['x'] > 5]", "filter", "x"),
        ("boats[(boats['a'] > 5) & ~boats['b'].isna()]", "filter filter:and discard", "a b"),
        ("df.loc[df.a.isin(['x']), 'b'].sum()", "filter filter:in aggregate:sum", "a b"),
        ("df.sort_values('a', ascending=False).head(3)", "sort:desc filter:limit", "a"),
        ("t.groupby('a').agg({'b': 'mean'}).reset_index()", "group aggregate:avg", "a b"),
        ("df.query('a > 5 and b == \"x\"').shape[0]", "filter aggregate:count", "a b"),
        (
            "df.merge(other, on='id')['a'].value_counts()",
            "project:join group aggregate:count",
            "a id",
        ),
        ("df['age']", "select", "age"),
        ("import re\nwords = re.split(' ', text.lower())", "lower split", "lower re split"),
        ("a = uber.ride(to)\nb = lyft.ride(to)", "uber_ride lyft_ride", "lyft_ride uber_ride"),
        (PAL, "arithmetic:subtract arithmetic:multiply", ""),
    ],
)
def test_pandas_names_its_columns_and_other_python_its_functions(code, steps, names):
    parsed = read_solution(code)
    assert list(parsed.steps) == steps.split()
    assert sorted(parsed.names) == names.split()
