import pytest

from langchain_sala.solutions import read_solution

CASES = [
    ("MATCH (b:Boat) RETURN count(b)", "select project aggregate:count", "Boat"),
    (
        "match (b:Boat|Raft {name: 'or it\\'s'})-[:IN*1..3]->(d) return d.size order by d.age desc",
        "select project sort:desc",
        "Boat Raft name IN size age",
    ),
    (
        "MATCH (b:Boat) // and not\nWHERE b.name STARTS WITH $x AND NOT b:Sunk RETURN b LIMIT 3",
        "select filter filter:like filter:and discard project filter:limit",
        "Boat name Sunk",
    ),
    (
        "MATCH (b) WHERE EXISTS { (b)-[:AT]->(:Dock) } RETURN b {.name, year: date({year: y})}",
        "select filter filter:in project",
        "AT Dock name",
    ),
    ("MATCH (b:Boat) RETURN [(b)--(d) | d], b.limit AS set", "select project", "Boat limit"),
    (
        "MATCH (b:Boat)-[:AT*1..2]-(d) WHERE b.age > -1 "
        "RETURN b.cost / b.age - (d.fee * 2), count(*)",
        "select filter project arithmetic:divide arithmetic:subtract arithmetic:multiply "
        "aggregate:count",
        "Boat AT age cost fee",
    ),
    ("MATCH (b:Boat) WITH * SET b += $p RETURN *", "select project update project", "Boat"),
    ("Try:\n```cypher\nMERGE (b:`Boat`) SET b.age = 1\n```\nAnd rest.", "merge update", "Boat age"),
]


@pytest.mark.parametrize("reader", ["cypher", None])
@pytest.mark.parametrize(("query", "steps", "names"), CASES)
def test_cypher(reader, query, steps, names):
    parsed = read_solution(query, reader)
    assert list(parsed.steps) == steps.split()
    assert list(parsed.names) == names.split()


@pytest.mark.parametrize("text", ["Match (the) socks and return them", "CREATE TABLE t (a int)"])
def test_other_text_is_not_cypher(text):
    assert not read_solution(text, "cypher")
