"""The bundled pool is model-written, so its arithmetic is checked here, apart from the readers."""

import json
import operator
import re
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from fractions import Fraction
from functools import reduce
from importlib.resources import files

import pytest

from langchain_sala import demo_examples
from langchain_sala.solutions import READERS, choose_reader

TEXT = (files("langchain_sala") / "data" / "demo.jsonl").read_text(encoding="utf-8")
POOL = [json.loads(line) for line in TEXT.splitlines()]
TOPICS = ["baker", "train", "garden", "librar", "cinema", "farm", "apple", "marble", "sticker"]
NUMBER = r"\d+(?:,\d{3})*"
EQUATION = re.compile(rf"({NUMBER}(?: [-+×÷] {NUMBER})+) = ({NUMBER})")
SIGNS = {
    "+": ("arithmetic:add", operator.add),
    "-": ("arithmetic:subtract", operator.sub),
    "×": ("arithmetic:multiply", operator.mul),
    "÷": ("arithmetic:divide", operator.truediv),
}


def parse_number(written):
    return Fraction(written.replace(",", ""))


def read_steps(example):
    return READERS["arithmetic"](example["answer"])


def test_every_equation_is_exact_and_the_last_gives_the_final_answer():
    for example in POOL:
        equations = EQUATION.findall(example["answer"])
        assert len(equations) == example["answer"].count("="), example
        for left, result in equations:
            words = left.split()
            # One kind of operator an equation, so that precedence cannot matter.
            (sign,) = set(words[1::2])
            assert reduce(SIGNS[sign][1], map(parse_number, words[::2])) == parse_number(result), (
                example
            )
        assert parse_number(example["final"]) == parse_number(equations[-1][1]), example


def test_the_reader_finds_exactly_the_written_operators():
    assert choose_reader([example["answer"] for example in POOL]) == "arithmetic"
    for example in POOL:
        lefts = [left for left, _ in EQUATION.findall(example["answer"])]
        signs = [sign for left in lefts for sign in left.split()[1::2]]
        assert list(read_steps(example)) == [SIGNS[sign][0] for sign in signs], example


def test_the_pool_is_large_and_varied():
    assert len({example["question"] for example in POOL}) == len(POOL) >= 560
    assert all(example.keys() == {"question", "answer", "final"} for example in POOL)
    sequences = Counter(map(read_steps, POOL))
    assert 15 <= len(sequences) <= 20
    assert min(sequences.values()) >= 20
    assert {len(steps) for steps in sequences} == {1, 2, 3, 4}


@pytest.mark.parametrize("topic", TOPICS)
def test_a_topic_says_little_about_the_steps(topic):
    by_steps = defaultdict(list)
    for example in POOL:
        if topic in example["question"]:
            by_steps[read_steps(example)].append(example)
    assert len(by_steps) >= 15
    assert max(map(len, by_steps.values())) <= 2


SHOP = """
CREATE TABLE artist (id, name);
CREATE TABLE album (id, title, artist_id, release_year);
CREATE TABLE genre (id, name);
CREATE TABLE track (id, name, album_id, genre_id, composer, seconds, price);
CREATE TABLE playlist (id, name);
CREATE TABLE playlist_track (playlist_id, track_id);
CREATE TABLE employee (id, first_name, last_name, job_title, hire_date);
CREATE TABLE customer (id, first_name, last_name, email, city, country, support_id);
CREATE TABLE invoice (id, customer_id, issued_on, total);
CREATE TABLE invoice_line (invoice_id, track_id, quantity);
"""


def test_every_query_of_the_sql_pool_runs_on_one_schema():
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(SHOP)
        columns = [database.execute(example["sql"]).description for example in demo_examples("sql")]
    assert len(columns) >= 50
    assert all(columns)
