import csv
import datetime as dt
import io
import json
import sys
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from langchain_sala.errors import InputError, MissingExtraError
from langchain_sala.examples.files import normalize_column_name, read_examples, read_rows
from langchain_sala.examples.keys import resolve_keys
from langchain_sala.examples.values import from_json, to_json

POOL = [
    {"question": 'Zoë has 1,200 "pens"; how many?', "answer": "600 + 600\n= 1200"},
    {"question": "Any pets?", "answer": "007"},
]
QUESTION_CELL, ANSWER_CELL = '"Zoë has 1,200 ""pens""; how many?"', '"600 + 600\n= 1200"'
BODY = f"{QUESTION_CELL},{ANSWER_CELL}\nAny pets?,007\n"
CSV = "question,answer\n" + BODY
JSONL = "".join(json.dumps(example, ensure_ascii=False) + "\n" for example in POOL)
YAML = f"""\
- question: {POOL[0]["question"]}
  answer: |-
    600 + 600
    = 1200
- question: Any pets?  # a comment
  answer: 007
"""
CELLS = [["Question", "Answer"], *(list(example.values()) for example in POOL)]


def create_workbook(edit_sheet=None, **sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if edit_sheet:
        edit_sheet(sheet)
    book.save(stream)
    return stream.getvalue()


def format_csv(separator, end=""):
    rows = [("question", "answer"), (QUESTION_CELL, ANSWER_CELL), ("Any pets?", "007")]
    return "".join(separator.join(row) + end + "\n" for row in rows)


@pytest.fixture
def save_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_file(suffix, content):
        name = f"pool.{suffix}"
        if isinstance(content, pa.Table):
            pq.write_table(content, name)
        else:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write_file


def get_error_message(path):
    with pytest.raises(InputError) as caught:
        read_examples(path)
    assert len(str(caught.value).splitlines()) == 1
    return str(caught.value)


SAME_POOL = {
    "clean": ("csv", CSV),
    "upper-case suffix": ("CSV", CSV),
    "semicolons": ("csv", format_csv(";")),
    "pipes": ("csv", format_csv("|")),
    "tabs": ("tsv", format_csv("\t")),
    "tabs as csv": ("csv", format_csv("\t")),
    "commas as tsv": ("tsv", CSV),
    "bom and crlf": ("csv", "\ufeff" + format_csv(",", end="\r")),
    "cr": ("csv", format_csv(",", end="\r").replace("\r\n", "\r")),
    "title": ("csv", "Harbour questions\n\n" + CSV),
    "padded title": ("csv", "Pool,\nMade in May,\n" + CSV),
    "title with a comma": ("csv", "Pool, May\n" + format_csv(";")),
    "pandas' row numbers": (
        "csv",
        f",question,answer\n0,{QUESTION_CELL},{ANSWER_CELL}\n1,Any pets?,007\n",
    ),
    "pandas' row numbers, twice": (
        "csv",
        f",Unnamed: 0,question,answer\n0,4,{QUESTION_CELL},{ANSWER_CELL}\n1,9,Any pets?,007\n",
    ),
    "no last line end": ("csv", CSV.rstrip()),
    "header case and spaces": ("csv", " Question\u00a0, ANSWER \n" + BODY),
    "space after commas": ("csv", format_csv(", ")),
    "empty rows": ("csv", "\n;\n" + format_csv(";").replace("Any", " \n;;;\nAny") + '"";""\n'),
    "sep line": ("csv", "sep=;\n" + format_csv(";")),
    "re-saved sep line": ("csv", '"sep=;";\n' + format_csv(";")),
    "trailing columns": ("csv", format_csv(",", end=",,")),
    "trailing comma in header": ("csv", "question,answer,\n" + BODY),
    "trailing comma in rows": ("csv", format_csv(",", end=",").replace("answer,", "answer")),
    "empty middle column": ("csv", format_csv(",,")),
    "jsonl": ("jsonl", JSONL),
    "ndjson": ("ndjson", JSONL),
    "jsonl with blanks": ("jsonl", "\ufeff" + JSONL.replace("\n", "\r\n \r\n\ufeff")),
    "jsonl as json": ("json", JSONL),
    "indented jsonl": ("jsonl", "\n".join(json.dumps(example, indent=1) for example in POOL)),
    "array": ("json", json.dumps(POOL, indent=2)),
    "array as jsonl": ("jsonl", json.dumps(POOL)),
    "wrapper": ("json", json.dumps({"data": POOL})),
    "list beside metadata": ("json", json.dumps({"note": "harbour queries", "examples": POOL})),
    "list beside a task": ("json", json.dumps({"task": "sums", "tags": ["a"], "rows": POOL})),
    "list beside another": ("json", json.dumps({"tables": [{"name": "t"}], "queries": POOL})),
    "list beside starter questions": (
        "json",
        json.dumps({"example_questions": [{"question": "Why?"}], "pairs": POOL}),
    ),
    "list further in": ("json", json.dumps({"version": 1, "data": {"examples": POOL}})),
    "by name": ("json", json.dumps(dict(zip("xy", POOL, strict=True)))),
    "columns": ("json", json.dumps({key: [e[key] for e in POOL] for key in POOL[0]})),
    "pandas' columns": (
        "json",
        json.dumps({key: dict(enumerate(e[key] for e in POOL)) for key in POOL[0]}),
    ),
    "yaml": ("yaml", YAML),
    "yaml on windows": ("yml", "\ufeff" + YAML.replace("\n", "\r\n")),
    "yaml beside metadata": ("yaml", "# Pool\nversion: 2\nexamples:\n" + YAML),
    "yaml documents": ("yaml", yaml.safe_dump_all(POOL) + "---\n"),
    "xlsx": ("xlsx", create_workbook(Sheet=CELLS)),
    "xlsx with a title and notes": (
        "xlsx",
        create_workbook(
            Notes=[["Read", "me"]], Pool=[["Pool"], [], *([None, *row] for row in CELLS)]
        ),
    ),
    "parquet": ("parquet", pa.Table.from_pylist(POOL)),
    "pandas' parquet": (
        "parquet",
        pa.Table.from_pylist([{**example, "__index_level_0__": 5} for example in POOL]),
    ),
}


@pytest.mark.parametrize(("suffix", "content"), SAME_POOL.values(), ids=SAME_POOL)
def test_a_resaved_pool_reads_the_same(save_file, suffix, content):
    assert read_examples(save_file(suffix, content)) == POOL


CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
VALUES = {
    "sql semicolons": ("csv", "q,sql\nx;y,a;b;\n", {"q": "x;y", "sql": "a;b;"}),
    "comma in a name": ("csv", "q;a (x,y)\n1;2\n", {"q": "1", "a_(x,y)": "2"}),
    "wrapped name": ("csv", '"Final\nAnswer";q\n1;2\n', {"final_answer": "1", "q": "2"}),
    "sql across lines": (
        "csv",
        'question,sql\r\nWho?,"SELECT name\nFROM boat ORDER BY age,name"\r\n',
        {"question": "Who?", "sql": "SELECT name\nFROM boat ORDER BY age,name"},
    ),
    "title over custom names": ("csv", "Pool\nx;y\n1;2\n", {"x": "1", "y": "2"}),
    "a question as a name": ("csv", "q,a,Is it ok?\nx,y,z", {"q": "x", "a": "y", "is_it_ok?": "z"}),
    "one column": ("csv", "question\nx;y\n", {"question": "x;y"}),
    "custom names": ("csv", "Text,Kind\nhi,query\n", {"text": "hi", "kind": "query"}),
    "indentation": ("csv", "q,code\nx,  return 1\n", {"q": "x", "code": "  return 1"}),
    "aligned": ("csv", "q   | a\nx   | 1\n", {"q": "x", "a": "1"}),
    "inch mark": ("csv", 'q,a\nA 5" nail,NA\n', {"q": 'A 5" nail', "a": "NA"}),
    "prose lines": ("csv", 'q,a\n"1,000, or\nso",1\n', {"q": "1,000, or\nso", "a": "1"}),
    "empty question": ("csv", "q,a\n,1\n", {"q": "", "a": "1"}),
    "long cell": ("csv", "q,a\nx," + "y" * 150_000, {"q": "x", "a": "y" * 150_000}),
    "csv separators": ("csv", "q,a\nx\u2028y\x0c,1\n", {"q": "x\u2028y\x0c", "a": "1"}),
    "json separators": ("jsonl", '{"q": "x\u2028y\x85"}', {"q": "x\u2028y\x85"}),
    "json keys": ("jsonl", '{"Body ": 1, "body": [2]}', {"Body ": 1, "body": [2]}),
    "nan": ("jsonl", '{"q": "x", "a": NaN}', {"q": "x", "a": None}),
    "one conversation": ("jsonl", json.dumps({"conversations": CHAT}), {"conversations": CHAT}),
    "one trace": (
        "json",
        '{"q": "x", "trace": [{"input": 1}]}',
        {"q": "x", "trace": [{"input": 1}]},
    ),
    "bare conversation": ("json", json.dumps(CHAT), {"messages": CHAT}),
    "yaml merge": ("yaml", "base: &b {db: x}\nrows:\n- {<<: *b, q: y}", {"db": "x", "q": "y"}),
    "formula as text": (
        "xlsx",
        create_workbook(S=[["q", "a"], ["x", "=A1"]]),
        {"q": "x", "a": "=A1"},
    ),
    "one example": ("json", '{"q": "x", "steps": ["add"]}', {"q": "x", "steps": ["add"]}),
}


@pytest.mark.parametrize(("suffix", "content", "example"), VALUES.values(), ids=VALUES)
def test_values_are_read_unchanged(save_file, suffix, content, example):
    assert read_examples(save_file(suffix, content)) == [example]


@pytest.mark.parametrize(
    ("suffix", "content", "locations"),
    [
        ("csv", CSV, ["line 2", "line 4"]),
        ("csv", "\nsep=,\n\n" + format_csv(",", end="\r"), ["line 5", "line 7"]),
        ("jsonl", "\n" + JSONL.replace("\n", "\n\n"), ["line 2", "line 4"]),
        ("json", json.dumps(POOL), ["item 1", "item 2"]),
        ("json", json.dumps({"note": '"{', "rows": POOL}, indent=1), ["line 4", "line 8"]),
        ("yaml", YAML, ["line 1", "line 5"]),
        ("xlsx", create_workbook(Pool=CELLS), ["sheet 'Pool', row 2", "sheet 'Pool', row 3"]),
        ("parquet", pa.Table.from_pylist(POOL), ["item 1", "item 2"]),
    ],
)
def test_rows_carry_their_location(save_file, suffix, content, locations):
    expected = [f"pool.{suffix}, {location}" for location in locations]
    assert read_rows(save_file(suffix, content)) == list(zip(expected, POOL, strict=True))


REFUSED = {
    "unclosed quote": ("csv", 'q,a\n1,2\n"x,1\ny,2\n', ", line 3", "not closed"),
    "text after a quote": ("tsv", 'q\ta\n"Hi" she said\t1\n', ", line 2", "not closed"),
    "too many cells": ("csv", CSV + "Hi, you,1\n", ", line 5", "has 3 cells"),
    "too few cells": ("csv", CSV + "Hi\n", ", line 5", "has 1 cell,"),
    "shift into an empty cell": ("csv", "q,a,n\nx,1,\nHi, you,2,\n", ", line 3", "has 4 cells"),
    "duplicate header": ("csv", "q,a,A \n1,2,3\n", ", line 1", "2 and 3 are both named 'a'"),
    "no header": ("csv", BODY, ", line 1", "looks like data"),
    "no header, and a key's name": (
        "csv",
        "Task,SELECT name FROM task\nBoats,SELECT name FROM boat\n",
        ", line 1",
        "looks like data",
    ),
    "no header, and commands": ("csv", "Query,git log\nUndo,git reset\n", ", line 1", "like data"),
    "no header, and labels": ("tsv", "Question\tother\nHello\tother\n", ", line 1", "like data"),
    "title as wide as the rows": ("csv", "Pool,Maths\n" + CSV, ", line 1", "above the header"),
    "rows saved as one cell": ("csv", '"q,a"\n"x,1"\n', ", line 1", "a cell of its own"),
    "unnamed column": ("csv", ",q,a\nA long text,x,1\n", ", line 2", "Column 1 contains 'A long"),
    "not a workbook": ("xlsx", CSV, "", "Cannot read it as an Excel workbook"),
    "old workbook": ("xls", b"", "", ".xlsx"),
    "two sheets": ("xlsx", create_workbook(May=CELLS, June=CELLS), "", "'May' and 'June'"),
    "error cell": (
        "xlsx",
        create_workbook(S=[*CELLS, ["x", "#NAME?"]]),
        ", sheet 'S', row 4",
        "#NAME?",
    ),
    "colon in yaml": ("yaml", "- q: x\n  a: Note: this\n", ", line 2", "quote text"),
    "yaml truncated by a comment": (
        "yaml",
        "- q: Who has order #5?\n",
        ", line 1",
        "truncate the text",
    ),
    "yaml that repeats a long text": (
        "yaml",
        f"- {{q: &a {'x' * 50_000}, a: y}}\n" + "- {q: *a, a: y}\n" * 500,
        ", line 1",
        "aliases expand",
    ),
    "columns or labels": ("json", '{"ja": ["a"], "nei": ["b"]}', ", line 1", "columns or labels"),
    "code fence": ("csv", f"```csv\n{CSV}```\n", ", line 1", "code fence"),
    "code fence after prose": ("json", "Here it is:\n```json\n[]\n```", ", line 2", "code fence"),
    "prompt file": ("yaml", "_type: few_shot\nexamples: pets.json", ", line 1", "'pets.json'"),
    "sql without a question": ("sql", "-- One?\nSELECT 1;\nSELECT 2;", ", line 3", "no question"),
    "sql with an open quote": ("sql", "-- One?\nSELECT 'a;", "", "not closed"),
    "yaml with a missing dash": ("yaml", "- q: x\n  q: y\n", ", line 2", "'q' is repeated"),
    "yaml with code": ("yaml", "- q: !!python/name:os.getcwd", ", line 1", "Invalid YAML"),
    "yaml with a control": ("yaml", "- q: x\n- q: \x1b", ", line 2", "U+001B"),
    "yaml that contains itself": ("yaml", "- &a {q: *a}", ", line 1", "aliases"),
    "yaml that multiplies": (
        "yaml",
        "[&a0 x, " + ", ".join(f"&a{n + 1} [*a{n}, *a{n}]" for n in range(40)) + "]",
        ", line 1",
        "aliases",
    ),
    "deep yaml": ("yaml", "- " * 1000, "", "nested"),
    "joined files": ("csv", CSV + "\ufeff" + CSV, ", line 5", "repeats the header"),
    "windows-1252": ("csv", CSV.encode("cp1252"), ", line 2", "CSV UTF-8"),
    "utf-16": ("jsonl", JSONL.encode("utf-16"), ", line 1", "not UTF-8"),
    "utf-16 with no bom": ("csv", "q,a\n1,2".encode("utf-16-le"), ", line 1", "CSV UTF-8"),
    "unknown suffix": ("txt", CSV, "", ".jsonl"),
    "empty csv": ("csv", "", "", "no examples"),
    "only a header": ("csv", "q,a\n,\n", "", "no examples"),
    "empty jsonl": ("jsonl", "\n", "", "no examples"),
    "empty array": ("json", "[]", "", "no examples"),
    "truncated line": ("jsonl", JSONL + '{"q": "x"\n' + JSONL, ", line 3", '{"q": "x"'),
    "trailing comma": ("json", '[\n{"q": 1},\n]', ", line 2", "Invalid JSON"),
    "comment": ("jsonl", JSONL + "// more\n", ", line 3", "// more"),
    "duplicate key": ("jsonl", JSONL + '{"q": 1, "q": 2}', ", line 3", "'q' is repeated"),
    "duplicate wrapper": ("json", '{"d": [{}], "d": [{}]}', ", line 1", "'d' is repeated"),
    "not an object": ("json", '[{}, "x"]', ", item 2", "must be an object"),
    "two arrays": ("jsonl", "[{}]\n[{}]", ", line 1", "must be an object"),
    "splits": ("json", '{"train": [{}], "test": [{}]}', ", line 1", "under 'train'"),
    "splits as jsonl": ("jsonl", '{"train": [{}], "test": [{}]}', ", line 1", "under 'train'"),
    "very deep": ("json", "[" * 100_000, ", line 1", "nested"),
    "huge number": ("jsonl", '{"a": ' + "9" * 5000 + "}", ", line 1", "too many digits"),
    "not parquet": ("parquet", CSV, "", "Cannot read it as Parquet"),
    "binary column": ("parquet", pa.table({"image": [None, b"x"]}), ", item 2", "'image'"),
    "duplicate column": ("parquet", pa.table([[1], [2]], names=["a", "a"]), "", "named 'a'"),
}


@pytest.mark.parametrize(("suffix", "content", "location", "cause"), REFUSED.values(), ids=REFUSED)
def test_an_error_names_the_location_and_cause(save_file, suffix, content, location, cause):
    message = get_error_message(save_file(suffix, content))
    assert message.startswith(f"pool.{suffix}{location}: ")
    assert cause in message


def test_a_path_that_is_not_a_file(tmp_path):
    assert "is a directory" in get_error_message(tmp_path)
    assert "No such file" in get_error_message(tmp_path / "pool.csv")
    assert "No such file" in get_error_message(tmp_path / "pool.parquet")


def test_parquet_values_can_be_stored(save_file):
    columns = {
        "Day": ([dt.date(2024, 2, 1)], "2024-02-01"),
        "at": ([dt.datetime(2024, 2, 1, 9, 30)], "2024-02-01T09:30:00"),
        "took": ([dt.timedelta(minutes=1)], 60.0),
        "price": ([Decimal("0.00000010")], "0.00000010"),
        "nested": ([{"scores": [float("nan"), 1.5]}], {"scores": [None, 1.5]}),
        "map": (pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())), {"k": 1}),
    }
    table = pa.table({name: column for name, (column, _) in columns.items()})
    [example] = read_examples(save_file("parquet", table))
    assert example == {name: value for name, (_, value) in columns.items()}
    assert from_json(to_json(example), dict) == example


