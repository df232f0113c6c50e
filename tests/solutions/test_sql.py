import pytest

from langchain_sala.solutions import READERS, read_solution

TOP_THREE = "select sort:desc filter:limit"
CASES = [
    ("SELECT * FROM t", "select"),
    ("select count(*) from t where a = 'x or y'", "select aggregate:count filter"),
    ("SELECT a FROM t ORDER BY b DESC LIMIT 3", TOP_THREE),
    ("SELECT `order` FROM `my table` ORDER BY `b` DESC LIMIT 0, 3;", TOP_THREE),
    ("SELECT TOP 3 [group] FROM [t] ORDER BY [b] DESC", TOP_THREE),
    ("SELECT TOP 3 * FROM t ORDER BY b DESC", TOP_THREE),
    ('SELECT "union", t.limit FROM t ORDER\n  BY b DESC FETCH FIRST 3 ROWS ONLY', TOP_THREE),
    ("Try:\n```sql\nSELECT a FROM t ORDER BY b DESC LIMIT 3\n```\nIt sorts and cuts.", TOP_THREE),
    ("Use `SELECT a FROM t ORDER BY b DESC LIMIT 3` and see.", TOP_THREE),
    ("SELECT a FROM t ORDER BY b DESC LIMIT 3\n\nThis sorts and it's quick.", TOP_THREE),
    ("SELECT a FROM t; and that is all", "select"),
    ("-- a or b\nSELECT a /* and c */ FROM t ORDER BY a ASC", "select sort:asc"),
    ("SELECT a FROM t LEFT JOIN u ON t.i = u.i", "select project:join"),
    ("SELECT a, b FROM t, u", "select project:join"),
    ("SELECT a FROM t WHERE b BETWEEN 1 AND 2 AND c", "select filter filter:between filter:and"),
    (
        "SELECT a FROM t WHERE b LIKE 'x' OR c IN (1)",
        "select filter filter:like filter:or filter:in",
    ),
    ("SELECT a FROM t WHERE a NOT IN (SELECT a FROM u)", "select filter discard:in select"),
    ("SELECT a FROM t GROUP BY a HAVING avg(b) > -1", "select group comparative aggregate:avg"),
    ("SELECT a FROM t UNION ALL SELECT a FROM u", "select union select"),
    ("(SELECT a FROM t) EXCEPT (SELECT a FROM u)", "select discard select"),
    ("WITH c(a) AS (SELECT DISTINCT a FROM t) SELECT a FROM c", "select filter:distinct select"),
    ("SELECT rank() OVER (PARTITION BY a ORDER BY b) FROM t", "select rank window group sort:asc"),
    ("SELECT CASE WHEN a > 1 THEN 1 ELSE 0 END FROM t", "select boolean"),
    ("SELECT CAST(a AS DECIMAL(9, 2)) / b::int FROM t", "select arithmetic:divide"),
    ("SELECT EXTRACT(YEAR FROM d), b FROM t", "select extract"),
    ("SELECT Notes FROM table WHERE Current slogan = O'Hare", "select filter"),
    ("INSERT INTO t (a, b) VALUES (1, 2)", "insert"),
    ("UPDATE t SET a = a + 1 WHERE b = 2", "update arithmetic:add filter"),
    ("delete from t where a is null", "delete filter"),
    ("SELECT a FROM t, u, v WHERE t.i = u.i", "select project:join filter"),
    ("SELECT * EXCEPT (a) FROM my-project.ds.t", "select"),
    ("SELECT a FROM t FOR UPDATE", "select"),
    (
        "SELECT sum(a) OVER (ROWS BETWEEN 1 PRECEDING AND CURRENT ROW)",
        "select aggregate:sum window",
    ),
    ("Select hotels from Paris to Rome", ""),
    ("SHOW TABLES", ""),
    ("Select the cheapest one from the menu and pay.", ""),
]


@pytest.mark.parametrize("reader", ["sql", "mixed"])
@pytest.mark.parametrize(("solution", "expected"), CASES)
def test_sql(reader, solution, expected, caplog):
    assert list(READERS[reader](solution)) == expected.split()
    assert not caplog.records


