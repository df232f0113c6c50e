import json

import pytest

from langchain_sala.limits import MAX_STEPS
from langchain_sala.solutions import detect_notation, read_solution

# Each solution, its steps, and its names.
CASES = [
    (
        "(call KB.pick (call KB.get en.kiln (string fired_on)) (string <) (number 3 en.day))",
        "get comparative pick",
        "en.kiln fired_on get en.day pick",
    ),
    ("( lambda $0 ( and ( ferry $0 ) ) )", "ferry filter:and lambda", "ferry and lambda"),
    ("(select (rows ferry) (> length 9))", "rows comparative select", "ferry rows length"),
    ("(ARGMAX boat.hull (R boat.length))", "r superlative:max", "boat.hull boat.length"),
    ("(s / sail-01 :ARG0 (c / crew))", "crew sail_01", "ARG0 crew sail-01"),
    ("(NP (DT the) (NN tide))", "dt nn np", "DT NN NP"),
    (
        "[IN:GET_TIDE what 's the \" tide :) [SL:PORT in Oslo ] it 's late ]",
        "sl_port in_get_tide",
        "SL:PORT IN:GET_TIDE",
    ),
    ("[IN:STOP stop the pump ]", "in_stop", "IN:STOP"),
    ("count(lake(near(town('bath'))))", "town near lake aggregate:count", "town near lake"),
    ("lake ( near ( town ( new quay ) ) )", "town near lake", "town near lake"),
    ("db.hives.find({queen: 'Bo'})", "find", "db hives queen find"),
    (
        'db.hives.countDocuments({"queen": "Bo"})',
        "count_documents",
        "db hives queen countDocuments",
    ),
    (
        "db.hives.find({age: {$gt: 2}, tag: /^a(b/i, sold:true}).sort({age: -1}).limit(3)",
        "gt find sort filter:limit",
        "db hives age gt tag sold find limit",
    ),
    (
        'db.hives.aggregate([{$match: {age: 1}}, {$group: {_id: "$field", kg: {$sum: "$honey"}}}])',
        "match group aggregate:sum aggregate",
        "db hives match age _id field kg honey",
    ),
    ('rate(lock_cycles{gate="north"}[5m])', "filter rate", "lock_cycles gate rate"),
    (
        "sum by (gate) (rate(lock_cycles[1h])) > 4",
        "aggregate:sum group rate comparative",
        "gate lock_cycles rate",
    ),
    ("sum(lock_cycles)", "aggregate:sum", "lock_cycles"),
    ("up == 0", "select", "up"),
    ("tank_used / tank_size * 100", "arithmetic:divide arithmetic:multiply", "tank_used tank_size"),
    (
        'Sailings | where Port == "Oslo and more" | summarize count() by Ship | top 3 by Ship desc',
        "filter summarize aggregate:count group filter:limit sort:desc",
        "Sailings Port summarize Ship",
    ),
    ("Sailings | count", "aggregate:count", "Sailings"),
    ("index=5 | stats sum(kg) | sort -kg", "stats aggregate:sum sort", "index stats kg"),
    (
        "SELECT ?x { ?x ex:flag ex:NO . FILTER(?x > 3) }",
        "select comparative filter",
        "ex:flag ex:NO",
    ),
    ("{ ship(id: 4) { flag } }", "ship", "id ship flag"),
    ("{ ships { name flag } }", "ships", "name flag ships"),
    (
        "hop { pick_row { all_rows ; port } ; tons }",
        "pick_row hop",
        "all_rows port pick_row tons hop",
    ),
    ("ring the bell at [time : five am] on [day : friday]", "time day", "time day"),
    ("GO_LEFT GO_UP GO_UP", "go_left go_up go_up", "GO_LEFT GO_UP"),
    ("act=book_ferry; seats=2", "select", "act book_ferry seats"),
    ("//ship[@tons > 5]", "comparative", "ship tons"),
    ('team = "deck" AND state = "open" ORDER BY due', "filter:and sort", "team state due"),
    (".ships[] | select(.tons > 5) | .flag", "comparative select", "ships tons flag"),
    ('<cargo><crate id="7">dried figs</crate></cargo>', "crate cargo", "id crate cargo"),
]


@pytest.mark.parametrize("reader", ["general", "identifiers", None])
@pytest.mark.parametrize(("solution", "steps", "names"), CASES)
def test_operators_are_steps_and_identifiers_are_names(reader, solution, steps, names):
    parsed = read_solution(solution, reader)
    assert (list(parsed.steps), list(parsed.names)) == (steps.split(), names.split())


@pytest.mark.parametrize("solution", [solution for solution, _, _ in CASES])
def test_specific_readers_yield_to_the_general_reader(solution):
    assert detect_notation(solution) == "general"
    assert read_solution(f"Try this:\n```\n{solution}\n```") == read_solution(solution)


def test_pipeline_in_json_equals_the_pipeline_in_shell_syntax():
    pipeline = [{"$match": {"queen": "Bo"}}, {"$group": {"_id": "$field"}}]
    expected = read_solution("[{$match: {queen: 'Bo'}}, {$group: {_id: '$field'}}]")
    assert read_solution(pipeline) == read_solution(json.dumps(pipeline)) == expected
    assert expected.steps == ("match", "group")


@pytest.mark.parametrize(
    "query", ["rate(lock_cycles[5m])", "db.hives.find({age: 1})", "Log | take 5"]
)
def test_query_in_a_tool_argument_is_parsed(query):
    call = {"name": "run", "arguments": {"query": query}}
    assert read_solution([call]).steps == ("run", *read_solution(query).steps)


@pytest.mark.parametrize(
    "text",
    [
        "Bergen (Norway)",
        "(B) Bergen",
        "(see the note (page 3) above)",
        "[citation needed]",
        "[INFO] pump started",
        "Bring your ticket(s) and passport(s)",
        "Open Settings > Privacy > Camera and turn it off",
        "Email help@example.com or visit www.example.com (24/7)",
        "Hello {name}, order {id} has shipped",
        "see www.example.com/faq, or mail help@example.com",
        "Prices rose[1], then fell[2]",
        "Yes | No | Maybe",
        "card_arrival, lost_card",
        "Opening hours: 9:00-17:00 (Mon-Fri)",
        "You can call reset_password() from the account page, if it is enabled.",
        "max(3, 4) + gcd(12, 18) = 10",
    ],
)
def test_prose_labels_and_arithmetic_are_not_code(text):
    assert not read_solution(text, "general")


def test_long_program_in_an_unknown_notation_keeps_its_names():
    parsed = read_solution("{ " + "ship(id: 1) " * (MAX_STEPS + 1) + "}")
    assert (parsed.steps, parsed.names) == ((), ("id", "ship"))