def test_parquet_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(MissingExtraError, match="'parquet' extra"):
        read_examples("pool.parquet")


@pytest.mark.parametrize(
    ("cell", "name"),
    [("Question ", "question"), (" Final  Answer", "final_answer"), ("\u200bCafe\u0301", "café")],
)
def test_normalize_column_name(cell, name):
    assert normalize_column_name(cell) == name == normalize_column_name(name)


@pytest.mark.parametrize(
    "text", ["No", "on", "True", "007", "1.10", "1:30", "1e3", "0x1F", "1_000", "2024-02-01", "="]
)
def test_yaml_keeps_text_that_only_looks_like_something_else(save_file, text):
    assert read_examples(save_file("yaml", f"- question: {text}")) == [{"question": text}]


def test_yaml_has_the_values_of_json(save_file):
    [example] = read_examples(save_file("yaml", "- q: [1, -2.5, 3.0, true, null]\n  a:"))
    assert repr(example) == repr({"q": [1, -2.5, 3.0, True, None], "a": None})


def test_a_workbooks_cells_read_as_they_are_shown(save_file):
    def format_cells(sheet):
        sheet["C2"].number_format, sheet["C3"].number_format = "0%", "000"
        sheet.merge_cells("A2:A5")
        sheet["XFD1048576"].number_format = "0"

    answers = [0.25, 7, 0.1 + 0.2, dt.datetime(2024, 2, 1)]
    rows = [["context", "question", "answer"], *(["Story", "Why_x000D_", a] for a in answers)]
    assert read_examples(save_file("xlsx", create_workbook(format_cells, Pool=rows))) == [
        {"context": "Story", "question": "Why\r", "answer": answer}
        for answer in ("25%", "007", "0.3", "2024-02-01")
    ]


