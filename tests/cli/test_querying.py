"""`sala select` and `sala ask`, with drafts, relevance and a server that stalls."""

import json

import pytest
from typer.testing import CliRunner

from langchain_sala import SALAError
from langchain_sala import SALAExampleSelector as Selector
from langchain_sala.cli import app
from tests.endpoint import ANSWER

SQL = {
    "List the album titles.": "SELECT title FROM album",
    "List the artist names.": "SELECT name FROM artist",
    "List the genre names.": "SELECT name FROM genre",
    "How many invoices are there?": "SELECT count(*) FROM invoice",
}
DRAFT = "SELECT count(*) FROM invoice"


@pytest.fixture
def pool(tmp_path):
    examples = [{"input": question, "query": sql} for question, sql in SQL.items()]
    Selector.from_examples(examples, k=1, store=tmp_path / "pool.sala")
    return str(tmp_path / "pool.sala")


def run_sala(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def run_select(*arguments):
    return json.loads(run_sala("select", *arguments, "--json"))


def get_model_options(endpoint):
    return "--llm", "openai:scripted", "--base-url", endpoint.url


def test_a_draft_guides_the_choice_and_its_names_are_shown(pool):
    found = run_select(pool, "What is the tally?", "--draft", DRAFT)
    [match] = found["matches"]
    assert (found["parser"], match["example"]["query"]) == ("draft", DRAFT)
    assert found["names"][0]["name"] in match["names"]
    assert 0 <= found["relevance"] <= 1


def test_the_model_can_write_the_draft(pool, endpoint):
    endpoint.script = lambda _: f"Here it is:\n```sql\n{DRAFT}\n```"
    found = run_select(
        pool, "What is the tally?", "--parser", "draft", *get_model_options(endpoint)
    )
    assert (found["parser"], found["matches"][0]["example"]["query"]) == ("draft", DRAFT)
    assert len(endpoint.requests) == 1


def test_an_off_topic_question_gets_no_examples(pool):
    assert run_select(pool, "Zebras quaff juice", "--min-relevance", "0.05")["matches"] == []
    assert run_select(pool, "List the artist names.", "--min-relevance", "0.05")["matches"]


def test_ask_shows_the_examples_and_times_out_on_a_stalled_response(pool, endpoint):
    asking = [
        "ask",
        pool,
        "List the album titles now.",
        "--parser",
        "local",
        *get_model_options(endpoint),
    ]
    assert run_sala(*asking) == f"{ANSWER}\n"
    assert endpoint.requests[0].texts == [*next(iter(SQL.items())), asking[2]]
    endpoint.fault = lambda _: "hang"
    with pytest.raises(SALAError, match="no response within timeout"):
        run_sala(*asking, "--timeout", "0.1")