@pytest.mark.parametrize(
    "value",
    [
        *(r"'O\'Brien'", r"'O\'Brien' || 'D\'Arcy'", "'O''Brien'", r"'C:\' || 'D:\'", r"E'it\'s'"),
        *(
            "$$it's$$",
            "$tag$ or it's $tag$",
            "N'it''s'",
            r'"a \" or"',
            r"r'\d'",
            "'\x27'it's or'\x27'",
        ),
        *("1 # it's or\n", "1 #it's or\n", "1 // it's or\n", "1 -- it's or\n", "/* it's */ 1"),
        *("%s", "%(who)s", ":who", "@who", "$1", "?", "DATE '2020-01-01'", "'1'::date"),
    ],
)
def test_no_string_comment_or_parameter_hides_a_clause_or_is_a_name(value):
    parsed = read_solution(f"SELECT a FROM t WHERE n = {value} ORDER BY b")
    assert parsed.steps == ("select", "filter", "sort:asc")
    assert parsed.names == ("a", "t", "n", "b")


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("SELECT T1.Name FROM Boat AS T1 JOIN dock d ON T1.id = d.boat", "name,boat,dock,id"),
        ('SELECT c.a FROM city c WHERE c.b = "Oslo" OR c.d IN ("x", "y")', "a,city,b,d"),
        ('SELECT "Full Name", `Age (y)`, [Order] FROM t', "full name,age (y),order,t"),
        ('SELECT "A" FROM "T" WHERE "B" = "C"', "a,t,b,c"),
        ("SELECT sum(total) AS total, b n FROM t ORDER BY n NULLS LAST", "total,b,t"),
        ("SELECT max(x.n) FROM (SELECT count(a) AS n FROM t) x", "a,t"),
        ("WITH c(a) AS (SELECT a FROM t), e AS (SELECT 1) SELECT * FROM c, e", "a,t"),
        ("SELECT year, EXTRACT(month FROM d), CAST(v AS int) FROM t", "year,d,v,t"),
        ("SELECT DATEADD(day, 1, d), e + INTERVAL 3 DAY FROM t", "d,e,t"),
        ("SELECT TOP 5 a FROM dbo.[My T] WITH (NOLOCK) JOIN #tmp x ON x.i = @i", "a,my t,tmp,i"),
        ("SELECT a FROM `my-project.ds.t` JOIN my-project.ds.u USING (i)", "a,t,u,i"),
        ("SELECT v:path::string, tags[1], data->>'k' FROM t", "v,tags,data,t"),
        ('INSERT INTO t (a, b) VALUES (1, "x")', "t,a,b"),
        ("-- Select the users; it's quick\nSELECT a FROM t", "a,t"),
        ("SELECT k.title AS kiln FROM pot JOIN kiln k USING (id)", "title,pot,kiln,id"),
        ("SELECT max(p.a) AS glaze FROM pot p WHERE p.glaze = 1", "a,pot,glaze"),
        ("WITH pot AS (SELECT a FROM pot) SELECT a FROM pot", "a,pot"),
        ("WITH pot AS (SELECT 1) SELECT a FROM raw.pot", "a,pot"),
        ("WITH RECURSIVE c AS (SELECT a FROM t UNION SELECT a FROM c) SELECT * FROM c", "a,t"),
        ("WITH c AS (SELECT a FROM t), e AS (SELECT a FROM c) SELECT * FROM e", "a,t"),
        ("SELECT ties, top FROM t", "ties,top,t"),
        ("SELECT DATE_DIFF(a, b, DAY), DATE_TRUNC(c, MONTH) FROM t", "a,b,c,t"),
        ("SELECT TIMESTAMPDIFF(DAY, a, b) FROM t", "a,b,t"),
        ("SELECT DATEDIFF(day, a, b) FROM t", "a,b,t"),
        ("SELECT DATEDIFF(a, b) FROM t", "a,b,t"),
        ("UPDATE t SET a = b + 1 WHERE c = 2", "t,a,b,c"),
        ("CREATE TABLE t (a int, b text REFERENCES u (c))", "t,a,b,u,c"),
    ],
)
def test_tables_and_columns_are_names(query, names):
    assert list(read_solution(query).names) == names.split(",")


@pytest.mark.parametrize(
    ("draft", "names"),
    [
        ("SELECT p.size, count(*) AS n FROM pot p WHERE glaze = 'bl", "size,pot,glaze"),
        ('SELECT size FROM pot WHERE (glaze = "blue" AND', "size,pot,glaze"),
        ("SELECT size FROM pot" + " JOIN kiln" * 40, "size,pot,kiln"),
        ("SELECT " + "(" * 90 + "size" + ")" * 90 + " FROM pot", "size,pot"),
        ("SELECT " + "date(" * 30 + "size" + ")" * 30 + " FROM pot", "size,pot"),
        ("ALTER TABLE pot FROBNICATE", "pot"),
    ],
    ids=["open quote", "open bracket", "many joins", "deep nesting", "nested dates", "unsupported"],
)
def test_draft_that_does_not_parse_has_names_and_logs_nothing(draft, names, caplog):
    assert list(read_solution(draft).names) == names.split(",")
    assert not caplog.records