@pytest.mark.parametrize(
    ("number_format", "expected"),
    [('0"%"', "15%"), ("0\\%", "15%"), ("0.0%", "1500%"), ("0_%", "15"), ('[Red]0 "%"', "15%")],
)
def test_a_literal_percent_sign_does_not_scale_a_number(save_file, number_format, expected):
    def format_cell(sheet):
        sheet["B2"].number_format = number_format

    content = create_workbook(format_cell, Pool=[["question", "answer"], ["Rate?", 15]])
    assert read_examples(save_file("xlsx", content))[0]["answer"] == expected


def test_an_error_value_in_an_unused_column_is_blank(save_file, caplog):
    content = create_workbook(Pool=[["question", "answer", "ratio"], ["Why?", "No", "#REF!"]])
    assert read_examples(save_file("xlsx", content)) == [
        {"question": "Why?", "answer": "No", "ratio": ""}
    ]
    assert "row 2: Column 'ratio' contains the error #REF!" in caplog.text


def test_a_table_with_thousands_of_columns(save_file):
    header = ["question", "answer", *(f"feature_{index}" for index in range(5000))]
    examples = read_examples(save_file("csv", ",".join(header) + "\nWhy?,No" + ",1" * 5000))
    assert resolve_keys(examples).answer_key == "answer"


SQL_EXAMPLES = [
    {"question": "Who's aboard?", "sql": "SELECT name -- first\nFROM crew WHERE note = '-- a;'"},
    {
        "question": "Count the masts",
        "sql": "WITH m AS (SELECT 1)\n\n-- total\nSELECT count(*) FROM m",
    },
]


@pytest.mark.parametrize("terminator", [";", ""])
@pytest.mark.parametrize(
    "template",
    [
        "-- {0}\n{1}\n\n-- {2}\n{3}\n",
        "-- Harbour pool\nUSE harbour;\n\n-- Crew\n\n-- Q1: {0}\n{1}\n-- 2. {2}\n\n{3}\n-- End",
        "/* {0} */\n{1} -- checked\n\n/*\n * Question: {2}\n */\n{3}",
        "-- ======\n-- {0}\n-- ======\n{1}\n\n--{2}\n{3}",
    ],
)
def test_a_sql_file_has_each_question_in_a_comment(save_file, template, terminator):
    expected = [{**example, "sql": example["sql"] + terminator} for example in SQL_EXAMPLES]
    content = template.format(*(value for example in expected for value in example.values()))
    assert read_examples(save_file("sql", content)) == expected
    assert read_examples(save_file("sql", content.replace("\n", "\r\n"))) == expected


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        (
            "yml",
            "nlu:\n- intent: moor\n  examples: |\n    - tie up at [Oslo](port)\n    - dock\n"
            "- lookup: port\n  examples: |\n    - Oslo\n"
            "- intent: sail\n  examples:\n  - text: |\n      cast off\n",
        ),
        (
            "json",
            '{"intents": [{"tag": "moor", "patterns": ["tie up at Oslo", "dock"]},'
            '{"tag": "sail", "patterns": ["cast off"]}]}',
        ),
    ],
)
def test_grouped_utterances_become_examples(save_file, suffix, content):
    assert read_examples(save_file(suffix, content)) == [
        {"text": "tie up at Oslo", "intent": "moor"},
        {"text": "dock", "intent": "moor"},
        {"text": "cast off", "intent": "sail"},
    ]


def test_texts_grouped_by_label_become_examples(save_file):
    examples = read_examples(save_file("json", '{"moor": ["tie up", "dock"], "sail": ["go"]}'))
    assert [(e["text"], e["label"]) for e in examples] == [
        ("tie up", "moor"),
        ("dock", "moor"),
        ("go", "sail"),
    ]


def test_excel_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(MissingExtraError, match="'excel' extra"):
        read_examples("pool.xlsx")


SUBSTRINGS = [*"xé1 ,;|\t\"'\\\n\r\u2028\0", "Total", "sep=;", "SELECT a,b", "sql", "\r\n"]
TEXTS = st.lists(st.sampled_from(SUBSTRINGS), max_size=6).map("".join)
HEADERS = [["question", "answer"], ["id", "text", "sql"], ["frage", "antwort"], ["question"]]


@settings(derandomize=True, max_examples=300)
@given(
    st.data(),
    st.sampled_from(HEADERS),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_csv_writer_writes_is_read_as_written(
    tmp_path_factory, data, header, separator, quoting
):
    row = st.fixed_dictionaries(dict.fromkeys(header, TEXTS))
    non_empty_row = row.filter(lambda example: "".join(example.values()).strip())
    examples = data.draw(st.lists(non_empty_row, min_size=1, max_size=5))
    file = tmp_path_factory.getbasetemp() / "written.csv"
    with file.open("w", encoding="utf-8", newline="") as stream:
        # One column shows no separator, so it is read with the usual one.
        delimiter = separator if len(header) > 1 else ","
        writer = csv.DictWriter(stream, header, delimiter=delimiter, quoting=quoting)
        writer.writeheader()
        writer.writerows(examples)
    assert read_examples(file) == examples


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.fixed_dictionaries({"question": TEXTS, "answer": TEXTS}), min_size=1))
def test_json_and_yaml_are_read_as_written(tmp_path_factory, examples):
    lines = "\n".join(json.dumps(example, ensure_ascii=False) for example in examples)
    for name, content in [("written.jsonl", lines), ("written.yaml", yaml.safe_dump(examples))]:
        file = tmp_path_factory.getbasetemp() / name
        file.write_bytes(content.encode())
        assert read_examples(file) == examples
